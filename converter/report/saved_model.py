"""The description of a SavedModel, or of another model that is not yet a flatbuffer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from converter.frontends.source import Source
from converter.frontends.tensorflow.format import Endpoint, SavedModel
from converter.frontends.tensorflow.lowering.entries import positioned
from converter.frontends.tensorflow.lowering.structure.inlining import Inliner
from converter.frontends.tensorflow.source import TensorFlowSource
from converter.ir import Program, Type
from converter.ir.types import dtype_name
from converter.report.summary import SignatureSummary, TensorSummary, signatures_of
from converter.report.text import table
from converter.report.verdict import Verdict


@dataclass(frozen=True)
class VariableSummary:
    name: str
    type: str


@dataclass(frozen=True)
class SavedModelDescription(Verdict):
    """The fields are the keys of `convert inspect --json`. Most are of the meta graph `tags`."""

    path: str
    kind: str
    title: str
    signatures: list[SignatureSummary]
    # The rest is known of TensorFlow's graphs.
    tensorflow_version: str = ""
    all_tags: list[list[str]] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    # The arguments of each trace, in the order that `NAME@N` counts.
    exported_names: dict[str, list[str]] = field(default_factory=dict)
    variables: list[VariableSummary] = field(default_factory=list)
    assets: list[str] = field(default_factory=list)
    # Of the nodes that the signatures reach.
    ops: dict[str, int] = field(default_factory=dict)
    ok: bool = True

    def lines(self) -> Iterator[str]:
        yield f"{self.path}: {self.title}"
        yield from table(
            "tags", ([",".join(x), "(shown here)" * (x == self.tags)] for x in self.all_tags if x)
        )
        for signature in self.signatures:
            yield from signature.lines()
        yield from table("exported names", self.traces())
        yield from table("variables", ([each.name, each.type] for each in self.variables))
        yield from table("assets", ([name] for name in self.assets))
        yield from table("ops", self.ops.items())
        yield from super().lines()

    def traces(self) -> Iterator[tuple[str, str]]:
        for name, traces in self.exported_names.items():
            for number, trace in enumerate(traces):
                yield f"{name}@{number}" if len(traces) > 1 else name, trace


def describe_source(
    path: Path, source: Source, converted: Program | None = None
) -> SavedModelDescription:
    signatures = signatures_of(converted) if converted else []
    description = SavedModelDescription(str(path), source.kind, f"a {source.noun}", signatures)
    if isinstance(source, TensorFlowSource):
        return _with_graph(description, source.model)
    return replace(description, ops=source.op_counts())


def _with_graph(description: SavedModelDescription, model: SavedModel) -> SavedModelDescription:
    entries = [model.signature(key) for key in model.signature_keys]
    version = model.tensorflow_version
    return replace(
        description,
        title=description.title + (version and f" from TensorFlow {version}"),
        tensorflow_version=version,
        all_tags=model.all_tags,
        tags=model.tags,
        signatures=[
            SignatureSummary(x.key, _tensors(model, x.inputs), _tensors(model, x.outputs))
            for x in entries
        ],
        exported_names={
            name: list(map(str, traces)) for name, traces in model.exported_names.items()
        },
        variables=[
            VariableSummary(x.name, str(Type.declared(x.dtype, x.shape))) for x in model.variables
        ],
        assets=[str(file.relative_to(model.path)) for file in model.assets],
        ops=_op_counts(model, [end.ref.node for x in entries for end in x.outputs.values()]),
    )


def _tensors(model: SavedModel, endpoints: Mapping[str, Endpoint]) -> list[TensorSummary]:
    """At the positions that converting gives them."""
    return [
        TensorSummary(
            key,
            end.tensor_name,
            "unstated" if end.dtype is None else dtype_name(end.dtype),
            None if end.shape is None else list(end.shape),
        )
        for key, end in positioned(model, endpoints).items()
    ]


def _op_counts(model: SavedModel, roots: list[str]) -> dict[str, int]:
    outer = Inliner(model).flatten(roots).values()
    inner = (step for caller in outer for body in caller.bodies for step in body.walk())
    ops = Counter(step.node.op for step in (*outer, *inner) if step.node.op != "_Arg")
    return dict(sorted(ops.items()))
