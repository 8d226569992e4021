"""Checking the invariants that every stage may rely on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from converter.ir.graph import Graph, Node, Value
from converter.ir.program import Program
from converter.ir.types import Type

Inference: TypeAlias = "Callable[[Node], Sequence[Type]]"


def verify(program: Program, infer: Inference | None = None) -> None:
    """Raise AssertionError for a malformed program, which is a fault in the converter.

    `infer` gives a node's output types from its operands, to be checked against the stated ones.
    """
    faults = list(_program_faults(program))
    for graph in program.graphs:
        faults += [f"{graph}: {fault}" for fault in _graph_faults(graph)]
    if infer and not faults:
        faults += [fault for node in program.nodes for fault in _type_faults(node, infer)]
    if faults:
        raise AssertionError("\n".join(faults))


def _program_faults(program: Program) -> Iterator[str]:
    for key, graph, inputs, outputs in program.signatures:
        if (len(inputs), len(outputs)) != (len(graph.inputs), len(graph.outputs)):
            yield f"the ports of signature {key} do not match its graph"
    called = [x for node in program.nodes if node.op in ("IF", "WHILE") for x in node.subgraphs]
    if len(set(called)) < len(called):
        yield "a subgraph belongs to several nodes"


def _graph_faults(graph: Graph) -> Iterator[str]:
    defined: dict[Value, None] = dict.fromkeys(graph.inputs)
    for node in (*graph.nodes, graph.end):
        for position, value in enumerate(node.inputs):
            if value is None:
                continue
            if value not in defined and not (value.constant or value.is_variable):
                yield f"{node} reads {value}, which is not defined before it"
            if (node, position) not in value.uses:
                yield f"{value} does not list its use by {node}"
        for output in node.outputs:
            if output in defined or output.producer is not node:
                yield f"{output} has another producer than {node}"
            defined[output] = None
    for value in defined:
        for user, position in value.uses:
            if user.graph is not graph or user.inputs[position] is not value:
                yield f"{value} lists a stale use by {user}"


def _type_faults(node: Node, infer: Inference) -> Iterator[str]:
    for output, inferred in zip(node.outputs, infer(node), strict=True):
        if not output.type.admits(inferred):
            yield f"{node} states {output.type}, but its operands give {inferred}"
