"""The accelerator takes one stretch of a graph, however many it has kernels for."""

from __future__ import annotations

from collections import Counter

from converter.ir import Graph, Node
from converter.targets.gpu.support import obstacle


def cut_off(graph: Graph) -> list[Node]:
    """The nodes that it could run, but that lie outside its largest stretch.

    As in LiteRT, the GPU and the CPU take turns, and each runs all that is ready.
    """
    is_taken = {node: not obstacle(node) for node in graph.nodes}
    first = next(iter(is_taken.values()), True)
    turns: dict[Node, int] = {}
    for node, taken in is_taken.items():
        ready = max((turns[x.producer] for x in node.operands if x.producer), default=0)
        is_its_turn = (ready % 2 == 0) == (taken == first)
        turns[node] = ready if is_its_turn else ready + 1
    sizes = Counter(turn for node, turn in turns.items() if is_taken[node])
    largest = max(sizes, key=sizes.__getitem__, default=None)
    return [node for node, turn in turns.items() if is_taken[node] and turn != largest]
