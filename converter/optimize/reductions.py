"""Means, variances and softmax, where a model spells them in small ops, as StableHLO must."""

from __future__ import annotations

import math

from converter.ir import Node, Shape, Value
from converter.ir.dims import product
from converter.ops import Trait, is_op
from converter.optimize.queries import (
    ROUNDED,
    WIDENS,
    float_rule,
    has_type_of,
    is_rounded_soon,
    nearby,
)
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Const, Decline, Op, Pattern, Rewrite, rule, scalar_of

# A count's reciprocal is rounded to float32.
_ROUNDING = 2**-23


def _reduced(x: Value, axes: Value) -> list[int]:
    return sorted({axis % x.rank for axis in axes.ints()}) if x.rank else []


def _is_restored(value: Value, dims: Shape) -> bool:
    """Whether it is soon reshaped to these dimensions, after elementwise ops at most."""

    def readers(node: Node) -> list[Node]:
        return node.out.users if is_op(node, Trait.ELEMENTWISE) else []

    reshapes = (node for node in nearby(value.users, readers) if is_op(node, Trait.RESHAPES))
    return any(node.out.type.dims == dims for node in reshapes)


@float_rule(Op(Trait.REDUCTION, "x", Const("axes"), keep_dims=False))
def keep_reduced_axes(b: Builder, node: Node, x: Value, axes: Value) -> Rewrite:
    """The squeeze then sinks until it meets the reshape that undoes it."""
    gone = _reduced(x, axes)
    kept = tuple(1 if axis in gone else dim for axis, dim in enumerate(x.shape))
    if not (gone and _is_restored(node.out, kept)):
        return None
    return b.squeeze(b.like(node, x, axes, keep_dims=True), *gone)


_SQUEEZED = Op("SQUEEZE", "x", bind="squeeze")


@rule(Op(Trait.ELEMENTWISE, _SQUEEZED), Op(Trait.ELEMENTWISE, None, _SQUEEZED))
def sink_squeeze(b: Builder, node: Node, x: Value, squeeze: Node) -> Rewrite:
    if x.type.dims is None or not _is_restored(node.out, x.shape):
        return None
    inputs = []
    for operand in node.operands:
        source = operand.producer
        if source and (source.op, source.options) == (squeeze.op, squeeze.options):
            operand = source.operands[0]
        if operand.type.dims not in ((), x.shape) or (operand.rank and operand in node.operands):
            return Decline("another operand lacks the axes")
        inputs.append(operand)
    return b.like(squeeze, b.like(node, *inputs, out=node.out.type.with_shape(x.shape)))


_TOTAL = Op("SUM", "x", Const("axes"), bind="total", sole_use=True)


@float_rule(Op(("DIV", "MUL"), _TOTAL, Const("number")), Op("DIV", _TOTAL, Op("CAST", "number")))
def recognize_mean(
    b: Builder, node: Node, x: Value, axes: Value, total: Node, number: Value
) -> Rewrite:
    count = product(x.shape[axis] for axis in _reduced(x, axes))
    if number.contents is not None:
        is_count = number.contents.tolist() == count
    elif isinstance(count, int) and count and (stated := scalar_of(number)):
        wanted = count if node.op == "DIV" else 1 / count
        is_count = math.isclose(stated, wanted, rel_tol=_ROUNDING)
    else:
        return None
    if not is_count:
        return None
    if not has_type_of(node.out, total.out):
        return WIDENS
    return ROUNDED if is_rounded_soon(node.out) else b.MEAN(x, axes, **total.options)


def _kept(op: str, operand: Pattern, bind: str | None = None) -> Op:
    return Op(op, operand, Const("axes"), keep_dims=True, bind=bind)


@float_rule(
    Op("SUB", _kept("MEAN", Op("SQUARE", "x")), Op("SQUARE", _kept("MEAN", "x", bind="mean")))
)
def centre_variance(b: Builder, node: Node, x: Value, axes: Value, mean: Node) -> Rewrite:
    """E[x²] - E[x]² cancels most of its digits, and all of them once it is quantized."""
    return b.MEAN(b.SQUARED_DIFFERENCE(x, mean.out), axes, keep_dims=True)


@float_rule(Op("RELU", Op("MEAN", Op(("SQUARE", "SQUARED_DIFFERENCE")), bind="variance")))
def drop_clamp_of_variance(b: Builder, node: Node, variance: Node) -> Rewrite:
    return variance.out


@float_rule(Op("SUB", "x", Op("RESHAPE", Op("REDUCE_MAX", "rows", Const("axes")), bind="peaks")))
def reduce_the_same_view(
    b: Builder, node: Node, x: Value, rows: Value, axes: Value, peaks: Node
) -> Rewrite:
    """Under `vmap`, a softmax finds its maximum in one shape and subtracts it in another."""
    if _unreshaped(x) is not _unreshaped(rows) or _reduced(rows, axes) != [rows.rank - 1]:
        return None
    if x.shape[-1:] != rows.shape[-1:] or peaks.out.type.dims != (*x.shape[:-1], 1):
        return Decline("the rows are others")
    return b.SUB(x, b.REDUCE_MAX(x, [x.rank - 1], keep_dims=True))


def _unreshaped(x: Value) -> Value:
    while x.producer and is_op(x.producer, Trait.RESHAPES):
        x = x.producer.operands[0]
    return x


_SHIFTED = Op("SUB", "x", _kept("REDUCE_MAX", "x"))
_POWERS = Op("EXP", _SHIFTED, bind="powers")


@float_rule(
    Op("DIV", _POWERS, _kept("SUM", _POWERS)),
    Op("SUB", _SHIFTED, Op("LOG", _kept("SUM", _POWERS), sole_use=True)),
)
def recognize_softmax(b: Builder, node: Node, x: Value, axes: Value, powers: Node) -> Rewrite:
    if _reduced(x, axes) != [x.rank - 1]:
        return Decline("the kernel normalizes only the last axis")
    if len(powers.out.uses) > (2 if node.op == "DIV" else 1):
        return Decline("another user needs the exponentials")
    return b.SOFTMAX(x, beta=1.0) if node.op == "DIV" else b.LOG_SOFTMAX(x)


EARLY_RULES = [keep_reduced_axes, sink_squeeze]
RULES = [
    keep_reduced_axes,
    reduce_the_same_view,
    recognize_mean,
    centre_variance,
    drop_clamp_of_variance,
    recognize_softmax,
]
