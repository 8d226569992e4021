"""Each op of a program, with the bytes that it stores and the work that it does."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from converter.errors import ConverterError
from converter.ir import Graph, Node, Value
from converter.ir.graph import CUSTOM
from converter.ir.types import STRING
from converter.ops import SPECS
from converter.ops.inference import least_sizes
from converter.report.text import count_text, size_text
from converter.tflite.custom_options import attributes


@dataclass(frozen=True)
class OpSummary:
    """Sizes and work are those of one run, with every dynamic dimension as 1."""

    graph: int
    index: int
    op: str
    version: int
    name: str
    inputs: list[str]
    outputs: list[str]
    # The layers of the same graph whose results it reads. Input N of the graph is -1 - N.
    reads: list[int]
    # A constant that several layers use counts for the first.
    weight_bytes: int
    multiply_adds: int
    attributes: dict[str, Any]

    @property
    def row(self) -> list[str]:
        amounts = size_text(self.weight_bytes), count_text(self.multiply_adds)
        return [f"{self.graph}.{self.index}", self.op, *amounts, self.name]


def layers_of(graphs: list[Graph], versions: Mapping[Node, int]) -> list[OpSummary]:
    numbers = {graph: number for number, graph in enumerate(graphs)}
    counted: set[object] = set()
    layers = []
    for graph in graphs:
        origins = {value: -1 - position for position, value in enumerate(graph.inputs)}
        for index, node in enumerate(graph.nodes):
            weights = {x.constant.key: x for x in node.operands if x.constant}
            new_bytes = sum(_stored_bytes(weights[key]) for key in weights.keys() - counted)
            layers.append(
                OpSummary(
                    graph=numbers[graph],
                    index=index,
                    op=node.options.get("custom_code", node.op),
                    version=versions[node],
                    name=node.source,
                    inputs=[_operand_text(value) for value in node.inputs],
                    outputs=[_operand_text(value) for value in node.outputs],
                    reads=list(dict.fromkeys(origins[x] for x in node.operands if x in origins)),
                    weight_bytes=new_bytes,
                    multiply_adds=_multiply_adds(node),
                    attributes=_attributes(node, numbers),
                )
            )
            counted.update(weights)
            origins.update(dict.fromkeys(node.outputs, index))
    return layers


def _operand_text(value: Value | None) -> str:
    return "none" if value is None else f"{'constant ' * bool(value.constant)}{value.type}"


def _stored_bytes(value: Value) -> int:
    if value.dtype == STRING:
        return sum(map(len, value.array().flat))
    bits = value.type.quantization and value.type.quantization.bits
    return math.ceil(math.prod(least_sizes(value)) * (bits or 8 * value.dtype.itemsize) / 8)


def _multiply_adds(node: Node) -> int:
    cost = SPECS[node.op].cost if node.op in SPECS else None
    try:
        return cost(node) if cost else 0
    except IndexError:
        # A damaged file lacks an operand, and is described all the same.
        return 0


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
