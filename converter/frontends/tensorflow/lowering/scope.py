"""Lowering a body: abstract interpretation of its steps, with edges in place of tensors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import Ref, SavedModel, TfNode
from converter.frontends.tensorflow.lowering.custom import as_custom_op
from converter.frontends.tensorflow.lowering.edges import (
    Edge,
    Failure,
    Refused,
    Table,
    TensorList,
    Variable,
)
from converter.frontends.tensorflow.lowering.implied_shapes import with_implied_shapes
from converter.frontends.tensorflow.lowering.registry import (
    Lowering,
    check_attributes,
    keywords,
    lowering_of,
    lowering_on_lists,
)
from converter.frontends.tensorflow.lowering.state import State
from converter.frontends.tensorflow.lowering.structure.steps import FORWARD, Body, Step, short_name
from converter.ir import Value
from converter.options import Options
from converter.rewrite.builder import Builder

NO_LOWERING = "no TFLite builtin computes it"
_NO_TENSOR = "it takes a tensor list or a resource, where it needs a tensor"


class TooLarge(Exception):
    """Concerns the whole model, so it passes the steps that are being lowered."""


@dataclass(eq=False, kw_only=True)
class Scope(Builder):
    """The builder that lowerings get. It can also lower the bodies that a step calls."""

    model: SavedModel
    options: Options
    state: State
    # Effects that could not be lowered. They count even where every output could.
    lost_effects: list[Refused] = field(default_factory=list)
    # The name of the step that is being lowered.
    step: str = ""
    # What the calls around the present step add to its name, and so to those in its bodies.
    _scope_name: str = ""

    def evaluate(self, body: Body, arguments: Sequence[Edge]) -> list[Edge]:
        if len(arguments) != len(body.params):
            raise ConverterError(f"it passes {len(arguments)} values for {len(body.params)}")
        self.state.steps_left -= len(body.steps) + 1
        if self.state.steps_left < 0:
            raise TooLarge
        given = dict(zip(body.params, arguments, strict=True))
        outputs: dict[str, Sequence[Edge] | Refused] = {}

        def edge(ref: Ref) -> Edge:
            if ref in given:
                return given[ref]
            node, index = ref
            produced = outputs.get(node, ())
            if isinstance(produced, Refused):
                return produced
            if index < len(produced):
                return produced[index]
            error = ConverterError(f"its output {index} cannot be computed", node=short_name(node))
            return Refused([Failure(node, error)])

        caller = self.source, self._scope_name
        for name, step in body.steps.items():
            inputs = [edge(ref) for ref in step.inputs]
            outputs[name] = inputs if step.op == FORWARD else self._step(step, inputs, caller[1])
        self.source, self._scope_name = caller
        return [edge(ref) for ref in body.results]

    def read(self, edge: Edge) -> Edge:
        """The edge itself, or the present value of a TensorFlow 1 variable."""
        try:
            return self.tensor(edge) if isinstance(edge, Variable) and edge.is_reference else edge
        except Refused as refused:
            return refused

    def tensor(self, edge: Edge) -> Value:
        """The value that the edge is, or the present value of any variable."""
        if isinstance(edge, Refused):
            raise edge
        if isinstance(edge, TensorList | Table):
            raise ConverterError(_NO_TENSOR)
        return self.state.read(self, edge) if isinstance(edge, Variable) else edge

    def _step(self, step: Step, inputs: list[Edge], scope_name: str) -> Sequence[Edge] | Refused:
        self.step, self.source = step.name, scope_name + short_name(step.name)
        self._scope_name = self.source.removesuffix(step.node.name)
        takes_lists = TensorList in map(type, inputs)
        lowering = lowering_on_lists(step.op) if takes_lists else lowering_of(step.op)
        result = self._attempt(step, lowering, inputs)
        if isinstance(result, Refused):
            resources = [edge for edge in inputs if isinstance(edge, Variable | Table)]
            if step.writes or (lowering is None and (resources or _only_acts(step.node))):
                self.lost_effects.append(result)
                self.state.spoil(resources[:1], result)
        return result

    def _attempt(
        self, step: Step, lowering: Lowering | None, inputs: list[Edge]
    ) -> Sequence[Edge] | Refused:
        are_values = _are_values(inputs)
        if lowering and not (are_values or lowering.forwards or lowering.writes):
            inputs = [self.read(edge) for edge in inputs]
        refused = None if are_values else Refused.among(inputs)
        if refused and lowering and not lowering.forwards:
            return refused
        try:
            return self._lower_or_delegate(step, lowering, inputs)
        except Refused as raised:
            return raised
        except ConverterError as error:
            failure = Failure(step.name, error.locate(node=self.source, op=step.node.op))
            return Refused([*(refused.failures if refused else ()), failure])

    def _lower_or_delegate(
        self, step: Step, lowering: Lowering | None, inputs: list[Edge]
    ) -> Sequence[Edge]:
        try:
            if lowering is None:
                raise ConverterError(NO_LOWERING)
            return self._lower(step, lowering, inputs)
        except ConverterError:
            options = self.options
            if not (options.allow_custom_ops or options.allow_flex) or not _is_plain(step, inputs):
                raise
            if refused := Refused.among(inputs):
                raise refused from None
            if lowering and not inputs:
                raise
            values = [self.tensor(edge) for edge in inputs]
            return as_custom_op(self, step.node, values, options)

    def _lower(self, step: Step, lowering: Lowering, inputs: list[Edge]) -> Sequence[Edge]:
        if not lowering.takes_handles and not _are_values(inputs):
            raise ConverterError(_NO_TENSOR)
        try:
            if not step.bodies:
                step.node.check_inputs()
            check_attributes(lowering, step.node)
            named = keywords(lowering.function, step.node, bodies=step.bodies)
            result = lowering.function(self, *with_implied_shapes(self, step.op, inputs), **named)
            is_single = isinstance(result, (Value, TensorList, Variable, Table))
            outputs: list[Edge] = [result] if is_single else list(result or ())
            self._refine(step, lowering, outputs)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # Nothing has checked the file against the op's definition, so this is where it shows.
            raise ConverterError(
                f"its operands or attributes are not what the op takes ({error!r})",
                "If TensorFlow runs this model, report a bug with the output of --debug.",
            ) from error
        return outputs

    def _refine(self, step: Step, lowering: Lowering, outputs: list[Edge]) -> None:
        """Check the results' types, and add the sizes that only TensorFlow could tell."""
        if not lowering.takes_handles:
            for output, dtype in zip(outputs, step.node.output_dtypes, strict=False):
                if isinstance(output, Value) and output.dtype != dtype:
                    raise TypeError(f"lowered to {output.type} rather than {dtype}")
        # Sizes are misstated at times, by `set_shape` or by TensorFlow's own inference. They are
        # taken only where ours loses track: in control flow, and in reshapes to run-time sizes.
        takes_sizes = lowering.takes_handles or step.op == "Reshape"
        for position, output in enumerate(outputs):
            node = output.producer if isinstance(output, Value) else None
            if node and isinstance(output, Value) and node.source == self.source:
                is_open = not output.type.is_static if takes_sizes else output.type.dims is None
                stated = step.node.attrs.get("_output_shapes", ()) if is_open else ()
                if position < len(stated):
                    output.type = output.type.narrowed(stated[position])


def _are_values(edges: list[Edge]) -> bool:
    return set(map(type, edges)) <= {Value}


def _is_plain(step: Step, inputs: list[Edge]) -> bool:
    """Whether the step only computes on tensors, so that a foreign kernel can take its place."""
    definition = step.node.definition
    if step.bodies or (definition and definition.takes_references):
        return False
    resources = (edge for edge in inputs if not isinstance(edge, Value | Refused))
    return all(isinstance(edge, Variable) and edge.is_reference for edge in resources)


def _only_acts(node: TfNode) -> bool:
    return node.is_stateful and not node.output_dtypes
