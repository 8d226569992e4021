"""Arithmetic ops in terms of more basic ones, for runtimes that lack them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from converter.compose import special
from converter.ir import Node, Value
from converter.ir.types import F32, I32
from converter.ops.activations import TANH_GELU
from converter.ops.normalization import LEAST_NORM
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Rewrite, scalar_of
from converter.targets.repairs import integers
from converter.targets.repairs.views import shaped_like

# GELU(x) = x * sigmoid(x * polynomial(x * x)), lowest power first. This is a minimax fit
# within the limit, where it is off by 1.2e-6 at most.
_GELU = (1.59572513, 0.0727791579, -1.47709439e-4, -8.63061836e-5, 4.73938515e-6, -8.31991973e-8)
_GELU_LIMIT = 5.5
_MOST_MULTIPLICATIONS = 64

Spelling = Callable[[Builder, Node], Rewrite]


def of_operands(formula: Callable[..., Rewrite]) -> Spelling:
    return lambda b, node: formula(b, *node.operands)


def _clip(low: float, high: float | None = None) -> Spelling:
    def clip(b: Builder, x: Value) -> Value:
        x = x if x.dtype.kind == "u" else b.MAXIMUM(x, low)
        return x if high is None else b.MINIMUM(x, high)

    return of_operands(clip)


def _gelu(b: Builder, node: Node) -> Value:
    coefficients = TANH_GELU if node.options["approximate"] else _GELU
    x = b.MAXIMUM(node.operands[0], -_GELU_LIMIT)
    bounded = b.MINIMUM(x, _GELU_LIMIT)
    polynomial = b.polynomial(b.MUL(bounded, bounded), coefficients)
    return b.MUL(x, b.LOGISTIC(b.MUL(bounded, polynomial)))


def _power(b: Builder, node: Node) -> Rewrite:
    x, y = node.operands
    if x.dtype != F32:
        return integers.power(b, node)
    exponent = scalar_of(y) if x.type.dims == node.out.type.dims else None
    if exponent in (0.5, -0.5):
        return b.SQRT(x) if exponent == 0.5 else b.RSQRT(x)
    if exponent and exponent.is_integer() and abs(exponent) <= _MOST_MULTIPLICATIONS:
        product = x
        for bit in f"{int(abs(exponent)):b}"[1:]:
            product = b.MUL(product, product)
            product = b.MUL(product, x) if bit == "1" else product
        return product if exponent > 0 else b.DIV(1, product)
    size = b.where(b.EQUAL(y, 0), 1, b.EXP(b.MUL(y, b.LOG(b.ABS(x)))))
    parity = b.FLOOR_MOD(y, 2)
    unless_even = b.where(b.EQUAL(parity, 1), b.const(-1.0), np.nan)
    sign = b.where(b.EQUAL(parity, 0), b.const(1.0), unless_even)
    return b.where(b.LESS(x, 0), b.MUL(size, sign), size)


def _sign(b: Builder, x: Value) -> Value:
    return b.where(b.GREATER(x, 0), 1, x if x.dtype.kind == "u" else b.where(b.LESS(x, 0), -1, x))


def _round(b: Builder, x: Value) -> Value:
    """A tie goes to the even neighbour."""
    below = b.FLOOR(x)
    rest, is_odd = b.SUB(x, below), b.SUB(below, b.MUL(b.FLOOR(b.MUL(below, 0.5)), 2))
    up = b.where(b.EQUAL(rest, 0.5), is_odd, b.where(b.GREATER(rest, 0.5), b.const(1.0), 0.0))
    return b.ADD(below, up)


def _negate(b: Builder, x: Value) -> Value:
    return b.MUL(x, -1) if x.dtype.kind == "f" else b.SUB(0, x)


def _squared_difference(b: Builder, x: Value, y: Value) -> Rewrite:
    return None if x.dtype.kind == "c" else b.SQUARE(b.SUB(x, y))


def _leaky(b: Builder, x: Value, slope: Value | float) -> Value:
    return b.ADD(b.RELU(x), b.MUL(b.MINIMUM(x, 0), slope))


def fake_quant(b: Builder, node: Node) -> Value:
    """Round to the grid that LiteRT would, on which zero is a point."""
    low, high, last = node.options["min"], node.options["max"], 2 ** node.options["num_bits"] - 1
    step = (high - low) / last
    low = -step * min(max(math.floor(0.5 - low / step), 0), last)
    x = b.MINIMUM(b.MAXIMUM(node.operands[0], low), low + last * step)
    return b.ADD(b.MUL(b.FLOOR(b.ADD(b.MUL(b.SUB(x, low), 1 / step), 0.5)), step), low)


def _log_softmax(b: Builder, x: Value) -> Value:
    shifted = b.SUB(x, b.REDUCE_MAX(x, [x.rank - 1], keep_dims=True))
    return b.SUB(shifted, b.LOG(b.SUM(b.EXP(shifted), [x.rank - 1], keep_dims=True)))


def _l2_normalize(b: Builder, x: Value) -> Value:
    norm = b.SQRT(b.SUM(b.SQUARE(x), [x.rank - 1], keep_dims=True))
    return b.DIV(x, b.MAXIMUM(norm, LEAST_NORM))


def _reduce_any(b: Builder, node: Node) -> Value:
    x, axes = node.operands
    return b.LOGICAL_NOT(b.REDUCE_ALL(b.LOGICAL_NOT(x), axes, **node.options))


def _reduce_all(b: Builder, node: Node) -> Value:
    x, axes = node.operands
    return b.EQUAL(b.SUM(b.cast(b.LOGICAL_NOT(x), F32), axes, **node.options), 0)


def _integer_matmul(b: Builder, node: Node) -> Rewrite:
    x, y = node.operands
    if x.dtype.kind not in "iu":
        return None
    x, y = b.cast(x, node.out.dtype), b.cast(y, node.out.dtype)
    rows = b.move_axis(x, -1, -2) if node.options["adj_x"] else x
    columns = y if node.options["adj_y"] else b.move_axis(y, -1, -2)
    return b.SUM(b.MUL(b.expand(rows, -2), b.expand(columns, -3)), [-1])


def _integer_dense(b: Builder, node: Node) -> Rewrite:
    x, weights, *bias = node.operands
    if x.dtype.kind == "f":
        return None
    product = b.BATCH_MATMUL(b.reshape(x, [-1, b.dim(weights, 1)]), weights, adj_y=True)
    return shaped_like(b, functools.reduce(b.ADD, bias, product), node.out)


def convolve_each_group(b: Builder, node: Node) -> Rewrite:
    x, weights, bias = node.operands
    groups = x.shape[3] // weights.shape[3]
    if not isinstance(groups, int) or groups == 1:
        return None
    parts = (
        b.emit_all("SPLIT", axis, whole, num_splits=groups)
        for whole, axis in ((x, 3), (weights, 0), (bias, 0))
    )
    return b.concat([b.like(node, *group) for group in zip(*parts, strict=True)], 3)


def _one_hot(b: Builder, node: Node) -> Value:
    indices, depth, on, off = node.operands
    axis = node.options["axis"] % node.out.rank
    classes = b.reshape(b.iota(depth), [-1, *[1] * (indices.rank - axis)])
    return b.where(b.EQUAL(b.expand(indices, axis), b.cast(classes, indices.dtype)), on, off)


def _bucketize(b: Builder, node: Node) -> Value:
    x = b.expand(b.cast(node.operands[0], F32), -1)
    passed = b.GREATER_EQUAL(x, list(node.options["boundaries"]))
    return b.cast(b.SUM(b.cast(passed, F32), [-1]), I32)


FORMULAS: dict[str, Spelling] = {
    "ABS": of_operands(lambda b, x: x if x.dtype.kind == "u" else b.MAXIMUM(x, b.NEG(x))),
    "ADD_N": lambda b, node: functools.reduce(b.ADD, node.operands),
    "ARG_MAX": integers.position_of_extreme,
    "ARG_MIN": integers.position_of_extreme,
    "BATCH_MATMUL": _integer_matmul,
    "BITWISE_XOR": integers.xor,
    "BUCKETIZE": _bucketize,
    "CEIL": of_operands(lambda b, x: b.NEG(b.FLOOR(b.NEG(x)))),
    "DIV": integers.truncating_div,
    "ERF": of_operands(special.erf),
    "ERFC": of_operands(special.erfc),
    "FLOOR_DIV": integers.floor_div,
    "FLOOR_MOD": of_operands(integers.floor_mod),
    "FULLY_CONNECTED": _integer_dense,
    "GELU": _gelu,
    "HARD_SWISH": of_operands(lambda b, x: b.MUL(b.MUL(x, 1 / 6), b.RELU6(b.ADD(x, 3)))),
    "L2_NORMALIZATION": of_operands(_l2_normalize),
    "LEAKY_RELU": lambda b, node: _leaky(b, node.operands[0], node.options["alpha"]),
    "LOG_SOFTMAX": of_operands(_log_softmax),
    "NEG": of_operands(_negate),
    "ONE_HOT": _one_hot,
    "POW": _power,
    "PRELU": of_operands(_leaky),
    "REDUCE_ALL": _reduce_all,
    "REDUCE_ANY": _reduce_any,
    "RELU": _clip(0),
    "RELU6": _clip(0, 6),
    "RELU_0_TO_1": _clip(0, 1),
    "RELU_N1_TO_1": _clip(-1, 1),
    "RIGHT_SHIFT": integers.right_shift,
    "ROUND": of_operands(lambda b, x: _round(b, x) if x.dtype == F32 else x),
    "SIGN": of_operands(_sign),
    "SQUARE": of_operands(lambda b, x: b.MUL(x, x)),
    "SQUARED_DIFFERENCE": of_operands(_squared_difference),
    "UNSORTED_SEGMENT_MAX": integers.segment_extreme,
    "UNSORTED_SEGMENT_MIN": integers.segment_extreme,
    "UNSORTED_SEGMENT_PROD": of_operands(integers.segment_product),
    "UNSORTED_SEGMENT_SUM": of_operands(integers.segment_sum),
}
