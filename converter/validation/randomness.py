"""Finding the outputs that no reference can foretell."""

from __future__ import annotations

from collections.abc import Sequence

from converter.ir import Graph, Node, Value
from converter.ops import Trait, has_effect, has_trait
from converter.ops.state import draws_numbers


def random_values(graphs: Sequence[Graph]) -> set[Value]:
    """The values that random numbers reach, be it through a variable."""
    nodes = [node for graph in graphs for node in graph.nodes]
    reached = _downstream(nodes, [node for node in nodes if _draws(node)])
    if any(map(has_effect, reached)):
        reached = _downstream(nodes, [node for node in nodes if has_trait(node, Trait.IMPURE)])
    return {value for node in reached for value in node.outputs}


def _draws(node: Node) -> bool:
    inner = (each for graph in node.subgraphs for each in graph.nodes)
    return draws_numbers(node) or any(map(_draws, inner))


def _downstream(nodes: Sequence[Node], starts: Sequence[Node]) -> set[Node]:
    reached = set(starts)
    for node in nodes:
        if node.op != "SHAPE" and any(value.producer in reached for value in node.operands):
            reached.add(node)
    return reached
