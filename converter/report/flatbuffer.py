"""The description of a flatbuffer, from any converter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from converter.ir import Graph, Node, Program, Value
from converter.options import Options
from converter.report.graphs import GraphSummary, graphs_of
from converter.report.layers import OpSummary, layers_of
from converter.report.state import StateSummary, state_of
from converter.report.summary import SignatureSummary, custom_ops, signatures_of
from converter.report.text import size_text, table, work_text
from converter.report.verdict import Verdict
from converter.report.work import Workload
from converter.targets import target_of
from converter.tflite.reader import ModelFile, read
from converter.tflite.task_metadata import TaskMetadata, task_of
from converter.tflite.versions import newest_needed, release_text, version_of

# It is described as `min_runtime_version`.
_VERSION_ENTRY = "min_runtime_version"


@dataclass(frozen=True)
class OpCount:
    op: str
    version: int
    count: int


@dataclass(frozen=True)
class QuantizedTensor:
    name: str
    type: str
    scales: list[float]
    zero_points: list[int]
    axis: int
    block_size: int | None

    @property
    def scaling(self) -> str:
        if len(self.scales) == 1:
            return f"scale {self.scales[0]:.6g}, zero point {self.zero_points[0]}"
        each = f"block of {self.block_size}" if self.block_size else f"index of axis {self.axis}"
        return f"a scale for each {each}, {min(self.scales):.3g} to {max(self.scales):.3g}"


@dataclass(frozen=True)
class FlatbufferDescription(Verdict):
    """The fields are the keys of `convert inspect --json`."""

    path: str
    size_bytes: int
    min_runtime_version: str
    signatures: list[SignatureSummary]
    ops: list[OpCount]
    custom_ops: list[str]
    graphs: list[GraphSummary]
    layers: list[OpSummary]
    quantized_tensors: list[QuantizedTensor]
    task: TaskMetadata | None
    # Their sizes in bytes, by name.
    packed_files: dict[str, int]
    state: list[StateSummary]
    # The size in bytes of each entry.
    metadata: dict[str, int]
    # Of one call of the signature that takes most.
    multiply_adds: int
    is_lower_bound: bool
    # Of the multiply-adds.
    integer_share: float
    # Whether the layers say which of them are left to the CPU.
    has_accelerator: bool
    kind: str = "flatbuffer"
    ok: bool = True

    def lines(self) -> Iterator[str]:
        work = work_text(self.multiply_adds, self.is_lower_bound)
        yield (
            f"{self.path}: {len(self.layers)} ops, {size_text(self.size_bytes)}, "
            f"{work} multiply-adds, runtime {self.min_runtime_version} or later"
        )
        for signature in self.signatures:
            yield from signature.lines()
        yield from [str(self.task)] if self.task else []
        yield from table("packed files", ([x, size_text(n)] for x, n in self.packed_files.items()))
        yield from table("state", ([x.name, x.type] for x in self.state))
        yield from table("metadata", ([x, size_text(n)] for x, n in self.metadata.items()))
        yield from table("ops", ([op.op, f"version {op.version}", op.count] for op in self.ops))
        heavy = (x.row for x in self.layers if x.multiply_adds or x.weight_bytes >= 1000)
        yield from table("layers with weights or work (subgraph.op, weights, multiply-adds)", heavy)
        custom = (layer for layer in self.layers if layer.op in self.custom_ops)
        yield from table("custom ops", ([x.op, x.name, x.attributes] for x in custom))
        yield from table(
            "quantized tensors", ([x.type, x.scaling, x.name] for x in self.quantized_tensors)
        )
        left = ([*x.row[:2], x.left_to_cpu["reason"]] for x in self.layers if x.left_to_cpu)
        yield from table("ops of this file that stay on the CPU", left)
        yield from super().lines()


def describe_file(path: Path, options: Options) -> FlatbufferDescription:
    file = read(path)
    versions = {node: node.version for graph in file.graphs for node in graph.nodes}
    return _describe(str(path), file.size, file, file.graphs, versions, options)


def describe_program(
    program: Program, path: str, size: int, options: Options
) -> FlatbufferDescription:
    """Of a program in memory, whose layers still have the full names of their source nodes."""
    versions = {node: version_of(node) for node in program.nodes}
    return _describe(path, size, program, program.graphs, versions, options)


def _describe(
    path: str,
    size: int,
    model: Program | ModelFile,
    graphs: list[Graph],
    versions: dict[Node, int],
    options: Options,
) -> FlatbufferDescription:
    program = model.program if isinstance(model, ModelFile) else model
    work, placement = Workload(graphs), target_of(options).left_to_cpu
    layers = list(layers_of(graphs, versions, work, placement(program) if placement else {}))
    most = max(work.of_graph[signature.graph] for signature in program.signatures)
    counts = Counter((layer.op, layer.version) for layer in layers)
    runtime = newest_needed((node.op, version) for node, version in versions.items())
    values = dict.fromkeys(value for node in versions for value in (*node.operands, *node.outputs))
    return FlatbufferDescription(
        path=path,
        size_bytes=size,
        min_runtime_version=release_text(runtime),
        signatures=signatures_of(program),
        ops=[OpCount(*key, count) for key, count in sorted(counts.items())],
        custom_ops=custom_ops(versions),
        graphs=list(graphs_of(program, graphs, work)),
        layers=layers,
        quantized_tensors=[tensor for value in values if (tensor := _quantized(value))],
        task=task_of(model),
        packed_files={name: len(data) for name, data in model.packed_files.items()},
        state=state_of(program),
        metadata={
            name: len(data) for name, data in model.metadata.items() if name != _VERSION_ENTRY
        },
        multiply_adds=most.multiply_adds,
        is_lower_bound=most.is_lower_bound,
        integer_share=work.integer_share,
        has_accelerator=bool(placement),
    )


def _quantized(value: Value) -> QuantizedTensor | None:
    how = value.type.quantization
    if how is None:
        return None
    name = value.name or (
        value.producer.source if value.producer else f"for {value.users[0].source}"
    )
    type = str(value.type).replace("int8", f"int{how.bits}") if how.bits else str(value.type)
    return QuantizedTensor(
        name, type, list(how.scales), list(how.zero_points), how.axis, how.block_size
    )
