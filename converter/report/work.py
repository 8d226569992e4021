"""How many multiply-adds a call takes, with each loop's body counted for each of its rounds."""

from __future__ import annotations

import graphlib
from collections.abc import Sequence
from typing import NamedTuple

from converter.ir import Graph, Node, Value
from converter.ops import SPECS

# For `counter OP limit`: the direction in which the counter must move, and how far past the limit.
_COMPARISONS = {"LESS": (1, 0), "LESS_EQUAL": (1, 1), "GREATER": (-1, 0), "GREATER_EQUAL": (-1, 1)}
_STEPS = {"ADD": 1, "SUB": -1}


class Work(NamedTuple):
    multiply_adds: int
    # Whether a loop that does some of them counts once, because its rounds depend on the input.
    is_lower_bound: bool = False


class Workload:
    def __init__(self, graphs: Sequence[Graph]) -> None:
        callees = {graph: graph.subgraphs for graph in graphs}
        order = list(graphlib.TopologicalSorter(callees).static_order())
        # Of one run, with the graphs that it calls.
        self.of_graph: dict[Graph, Work] = {}
        for graph in order:
            parts = [self._with_callees(node) for node in graph]
            self.of_graph[graph] = Work(sum(x for x, _ in parts), any(x for _, x in parts))
        # How often each graph runs in one call, at most.
        self.runs: dict[Graph, int] = {}
        for graph in reversed(order):
            runs = self.runs.setdefault(graph, 1)
            for node in graph:
                for callee, times in _calls(node).items():
                    self.runs[callee] = max(runs * times, self.runs.get(callee, 0))

    def of_node(self, node: Node) -> int:
        """In one call, without the graphs that it calls."""
        return _cost(node) * (self.runs[node.graph] if node.graph else 0)

    @property
    def integer_share(self) -> float:
        """Of the multiply-adds, those of ops that read integer data or weights as they are."""
        amounts = {node: self.of_node(node) for graph in self.runs for node in graph}
        integer = (x for x in amounts if any(value.type.quantization for value in x.operands))
        return round(sum(map(amounts.__getitem__, integer)) / max(sum(amounts.values()), 1), 4)

    def _with_callees(self, node: Node) -> Work:
        inner = [self.of_graph[callee] for callee in node.subgraphs]
        amounts = [self.of_graph[x].multiply_adds * times for x, times in _calls(node).items()]
        total = max(amounts, default=0) if node.op == "IF" else sum(amounts)
        is_open = bool(total) and node.op == "WHILE" and rounds_of(node) is None
        return Work(_cost(node) + total, is_open or any(x.is_lower_bound for x in inner))


def _cost(node: Node) -> int:
    cost = SPECS[node.op].cost if node.op in SPECS else None
    try:
        return cost(node) if cost else 0
    except IndexError:
        # A damaged file lacks an operand, and is described all the same.
        return 0


def _calls(node: Node) -> dict[Graph, int]:
    """How often one run of the node runs each of its graphs."""
    if node.op == "WHILE" and (rounds := rounds_of(node)) is not None:
        test, step = node.options["cond_subgraph_index"], node.options["body_subgraph_index"]
        return {test: rounds + 1, step: rounds}
    return dict.fromkeys(node.subgraphs, 0 if node.op == "CALL_ONCE" else 1)


def rounds_of(loop: Node) -> int | None:
    """Of a WHILE whose condition only compares counters with constants."""
    test, step = (loop.options.get(f"{role}_subgraph_index") for role in ("cond", "body"))
    if not (isinstance(test, Graph) and isinstance(step, Graph) and test.outputs):
        return None
    if {len(test.inputs), len(step.inputs), len(step.outputs)} != {len(loop.operands)}:
        return None
    # What each part of the state starts as, and what a round adds to it.
    parts = zip(test.inputs, loop.operands, step.inputs, step.outputs, strict=True)
    counters = {x: (_number(start), _increment(old, new)) for x, start, old, new in parts}
    counts: dict[Value, int | None] = {}
    for node in test:
        if len(node.operands) != 2 or not node.outputs:
            continue
        if node.op == "LOGICAL_AND":
            first, second = map(counts.get, node.operands)
            counts[node.out] = None if first is None or second is None else min(first, second)
        elif node.op in _COMPARISONS:
            left, right = (counters.get(x, (_number(x), 0)) for x in node.operands)
            counts[node.out] = _rounds_until_false(node.op, left, right)
    return counts.get(test.outputs[0])


def _rounds_until_false(
    op: str, left: tuple[int | None, int | None], right: tuple[int | None, int | None]
) -> int | None:
    (start, stride), (limit, drift) = left, right
    if start is None or stride is None or limit is None or drift is None:
        return None
    direction, beyond = _COMPARISONS[op]
    distance, speed = direction * (limit - start) + beyond, direction * (stride - drift)
    return max(-(-distance // speed), 0) if speed > 0 else None


def _increment(old: Value, new: Value) -> int | None:
    if new is old:
        return 0
    node = new.producer
    if not (node and node.op in _STEPS and len(node.operands) == 2):
        return None
    first, second = node.operands
    amount = _number(second if first is old else first)
    is_step = first is old or (second is old and node.op == "ADD")
    return _STEPS[node.op] * amount if is_step and amount is not None else None


def _number(value: Value) -> int | None:
    is_number = value.constant and value.type.size == 1 and value.dtype.kind in "iu"
    return value.ints()[0] if is_number else None
