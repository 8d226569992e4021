"""Functions that reach us as some library's long formula, known by their values, not their form."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from converter.ir import Node, Value
from converter.ir.types import F32
from converter.ops import Trait, is_op
from converter.optimize.queries import float_rule, has_type_of
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Decline, Number, Op, Pattern, Rewrite, scalar_of

_MOST_NODES = 96
# A few steps of float32, in a formula of dozens of ops. Nearer to 0, denormals take over.
_TOLERANCE, _NEGLIGIBLE = 1e-5, 1e-30


@functools.cache
def _probes() -> list[float]:
    return [0, *np.geomspace(1e-8, 1e8, 33), *np.linspace(0.07, 9, 40)]


def _formula(result: Node, x: Value) -> list[Node] | None:
    """The elementwise nodes, in order, that compute the result from `x` and single numbers."""
    nodes: dict[Node, None] = {}

    def visit(value: Value, depth: int) -> bool:
        node = value.producer
        if value is x or node in nodes or scalar_of(value) is not None:
            return True
        if not (node and is_op(node, Trait.ELEMENTWISE) and depth + len(nodes) < _MOST_NODES):
            return False
        is_closed = all(visit(operand, depth + 1) for operand in node.operands)
        nodes[node] = None
        return is_closed

    return list(nodes) if has_type_of(result.out, x) and visit(result.out, 0) else None


def _if_equal(b: Builder, result: Node, x: Value, function: Callable[[Value], Value]) -> Rewrite:
    """The function of `x`, if the formula agrees with it, also at each number that it names."""
    nodes = _formula(result, x)
    if nodes is None:
        return None
    named = {abs(scalar_of(operand) or 0) for node in nodes for operand in node.operands}
    sizes = np.array([*_probes(), *sorted(named)], F32)
    values = {x: b.const(np.concatenate([sizes, -sizes]))}
    for node in nodes:
        operands = [values.get(each) or b.reshape(each, []) for each in node.operands]
        values[node.out] = b.like(node, *operands)
    found, wanted = values[result.out], function(values[x])
    if not (found.constant and np.allclose(found.array(), wanted.array(), _TOLERANCE, _NEGLIGIBLE)):
        return Decline("the formula is another function")
    return function(x)


@float_rule(Op("SELECT_V2", Op("LESS", Op("ABS", "x"), Number(1))))
def recognize_erfc(b: Builder, node: Node, x: Value) -> Rewrite:
    """XLA's three polynomials, which JAX inlines into every exact GELU."""
    return _if_equal(b, node, x, b.ERFC)


def _clamped(operand: Pattern) -> Op:
    return Op("MINIMUM", Op("MAXIMUM", operand, None), None)


@float_rule(_clamped(Op("DIV", Op("MUL", _clamped("x"), None))))
def recognize_erf(b: Builder, node: Node, x: Value) -> Rewrite:
    """The rational function between two clamps that JAX wrote before it had an op."""
    return _if_equal(b, node, x, b.ERF)


@float_rule(Op("SELECT_V2", Op("GREATER", "x", Number(0)), "x"))
def recognize_elu(b: Builder, node: Node, x: Value) -> Rewrite:
    return _if_equal(b, node, x, b.ELU)


RULES = [recognize_erfc, recognize_erf, recognize_elu]
