"""Exact integer arithmetic from the ops that LiteRT has for int64."""

from __future__ import annotations

import functools

import numpy as np

from converter.compose.bitwise import unsigned_mod
from converter.compose.layout import align_leading, pad_axis
from converter.compose.loops import repeat
from converter.compose.sizes import as_size, fits_int32
from converter.ir import Node, Value
from converter.ir.types import F32, I32, I64, U64
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Rewrite

# Keeps a float32 estimate of a quotient below the true one, so that nothing overflows.
_JUST_UNDER_ONE = 1 - 2.0**-21
# Each estimate settles 20 bits of the quotient.
_ESTIMATES = 3


def floor_div(b: Builder, node: Node) -> Rewrite:
    if node.out.dtype == U64:
        return _unsigned_div(b, *node.operands)
    return _floor_div(b, *node.operands) if node.out.dtype == I64 else None


def floor_mod(b: Builder, x: Value, y: Value) -> Rewrite:
    if x.dtype != U64:
        return None
    return b.bitcast(unsigned_mod(b, b.bitcast(x, I64), b.bitcast(y, I64)), U64)


def _unsigned_div(b: Builder, x: Value, y: Value) -> Value:
    """Half of x fits int64. Twice its quotient is short by one at most."""
    half, divisor = b.bitcast(b.RIGHT_SHIFT(x, 1), I64), b.bitcast(y, I64)
    most = b.bitcast(b.where(b.LESS(divisor, 0), 0, b.MUL(_floor_div(b, half, divisor), 2)), U64)
    return b.ADD(most, b.cast(b.GREATER_EQUAL(b.SUB(x, b.MUL(most, y)), y), U64))


def truncating_div(b: Builder, node: Node) -> Rewrite:
    x, y = node.operands
    if x.dtype != I64:
        return floor_div(b, node)
    floor = _floor_div(b, x, y)
    is_rounded_away = b.LOGICAL_AND(b.LESS(floor, 0), b.NOT_EQUAL(b.MUL(floor, y), x))
    return b.ADD(floor, b.cast(is_rounded_away, I64))


def _floor_div(b: Builder, x: Value, y: Value) -> Value:
    """Long division, whose digits are estimated in float32."""
    if fits_int32(x) and fits_int32(y):
        return b.cast(b.FLOOR_DIV(b.cast(x, I32), b.cast(y, I32)), I64)
    divisor = b.cast(y, F32)
    inverse = b.DIV(_JUST_UNDER_ONE, divisor)
    digits, rest = [], x
    for _ in range(_ESTIMATES):
        digits.append(b.cast(b.MUL(b.cast(rest, F32), inverse), I64))
        rest = b.SUB(rest, b.MUL(digits[-1], y))
    multiple = b.SUB(b.cast(rest, F32), b.cast(b.FLOOR_MOD(rest, y), F32))
    return functools.reduce(b.ADD, digits, b.cast(b.ROUND(b.DIV(multiple, divisor)), I64))


def power(b: Builder, node: Node) -> Rewrite:
    """Square and multiply, which wraps around."""
    base, exponent = node.operands
    if base.dtype.kind not in "iu":
        return None
    is_known = exponent.constant and exponent.constant.size
    largest = int(exponent.array().max() if is_known else np.iinfo(base.dtype).max)
    result, rest = b.const(1, base.dtype), exponent
    for bit in reversed(range(max(largest.bit_length(), 1))):
        is_set = b.GREATER_EQUAL(rest, 1 << bit)
        result = b.MUL(result, result)
        result = b.where(is_set, b.MUL(result, base), result)
        rest = b.FLOOR_MOD(rest, 1 << bit)
    return result


def position_of_extreme(b: Builder, node: Node) -> Rewrite:
    """ARG_MAX or ARG_MIN: the first element that equals the largest or the smallest."""
    x, axis = node.operands
    if x.dtype.kind not in "iu":
        return None
    extreme = b.emit(node.op.replace("ARG", "REDUCE"), x, b.reshape(axis, [1]), keep_dims=True)
    return b.ARG_MAX(b.cast(b.EQUAL(x, extreme), F32), axis, **node.options)


def xor(b: Builder, node: Node) -> Rewrite:
    if node.out.dtype != I64:
        return None
    return b.bitcast(b.BITWISE_XOR(*(b.bitcast(x, I32) for x in node.operands)), I64)


def right_shift(b: Builder, node: Node) -> Rewrite:
    """A division by a power of two. 2**63 overflows, so the last bit comes from the sign."""
    x, count = node.operands
    if x.dtype.itemsize != 8:
        return None
    bits, count = b.cast(x, I64), b.MAXIMUM(b.cast(count, I64), 0)
    powers = b.const(2 ** np.arange(63, dtype=I64))
    is_negative = b.cast(b.LESS(bits, 0), I64)
    shifted = _floor_div(b, bits, b.GATHER(powers, b.MINIMUM(count, 62)))
    shifted = b.where(b.LESS(count, 63), shifted, b.SUB(0, is_negative))
    if x.dtype == I64:
        return shifted
    # What the copies of the sign bit added: 2**(64 - count), with wrap-around.
    excess = b.const(np.array([2 ** (64 - n) % 2**64 for n in range(64)], np.uint64).view(I64))
    added = b.MUL(is_negative, b.GATHER(excess, b.MINIMUM(count, 63)))
    return b.bitcast(b.ADD(shifted, added), x.dtype)


def segment_sum(b: Builder, x: Value, ids: Value, count: Value) -> Rewrite:
    """SCATTER_ND adds int64. Rows with a negative id go to a first row, which is cut off."""
    if x.dtype != I64 or ids.rank != 1:
        return None
    rows, sizes = b.expand(b.ADD(b.MAXIMUM(ids, -1), 1), 1), b.dims(x)[1:]
    sums = b.SCATTER_ND(rows, x, b.vector([b.ADD(as_size(b, count), 1), *sizes]))
    return b.reshape(b.GATHER(sums, b.ADD(b.iota(count), 1)), [as_size(b, count), *sizes])


def segment_product(b: Builder, x: Value, ids: Value, count: Value) -> Rewrite:
    """Of int64, in a loop over the rows: more than a few factors overflow anyway."""
    if x.dtype != I64 or ids.rank != 1:
        return None
    segments = align_leading(b, b.iota(count), x.rank)

    def multiply(b: Builder, at: Value, products: Value) -> list[Value]:
        is_own = b.EQUAL(segments, b.GATHER(ids, at))
        return [b.where(is_own, b.MUL(products, b.GATHER(x, at)), products)]

    ones = b.fill([as_size(b, count), *b.dims(x)[1:]], 1, I64)
    return repeat(b, b.dim(ids, 0), multiply, [ones])[0]


def segment_extreme(b: Builder, node: Node) -> Rewrite:
    """Of int64: the extreme of the high words, and then of the low words that go with it."""
    x, ids, count = node.operands
    if x.dtype != I64:
        return None
    high = b.cast(_floor_div(b, x, b.const(2**32, I64)), I32)
    low = b.cast(b.SUB(b.FLOOR_MOD(x, 2**32), 2**31), I32)
    best = b.like(node, high, ids, count)
    is_best = b.EQUAL(high, b.GATHER(pad_axis(b, best, 0, 0, 1), b.MAXIMUM(ids, 0)))
    weakest = np.iinfo(I32).min if node.op.endswith("MAX") else np.iinfo(I32).max
    rest = b.like(node, b.where(is_best, low, weakest), ids, count)
    return b.ADD(b.MUL(b.cast(best, I64), 2**32), b.ADD(b.cast(rest, I64), 2**31))
