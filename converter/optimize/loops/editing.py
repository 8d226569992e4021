"""A loop whose graphs read what never changes from outside, so that it can be edited."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from converter.ir import Graph, Node, Program, Value
from converter.ops import has_effect
from converter.rewrite.builder import Builder
from converter.rewrite.control import close_loop, is_local
from converter.rewrite.patterns import Number, Op, matches


class Carried(NamedTuple):
    """One part of a loop's state, as each of the graphs knows it."""

    initial: Value
    in_test: Value
    in_step: Value
    final: Value


class OpenLoop:
    """`state` runs parallel to the inputs of `test` and `step`, and to the outputs of `step`."""

    def __init__(self, program: Program, node: Node) -> None:
        self.node = node
        self.outside = Builder.at(program, node)
        self.test: Graph = node.options["cond_subgraph_index"]
        self.step: Graph = node.options["body_subgraph_index"]
        columns = (node.operands, self.test.inputs, self.step.inputs, node.outputs)
        self.state = [Carried(*row) for row in zip(*columns, strict=True)]
        for part in list(self.state):
            if self.next(part) is part.in_step:
                self.replace(part, Carried(*[part.initial] * 4))

    @property
    def after(self) -> Builder:
        """For code that reads the loop's results."""
        b, nodes = self.outside, [*self.outside.graph.nodes, self.outside.graph.end]
        return Builder(b.program, b.graph, nodes[nodes.index(self.node) + 1], b.source)

    def next(self, part: Carried) -> Value:
        """The part's value after an iteration."""
        return self.step.outputs[self.state.index(part)]

    def is_invariant(self, value: Value) -> bool:
        return not is_local(value, self.step) and not is_local(value, self.test)

    def is_counter(self, part: Carried) -> bool:
        """Whether it rises by one with each iteration."""
        advances = matches(Op("ADD", "count", Number(1)), self.next(part), {"count": part.in_step})
        return part.initial.dtype.kind == "i" and part.initial.type.dims == () and any(advances)

    def counter(self, value: Value) -> Carried | None:
        """The counter that this value of the step is."""
        return next((p for p in self.state if p.in_step is value and self.is_counter(p)), None)

    def add(self, part: Carried, next_value: Value) -> None:
        self._carry([*self.state, part], [*self.step.outputs, next_value])

    def replace(self, part: Carried, other: Carried) -> None:
        """Stop carrying a part, and use another wherever it was read."""
        self.test.replace_uses(part.in_test, other.in_test)
        self.step.replace_uses(part.in_step, other.in_step)
        self.outside.graph.replace_uses(part.final, other.final)
        self.keep([each for each in self.state if each != part])

    def keep(self, parts: list[Carried]) -> None:
        self._carry(parts, [self.next(part) for part in parts])
        self.step.prune(has_effect)

    def _carry(self, parts: list[Carried], next_values: list[Value]) -> None:
        self.state = parts
        self.test.inputs = [part.in_test for part in parts]
        self.step.inputs = [part.in_step for part in parts]
        self.step.outputs = next_values

    def close(self) -> None:
        initial, types = [p.initial for p in self.state], [p.final.type for p in self.state]
        results = close_loop(self.outside, self.test, self.step, initial, types)
        for part, result in zip(self.state, results, strict=True):
            self.outside.graph.replace_uses(part.final, result)
        self.outside.graph.remove(self.node)


def open_loops(program: Program) -> Iterator[OpenLoop]:
    """Each for the caller to close or replace. Inner loops go first, so work can leave several."""
    graphs = program.graphs[::-1]
    loops = [node for graph in graphs for node in graph.nodes if node.op == "WHILE"]
    yield from (OpenLoop(program, node) for node in loops)
    for graph in reversed(program.graphs) if loops else ():
        graph.prune(has_effect)
