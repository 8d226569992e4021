"""One spelling for each piece of float arithmetic, so that each fusion needs one pattern."""

from __future__ import annotations

import numpy as np

from converter.ir import Array, Node, Value
from converter.ir.dims import broadcast
from converter.optimize.queries import (
    ROUNDED,
    WIDENS,
    float_rule,
    has_type_of,
    is_rounded_soon,
    is_within,
)
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import ACTIVATION, Const, Decline, Number, Op, Rewrite, scalar_of

# Adding a larger number rounds away digits, which a model may do on purpose.
LARGEST_REGROUPED_TERM = 1024.0

_OUT_OF_RANGE = Decline("the new constant would overflow or lose precision")
# Regrouping inspects constants, and larger ones are not scales or shifts.
_MOST_ELEMENTS = 2**16


def _is_small(constant: Value) -> bool:
    return (constant.type.size or 0) <= _MOST_ELEMENTS


def _is_normal(array: Array) -> bool:
    """Whether float32 holds these exact results to full precision."""
    sizes, limits = np.abs(array), np.finfo(np.float32)
    return bool(np.all((sizes == 0) | ((sizes >= limits.tiny) & (sizes <= limits.max))))


@float_rule(Op("SUB", "x", Const("term"), activated=True))
def subtract_by_adding(b: Builder, node: Node, x: Value, term: Value) -> Rewrite:
    if not _is_small(term):
        return None
    return b.ADD(x, b.NEG(term), fused_activation_function=node.options[ACTIVATION])


@float_rule(Op("DIV", "x", Const("divisor")))
def divide_by_multiplying(b: Builder, node: Node, x: Value, divisor: Value) -> Rewrite:
    if not _is_small(divisor):
        return None
    data = divisor.array().astype(np.float64)
    if not (data.all() and _is_normal(1 / data)):
        return _OUT_OF_RANGE
    is_exact = np.all(np.abs(np.frexp(data)[0]) == 0.5)
    if not is_exact and is_rounded_soon(node.out):
        return ROUNDED
    return b.MUL(x, 1 / data)


@float_rule(Op("MUL", "x", "x"))
def square(b: Builder, node: Node, x: Value) -> Rewrite:
    return b.SQUARE(x)


@float_rule(Op("SQUARE", Op("SUB", "x", "y", sole_use=True)))
def square_difference(b: Builder, node: Node, x: Value, y: Value) -> Rewrite:
    return b.SQUARED_DIFFERENCE(x, y)


@float_rule(Op("POW", "x", Const("exponent")))
def expand_power(b: Builder, node: Node, x: Value, exponent: Value) -> Rewrite:
    """POW takes a logarithm and an exponential for each element."""
    power = scalar_of(exponent)
    if power not in (2, 3):
        return None
    if not has_type_of(node.out, x):
        return WIDENS
    return b.SQUARE(x) if power == 2 else b.MUL(b.SQUARE(x), x)


@float_rule(Op("DIV", Number(1), Op("SQRT", "x", sole_use=True)))
def reciprocal_square_root(b: Builder, node: Node, x: Value) -> Rewrite:
    if is_rounded_soon(node.out):
        return ROUNDED
    return b.RSQRT(x) if has_type_of(node.out, x) else WIDENS


@float_rule(
    Op("MUL", Op("MUL", "x", Const("first"), sole_use=True), Const("second")),
    Op("ADD", Op("ADD", "x", Const("first"), sole_use=True), Const("second")),
)
def merge_constants(b: Builder, node: Node, x: Value, first: Value, second: Value) -> Rewrite:
    """(x * a) * b is x * (a * b), and likewise for sums."""
    if not (_is_small(first) and _is_small(second)):
        return None
    if broadcast(first.shape, second.shape) not in (first.shape, second.shape):
        return Decline("the merged constant would be larger than both")
    if is_rounded_soon(node.out):
        return ROUNDED
    if node.op == "MUL":
        fits = _is_normal(first.array().astype(np.float64) * second.array())
    else:
        fits = all(is_within(term, LARGEST_REGROUPED_TERM) for term in (first, second))
    return b.like(node, x, b.like(node, first, second)) if fits else _OUT_OF_RANGE


RULES = [
    subtract_by_adding,
    divide_by_multiplying,
    square,
    square_difference,
    expand_power,
    reciprocal_square_root,
    merge_constants,
]
