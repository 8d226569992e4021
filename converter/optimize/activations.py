"""Recognizing clamps, slopes, sigmoids and L2 normalization, and fusing clamps into producers."""

from __future__ import annotations

import math

from converter.ir import Node, Value
from converter.optimize.queries import WIDENS, float_rule, has_type_of
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import (
    ACTIVATION,
    Const,
    Decline,
    Either,
    Number,
    Op,
    Rewrite,
    is_activated,
    scalar_of,
)

_RANGES = {
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
}
_CLAMP_BY_RANGE = {limits: op for op, limits in _RANGES.items()}
_CLAMPS = (*_RANGES, "MAXIMUM", "MINIMUM")
# Others, such as CONCATENATION, have the option too, but their kernels ignore or refuse it.
_TAKE_ACTIVATION = (
    *("FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D", "TRANSPOSE_CONV"),
    *("ADD", "SUB", "MUL", "DIV", "AVERAGE_POOL_2D", "MAX_POOL_2D"),
)
# What the L2_NORMALIZATION kernel uses, which is also TensorFlow's default.
L2_EPSILON = 1e-12


def activated(b: Builder, x: Value, like: Node) -> Value:
    """With the activation that is fused into another node."""
    return b.emit(like.options[ACTIVATION], x) if is_activated(like) else x


def _range_of(node: Node, x: Value) -> tuple[float, float] | None:
    """The interval to which the node clamps its operand `x`."""
    if node.op in _RANGES:
        return _RANGES[node.op]
    limit = scalar_of(node.operands[node.inputs[0] is x])
    if limit is None or math.isnan(limit) or not has_type_of(node.out, x):
        return None
    return (limit, math.inf) if node.op == "MAXIMUM" else (-math.inf, limit)


@float_rule(Op(_CLAMPS, Op(_CLAMPS, "x", bind="inner")), Op("MAXIMUM", "x"))
def recognize_clamp(b: Builder, node: Node, x: Value, inner: Node | None = None) -> Rewrite:
    outer = _range_of(node, inner.out if inner else x)
    first = _range_of(inner, x) if inner else outer
    if not (outer and first):
        return None
    op = _CLAMP_BY_RANGE.get((max(first[0], outer[0]), min(first[1], outer[1])))
    return b.emit(op, x) if op else None


@float_rule(Op("MAXIMUM", "x", Op("MUL", "x", Const("slope"), sole_use=True)))
def recognize_leaky_relu(b: Builder, node: Node, x: Value, slope: Value) -> Rewrite:
    alpha = scalar_of(slope)
    if alpha is None or not 0 < alpha < 1:
        return Decline("the slope is not one number between 0 and 1")
    return b.LEAKY_RELU(x, alpha=alpha) if has_type_of(node.out, x) else WIDENS


_NEGATIVE_PART = Either(
    Op("RELU", Op("NEG", "x"), bind="mirrored"), Op("MINIMUM", "x", Number(0), sole_use=True)
)


@float_rule(
    Op(("ADD", "SUB"), Op("RELU", "x"), Op("MUL", _NEGATIVE_PART, Const("slope"), sole_use=True))
)
def recognize_prelu(
    b: Builder, node: Node, x: Value, slope: Value, mirrored: Node | None = None
) -> Rewrite:
    is_negated = (node.op == "SUB") != (mirrored is not None)
    return _sloped(b, node, x, b.NEG(slope) if is_negated else slope)


_ABOVE_ZERO = Op(("GREATER", "GREATER_EQUAL"), "x", Number(0))


@float_rule(Op("SELECT_V2", _ABOVE_ZERO, "x", Op("MUL", "x", Const("slope"), sole_use=True)))
def recognize_selected_slope(b: Builder, node: Node, x: Value, slope: Value) -> Rewrite:
    return _sloped(b, node, x, slope)


def _sloped(b: Builder, node: Node, x: Value, slope: Value) -> Rewrite:
    if not 2 <= x.rank <= 4:
        return None
    trailing = zip(reversed(slope.shape), reversed(x.shape), strict=False)
    if not has_type_of(node.out, x) or any(mine not in (1, its) for mine, its in trailing):
        return WIDENS
    alpha = scalar_of(slope)
    return b.PRELU(x, slope) if alpha is None else b.LEAKY_RELU(x, alpha=alpha)


_DECAY = Op("EXP", Op("NEG", "x"), sole_use=True)


@float_rule(Op("DIV", Number(1), Op("ADD", _DECAY, Number(1), sole_use=True)))
def recognize_sigmoid(b: Builder, node: Node, x: Value) -> Rewrite:
    return b.LOGISTIC(x) if has_type_of(node.out, x) else WIDENS


_SQUARED_NORM = Op("SUM", Op("SQUARE", "x"), Const("axes"), keep_dims=True, sole_use=True)
_BOUNDED = Op("MAXIMUM", _SQUARED_NORM, Const("epsilon"), sole_use=True)


@float_rule(
    Op("MUL", "x", Op("RSQRT", _BOUNDED, sole_use=True)),
    Op("DIV", "x", Op("SQRT", _BOUNDED, sole_use=True)),
)
def recognize_l2_normalization(
    b: Builder, node: Node, x: Value, axes: Value, epsilon: Value
) -> Rewrite:
    if not 1 <= x.rank <= 4:
        return None
    if [axis % x.rank for axis in axes.ints()] != [x.rank - 1]:
        return Decline("the kernel normalizes only the last axis")
    if not math.isclose(scalar_of(epsilon) or 0, L2_EPSILON, rel_tol=1e-6):
        return Decline("the kernel has another epsilon")
    return b.L2_NORMALIZATION(x) if has_type_of(node.out, x) else WIDENS


@float_rule(Op(("RELU", "RELU6", "RELU_N1_TO_1"), Op(_TAKE_ACTIVATION, bind="source")))
def fuse_activation(b: Builder, node: Node, source: Node) -> Rewrite:
    if len(source.out.uses) > 1:
        return Decline("another user needs the result without the activation")
    b.source = source.source
    return b.like(source, *source.inputs, out=source.out.type, fused_activation_function=node.op)


RULES = [
    recognize_clamp,
    recognize_leaky_relu,
    recognize_prelu,
    recognize_selected_slope,
    recognize_sigmoid,
    recognize_l2_normalization,
]
