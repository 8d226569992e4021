"""Refusing ops that no runtime would load, since rules take for granted what a builder ensures."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence

from converter.ir import Graph, Node, Value
from converter.ir.types import BOOL, DType
from converter.ops import SPECS, has_effect
from converter.tflite.decoder import damaged
from converter.tflite.reader import ModelFile
from converter.tflite.versions import version_of


def refuse_unsound(file: ModelFile) -> None:
    for node in (node for graph in file.graphs for node in graph):
        if fault := None if node.unsupported else _fault(node):
            raise damaged(fault).locate(node=node.source, op=node.op)


def _fault(node: Node) -> str | None:
    if node.op == "DENSIFY" and not (node.operands and node.outputs):
        return "the op lacks an operand or a result"
    if node.op not in SPECS:
        return None
    needed = _needed_inputs(node.op)
    if not all(at < len(node.inputs) and node.inputs[at] for at in needed):
        return "the op lacks an operand"
    if node.op in ("IF", "WHILE", "CALL_ONCE"):
        return None if _fits_subgraphs(node) else "the op does not fit its subgraphs"
    if not (node.outputs or has_effect(node)):
        return "the op lacks a result"
    try:
        version_of(node)
    except (ValueError, LookupError, AttributeError, TypeError):
        return "the op's operands are invalid"
    return None


@functools.cache
def _needed_inputs(op: str) -> list[int]:
    """The positions for which the spec has neither a default nor a use for None."""
    parameters = inspect.signature(SPECS[op].infer).parameters.values()
    positional = (x for x in parameters if x.kind is x.POSITIONAL_OR_KEYWORD)
    return [
        at
        for at, each in enumerate(positional)
        if each.default is each.empty and "None" not in str(each.annotation)
    ]


def _dtypes(values: Sequence[Value]) -> list[DType]:
    return [x.dtype for x in values]


def _fits_subgraphs(node: Node) -> bool:
    """Shapes may change in a loop or differ between branches, so only types are compared."""

    def has(graph: Graph, inputs: list[DType], outputs: list[DType]) -> bool:
        return (_dtypes(graph.inputs), _dtypes(graph.outputs)) == (inputs, outputs)

    given, results = _dtypes(node.operands), _dtypes(node.outputs)
    match node.op, node.subgraphs:
        case "IF", [*branches] if len(branches) == 2:
            return given[:1] == [BOOL] and all(has(x, given[1:], results) for x in branches)
        case "WHILE", [test, step]:
            return given == results and has(test, given, [BOOL]) and has(step, given, given)
        case "CALL_ONCE", [graph]:
            return not (given or results or graph.inputs)
    return False
