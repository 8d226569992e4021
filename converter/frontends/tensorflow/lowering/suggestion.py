"""Finding a cut that leaves out what cannot be converted. It is tried before it is offered."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import Ref, SavedModel
from converter.frontends.tensorflow.format.model import VARIABLE_OPS
from converter.frontends.tensorflow.lowering.cuts import spelling
from converter.frontends.tensorflow.lowering.entries import Export
from converter.frontends.tensorflow.lowering.program import Outcome, try_lowering
from converter.frontends.tensorflow.lowering.structure.steps import FORWARD, Body, Step, original
from converter.ir.program import DEFAULT_KEY
from converter.ir.types import DType
from converter.options import Options

# Each try may uncover failures that earlier ones hid.
_MOST_TRIES = 8


def suggest_cut(model: SavedModel, options: Options, outcome: Outcome) -> list[str] | None:
    """The flags of a conversion that succeeds."""
    failed = {export.key: export for export in outcome.exports if export.key in outcome.failures}
    export = failed.get(DEFAULT_KEY) or next(iter(failed.values()))
    is_signature = export.key in model.signature_keys and not options.exported_name
    chosen = dataclasses.replace(options, signature=(export.key,)) if is_signature else options
    flow = _Flow(export)
    blocked: set[str] = set()
    for _ in range(_MOST_TRIES):
        found = flow.steps_with(failure.step for failure in outcome.failures[export.key])
        if found <= blocked:
            return None
        blocked |= found
        inputs, outputs = flow.cut_around(blocked)
        if not inputs and not outputs:
            return None
        trial = dataclasses.replace(
            chosen,
            input_tensor=tuple(inputs) or options.input_tensor,
            output_tensor=tuple(outputs) or options.output_tensor,
            input_shape={} if inputs else options.input_shape,
        )
        try:
            outcome = try_lowering(model, trial)
        except ConverterError:
            return None
        if not outcome.failures:
            flags = {
                "--signature": [export.key] * (is_signature and len(model.signature_keys) > 1),
                "--input-tensor": inputs,
                "--output-tensor": outputs,
            }
            return [
                word for flag, texts in flags.items() for text in texts for word in (flag, text)
            ]
    return None


class _Flow:
    """How data moves through an export's outermost steps."""

    def __init__(self, export: Export) -> None:
        self._export = export
        self._body: Body = export.body
        self._sources = {
            name: [self._original(ref) for ref in step.inputs]
            for name, step in self._body.steps.items()
            if step.op != FORWARD
        }
        self._results = [self._original(ref) for ref in self._body.results]
        self._needed = self._upstream(ref.node for ref in self._results)
        self._varying = self._downstream(ref.node for ref in self._body.params)
        weights = self._downstream(s.name for s in self._body.steps.values() if _is_weight(s))
        weights -= self._varying
        # The steps that apply weights to data: what the model is converted for.
        self._core = {
            name
            for name in self._varying & self._needed & self._sources.keys()
            if any(ref.node in weights for ref in self._sources[name])
        }

    def steps_with(self, names: Iterable[str]) -> set[str]:
        """The outermost steps that are, or that contain, the steps of these names."""
        wanted = set(names)
        return {
            name
            for name, step in self._body.steps.items()
            if name in wanted
            or any(inner.name in wanted for body in step.bodies for inner in body.walk())
        }

    def cut_around(self, blocked: set[str]) -> tuple[list[str], list[str]]:
        """Start after what is blocked ahead of the core, and end before what is blocked behind."""
        blocked = blocked & self._needed
        ahead = blocked & self._upstream(self._core) if self._core else self._near_inputs(blocked)
        dropped = self._upstream(ahead) & (self._varying | self._downstream(ahead))
        for name, sources in self._sources.items():
            if any(ref.node in dropped and not self._can_cut(ref) for ref in sources):
                dropped |= self._upstream([name]) & (self._varying | {name})
        behind = self._downstream(blocked - dropped)
        outputs = self._outputs(dropped, behind)
        kept = self._upstream((ref.node for ref in outputs.values()), stop=dropped) - dropped
        if not kept & (self._core or self._varying):
            return [], []
        read = (ref for name in self._sources if name in kept for ref in self._sources[name])
        inputs = [
            ref
            for ref in dict.fromkeys(read)
            if ref.node in dropped and ref not in self._body.params
        ]
        steps = self._export.steps
        same_outputs = list(outputs.values()) == self._results
        return (
            [spelling(ref, steps) for ref in inputs],
            [] if same_outputs else [key + spelling(ref, steps) for key, ref in outputs.items()],
        )

    def _outputs(self, dropped: set[str], behind: set[str]) -> dict[str, Ref]:
        """The outputs that remain, by `NAME=`, and the tensors that the dropped tail reads."""
        lost = dropped | behind
        pairs = zip(self._export.outputs, self._results, strict=True)
        outputs = {f"{port.key}=": ref for port, ref in pairs if ref.node not in lost}
        if (
            self._core & self._upstream(ref.node for ref in outputs.values()) >= self._core - lost
            and outputs
        ):
            return outputs
        for name in (name for name in self._sources if name in behind & self._needed):
            for ref in self._sources[name]:
                is_computed = ref.node in self._varying - lost and ref not in self._body.params
                if is_computed and self._can_cut(ref) and ref not in outputs.values():
                    outputs[f"cut_{len(outputs)}="] = ref
        return outputs

    def _near_inputs(self, blocked: set[str]) -> set[str]:
        """In a model without weights, the blocked steps that have less before them than after."""
        return {
            name
            for name in blocked
            if len(self._upstream([name]) & self._varying) <= len(self._downstream([name])) + 1
        }

    def _can_cut(self, ref: Ref) -> bool:
        step = self._export.steps.get(ref.node)
        dtypes: list[DType] = step.node.output_dtypes if step and step.node.definition else []
        return ref.index < len(dtypes) and dtypes[ref.index].kind in "biufc"

    def _original(self, ref: Ref) -> Ref:
        return original(self._body.steps, ref, self._body.params)

    def _upstream(self, names: Iterable[str], stop: Iterable[str] = ()) -> set[str]:
        found, ends = set(names), set(stop)
        for name in reversed(self._sources):
            if name in found and name not in ends:
                found.update(ref.node for ref in self._sources[name])
        return found

    def _downstream(self, names: Iterable[str]) -> set[str]:
        found = set(names)
        for name, sources in self._sources.items():
            if any(ref.node in found for ref in sources):
                found.add(name)
        return found


def _is_weight(step: Step) -> bool:
    if step.op == "Const":
        value = step.node.attrs["value"]
        return bool(value.dtype.kind == "f" and len(value.shape) > 1)
    return step.op in VARIABLE_OPS and step.node.attrs["dtype"].kind == "f"
