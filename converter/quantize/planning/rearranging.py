"""Ops that only rearrange data, and so take their precision from their neighbours."""

from __future__ import annotations

from collections.abc import Collection

from converter.ir import Graph, Node, Value
from converter.ops import Trait, is_op
from converter.quantize.calibration.ranges import selects
from converter.quantize.planning.scales import activations, results

# How much a neighbour speaks for integers. A signature's float input or output has no say.
FOR, NEUTRAL, AGAINST = 1, 0, -1


def only_rearranges(node: Node) -> bool:
    return selects(node) or node.op == "PAD"


def stranded(graph: Graph, integer: Collection[Node], inputs: int, outputs: int) -> list[Node]:
    """The rearranging ops for which data would be rounded only to be turned back into floats."""
    movers = [node for node in graph.nodes if node in integer and only_rearranges(node)]
    upstream: dict[Node, int] = {}
    downstream: dict[Node, int] = {graph.end: outputs}

    def say(node: Node, known: dict[Node, int]) -> int:
        return known.get(
            node, FOR if node in integer or is_op(node, Trait.READS_NO_DATA) else AGAINST
        )

    def source(value: Value) -> int:
        return say(value.producer, upstream) if value.producer else inputs

    for node in movers:
        operands = (value for value in activations(node).values() if not value.constant)
        upstream[node] = min(map(source, operands), default=AGAINST)
    for node in reversed(movers):
        readers = (reader for value in results(node).values() for reader in value.users)
        downstream[node] = min((say(reader, downstream) for reader in readers), default=NEUTRAL)
    return [node for node in movers if upstream[node] + downstream[node] < 0]
