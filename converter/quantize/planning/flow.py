"""Following values into and out of loops and branches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from converter.ir import Node, Program, Value
from converter.ir.walk import reachable


class Flow:
    """Which nodes read each other's results, as if the program were one graph."""

    def __init__(self, program: Program) -> None:
        self._later: dict[Value, list[Value]] = defaultdict(list)
        self._earlier: dict[Value, list[Value]] = defaultdict(list)
        # Loops, conditions and the ends of their graphs, which only hand values on.
        self._relays: set[Node] = set()
        for node in program.nodes:
            for given, taken in _handovers(node):
                self._relays |= {node, *(graph.end for graph in node.subgraphs)}
                for before, after in zip(given, taken, strict=True):
                    self._later[before].append(after)
                    self._earlier[after].append(before)

    def onward(self, values: Iterable[Value]) -> list[Value]:
        """The values, and what they become in other graphs."""
        return reachable(values, lambda value: self._later.get(value, ()))

    def followers(self, node: Node) -> list[Node]:
        users = (user for value in self.onward(node.outputs) for user in value.users)
        return [user for user in users if user not in self._relays]

    def sources(self, node: Node) -> list[Node]:
        values = reachable(node.operands, lambda value: self._earlier.get(value, ()))
        return [x.producer for x in values if x.producer and x.producer not in self._relays]


def _handovers(node: Node) -> Iterator[tuple[Sequence[Value], Sequence[Value]]]:
    if node.op == "IF":
        for branch in node.subgraphs:
            yield node.operands[1:], branch.inputs
            yield branch.outputs, node.outputs
    elif node.op == "WHILE":
        test, step = (node.options[f"{part}_subgraph_index"] for part in ("cond", "body"))
        for given in (node.operands, step.outputs):
            yield from ((given, taken) for taken in (test.inputs, step.inputs, node.outputs))
