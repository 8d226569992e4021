"""What a program remembers from one call to the next."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from converter.ir import Graph, Node, Program
from converter.ir.walk import reachable


@dataclass(frozen=True)
class StateSummary:
    name: str
    type: str
    # Those that read or write it.
    signatures: list[str]


def state_of(program: Program) -> list[StateSummary]:
    types: dict[str, str] = {}
    users: dict[str, dict[str, None]] = defaultdict(dict)
    for signature in program.keyed_signatures:
        for graph in reachable([signature.graph], _called_each_time):
            for name, type in (each for node in graph for each in _state_in(node)):
                types[name] = types.get(name) or type
                users[name][signature.key] = None
    return [StateSummary(name, type, list(users[name])) for name, type in types.items()]


def _called_each_time(graph: Graph) -> list[Graph]:
    return [callee for node in graph if node.op != "CALL_ONCE" for callee in node.subgraphs]


def _state_in(node: Node) -> Iterator[tuple[str, str]]:
    """Variables, and the tensors that a fused recurrent op updates in place."""
    if node.op == "VAR_HANDLE" and node.outputs:
        contents = (
            value
            for user in node.out.users
            if user.op in ("READ_VARIABLE", "ASSIGN_VARIABLE")
            for value in (*user.outputs, *user.operands[1:])
        )
        yield node.options.get("shared_name") or "", next((str(x.type) for x in contents), "")
    for position, value in enumerate(node.inputs):
        if value and value.is_variable:
            yield f"{node.source}, operand {position}", str(value.type)
