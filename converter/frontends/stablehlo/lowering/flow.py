"""Calls and branches. Only the branch that is taken is lowered where that is known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from converter.compose import elementary
from converter.frontends.stablehlo.format.module import Op, Region
from converter.frontends.stablehlo.lowering.edges import (
    Bundle,
    Edge,
    compact,
    leaves,
    rebuilt,
    whole,
)
from converter.frontends.stablehlo.lowering.registry import Takes, lowers
from converter.frontends.stablehlo.lowering.scope import Scope
from converter.frontends.stablehlo.lowering.sorting import top_k
from converter.ir import Graph, Value
from converter.rewrite.control import close_condition

_real = elementary.real_function
# Composites of one real operand that have a shorter formula than their decomposition.
_COMPOSITES: dict[str, Callable[..., Value]] = {
    "chlo.acos": _real(elementary.acos),
    "chlo.acosh": _real(elementary.acosh),
    "chlo.asin": _real(elementary.asin),
    "chlo.asinh": _real(elementary.asinh),
    "chlo.atanh": _real(elementary.atanh),
    "chlo.cosh": _real(elementary.cosh),
    "chlo.erf": lambda b, x: b.ERF(x),
    "chlo.sinh": _real(elementary.sinh),
}


@lowers("call", takes=Takes.EDGES)
def call(b: Scope, *arguments: Edge, callee: str) -> list[Edge]:
    return b.call(callee, arguments)


@lowers("composite", takes=Takes.EDGES)
def composite(
    b: Scope, *operands: Edge, name: str, composite_attributes: dict[str, Any], decomposition: str
) -> Sequence[Edge]:
    if name == "chlo.top_k":
        return top_k(b, whole(b, operands[0]), composite_attributes["k"])
    if name in _COMPOSITES and compact(operands[0]).dtype.kind == "f":
        return [_COMPOSITES[name](b, whole(b, operands[0]))]
    return b.call(decomposition, operands)


@lowers("map")
def map_(b: Scope, *tensors: Value, op: Op) -> list[Value]:
    return b.map(op.regions[0], *tensors)


@lowers("tuple", takes=Takes.EDGES)
def tuple_(b: Scope, *items: Edge) -> Bundle:
    return Bundle(items)


@lowers("get_tuple_element", takes=Takes.EDGES)
def tuple_element(b: Scope, bundle: Bundle, *, index: int) -> Edge:
    return bundle.items[index]


@lowers("create_token", "after_all", takes=Takes.EDGES)
def token(b: Scope, *_: Edge) -> Bundle:
    return Bundle()


@lowers("if")
def if_(b: Scope, predicate: Value, *, op: Op) -> list[Edge]:
    return _among(b, b.where(predicate, b.const(0), 1), op.regions, 0)


@lowers("case")
def case(b: Scope, number: Value, *, op: Op) -> list[Edge]:
    """A number that is out of range takes the last branch."""
    return _among(b, b.where(b.LESS(number, 0), len(op.regions) - 1, number), op.regions, 0)


def _among(b: Scope, number: Value, branches: list[Region], first: int) -> list[Edge]:
    if len(branches) <= 1:
        return b.evaluate(branches[0], [])
    half = len(branches) // 2
    sides = [(branches[:half], first), (branches[half:], first + half)]
    is_early = b.LESS(number, first + half)
    if is_early.constant:
        return _among(b, number, *sides[not is_early.array().item()])
    graphs = Graph("then"), Graph("else")
    for graph, side in zip(graphs, sides, strict=True):
        inner = b.inside(graph)
        results = _among(inner, number, *side)
        graph.outputs = leaves(inner, results)
    return rebuilt(results, close_condition(b, is_early, *graphs) if graphs[0].outputs else [])
