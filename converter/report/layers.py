"""Each op of a program, with the bytes that it stores and the work that it does."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from converter.errors import ConverterError
from converter.ir import Graph, Node, Value
from converter.ir.graph import CUSTOM
from converter.ir.types import STRING
from converter.ops.inference import least_sizes
from converter.report.graphs import Place, callees, places_in
from converter.report.text import count_text, size_text
from converter.report.work import Workload
from converter.targets.target import Obstacle
from converter.tflite.custom_options import attributes

# Elements of a constant, by the kind of its type. More floats than one are weights.
_MOST_SHOWN = {"b": 8, "i": 8, "u": 8, "f": 1}


@dataclass(frozen=True)
class OpSummary:
    """Sizes and work are those of one call, with every dynamic dimension as 1."""

    graph: int
    index: int
    op: str
    version: int
    name: str
    inputs: list[str]
    outputs: list[str]
    # The layers of the same graph whose results it reads. Input N of the graph is -1 - N.
    reads: list[int]
    # Where each input comes from. None for a constant.
    sources: list[Place | None]
    # The elements of each input that is a small constant, such as an axis or a shape.
    constants: list[str | None]
    # The numbers of its subgraphs, by their roles.
    calls: dict[str, int]
    # A constant that several layers use counts for the first.
    weight_bytes: int
    multiply_adds: int
    attributes: dict[str, Any]
    # The reason and the remedy, where the target's accelerator does not take it.
    left_to_cpu: dict[str, str] | None

    @property
    def row(self) -> list[str]:
        amounts = size_text(self.weight_bytes), count_text(self.multiply_adds)
        return [f"{self.graph}.{self.index}", self.op, *amounts, self.name]


def layers_of(
    graphs: list[Graph],
    versions: Mapping[Node, int],
    work: Workload,
    left_to_cpu: Mapping[Node, Obstacle],
) -> Iterator[OpSummary]:
    numbers = {graph: number for number, graph in enumerate(graphs)}
    weight_bytes = _weight_bytes(graphs)
    for graph in graphs:
        places = places_in(graph)
        for index, node in enumerate(graph):
            sources = [places.get(value) if value else None for value in node.inputs]
            obstacle = left_to_cpu.get(node)
            yield OpSummary(
                graph=numbers[graph],
                index=index,
                op=node.options.get("custom_code", node.op),
                version=versions[node],
                name=node.source,
                inputs=[_operand_text(value) for value in node.inputs],
                outputs=[_operand_text(value) for value in node.outputs],
                reads=list(dict.fromkeys(place[0] for place in sources if place)),
                sources=sources,
                constants=[_elements_text(value) for value in node.inputs],
                calls={role: numbers[callee] for role, callee in callees(node).items()},
                weight_bytes=weight_bytes[node],
                multiply_adds=work.of_node(node),
                attributes=_attributes(node, numbers),
                left_to_cpu=obstacle._asdict() if obstacle else None,
            )


def _weight_bytes(graphs: list[Graph]) -> Counter[Node]:
    """Ops that only unpack weights, as DEQUANTIZE does, hand them on to the layer they feed."""
    found: Counter[Node] = Counter()
    counted: set[object] = set()
    unpacked: set[Value] = set()
    for node in (node for graph in graphs for node in graph):
        weights = {x.constant.key: x for x in node.operands if x.constant}
        found[node] += sum(_stored_bytes(weights[key]) for key in weights.keys() - counted)
        counted.update(weights)
        for value in unpacked.intersection(node.operands):
            found[node] += found.pop(value.producer, 0) if value.producer else 0
        if node.operands and all(x.constant or x in unpacked for x in node.operands):
            unpacked.update(() if node.subgraphs else node.outputs)
    return found


def _operand_text(value: Value | None) -> str:
    return "none" if value is None else f"{'constant ' * bool(value.constant)}{value.type}"


def _elements_text(value: Value | None) -> str | None:
    if not (value and value.constant) or value.type.quantization:
        return None
    if value.constant.size > _MOST_SHOWN.get(value.dtype.kind, -1):
        return None
    try:
        return ", ".join(map(str, value.array().flat))
    except ConverterError:
        # Its data is in another file, or damaged.
        return None


def _stored_bytes(value: Value) -> int:
    if value.dtype == STRING:
        return sum(map(len, value.array().flat))
    bits = value.type.quantization and value.type.quantization.bits
    return math.ceil(math.prod(least_sizes(value)) * (bits or 8 * value.dtype.itemsize) / 8)


def _attributes(node: Node, numbers: Mapping[Graph, int]) -> dict[str, Any]:
    if node.op == CUSTOM:
        try:
            return attributes(node.options["custom_options"])
        except ConverterError:
            # An op is free to lay out its options in its own way.
            return {"opaque_bytes": len(node.options["custom_options"])}

    def plain(value: object) -> object:
        if isinstance(value, Graph):
            return numbers[value]
        if isinstance(value, tuple):
            return [each if isinstance(each, int | float) else str(each) for each in value]
        return value if isinstance(value, int | float | None) else str(value)

    return {name: plain(value) for name, value in node.options.items()}
