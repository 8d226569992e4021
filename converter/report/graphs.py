"""Each graph of a program: what calls it, and names for the values at its ends."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from converter.ir import Graph, Node, Program, Value
from converter.report.work import Workload, rounds_of

# An op's index and a position among its outputs. Input N of the graph counts as op -1 - N.
Place: TypeAlias = tuple[int, int]

_ROLES = {"cond": "condition", "then": "then branch", "else": "else branch", "init": "initializer"}


@dataclass(frozen=True)
class GraphSummary:
    name: str
    # Each as "name: type".
    inputs: list[str]
    outputs: list[str]
    # Where each output comes from. None for a constant.
    sources: list[Place | None]
    # The signatures that run it, or else what it is to the first op that calls it.
    signatures: list[str]
    role: str
    # That op's graph and index.
    caller: tuple[int, int] | None
    # Of a loop's body, if they are fixed.
    rounds: int | None
    # Of one run, with the graphs that it calls.
    multiply_adds: int
    is_lower_bound: bool


def places_in(graph: Graph) -> dict[Value, Place]:
    places = {value: (-1 - position, 0) for position, value in enumerate(graph.inputs)}
    for index, node in enumerate(graph):
        places.update((value, (index, position)) for position, value in enumerate(node.outputs))
    return places


def callees(node: Node) -> dict[str, Graph]:
    """By their roles, such as "body"."""
    roles = {
        name.removesuffix("subgraph_index").strip("_"): option
        for name, option in node.options.items()
        if isinstance(option, Graph)
    }
    return {_ROLES.get(role, role or "subgraph"): graph for role, graph in roles.items()}


def graphs_of(program: Program, graphs: Sequence[Graph], work: Workload) -> Iterator[GraphSummary]:
    keys: dict[Graph, list[str]] = defaultdict(list)
    for signature in program.keyed_signatures:
        keys[signature.graph].append(signature.key)
    callers: dict[Graph, tuple[str, Node, tuple[int, int]]] = {}
    for number, graph in enumerate(graphs):
        for index, node in enumerate(graph):
            for role, callee in callees(node).items():
                callers.setdefault(callee, (role, node, (number, index)))
    ends = _end_names(program)
    for graph in graphs:
        role, caller, place = callers.get(graph, ("", None, None))
        inputs, outputs = ends.get(graph, ((), ()))
        places = places_in(graph)
        yield GraphSummary(
            graph.name,
            _labelled(graph.inputs, inputs, "input"),
            _labelled(graph.outputs, outputs, "output"),
            [places.get(value) for value in graph.outputs],
            keys[graph],
            role,
            place,
            rounds_of(caller) if caller and role == "body" else None,
            *work.of_graph[graph],
        )


def _labelled(values: Sequence[Value], names: Sequence[str], side: str) -> list[str]:
    known = dict(enumerate(names))
    return [f"{known.get(at) or f'{side} {at}'}: {x.type}" for at, x in enumerate(values)]


def _end_names(program: Program) -> dict[Graph, tuple[list[str], list[str]]]:
    """A called graph's ends are named after what its caller passes in and makes of the results."""
    ends = {
        x.graph: ([port.key for port in x.inputs], [port.key for port in x.outputs])
        for x in reversed(program.signatures)
    }
    for graph in program.graphs:
        inputs, outputs = ends.get(graph, ([], []))
        names = dict(zip(graph.outputs, outputs, strict=False))
        names.update(zip(graph.inputs, inputs, strict=False))
        for node in graph:
            for role, callee in callees(node).items():
                ends.setdefault(callee, _passed(node, role, names))
    return ends


def _passed(node: Node, role: str, names: Mapping[Value, str]) -> tuple[list[str], list[str]]:
    def name(value: Value) -> str:
        return names.get(value) or (value.producer.source if value.producer else "")

    if node.op != "WHILE":
        arguments = node.operands[node.op == "IF" :]
        return list(map(name, arguments)), [names.get(x, "") for x in node.outputs]
    # Several parts of a loop's state often start as the same zeros, so their updates name them.
    body = callees(node).get("body")
    state = [
        names.get(start) or names.get(final) or name(update) or name(start) or f"state {at}"
        for at, (start, final, update) in enumerate(
            zip(node.operands, node.outputs, body.outputs if body else (), strict=False)
        )
    ]
    return state, [f"next {each}" for each in state] if role == "body" else ["go on"]
