"""Exact integer arithmetic from the ops that LiteRT has for int64."""

from __future__ import annotations

import functools

import numpy as np

from converter.ir import Node, Value
from converter.ir.types import F32, I32, I64
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Rewrite

# Keeps a float32 estimate of a quotient below the true one, so that nothing overflows.
_JUST_UNDER_ONE = 1 - 2.0**-21
# Each estimate settles 20 bits of the quotient.
_ESTIMATES = 3
# Of an exponent. Higher powers overflow for every base but -1, 0 and 1.
_EXPONENT_BITS = 7


def floor_div(b: Builder, node: Node) -> Rewrite:
    return _floor_div(b, *node.operands) if node.out.dtype == I64 else None


def truncating_div(b: Builder, node: Node) -> Rewrite:
    x, y = node.operands
    if x.dtype != I64:
        return None
    floor = _floor_div(b, x, y)
    is_rounded_away = b.LOGICAL_AND(b.LESS(floor, 0), b.NOT_EQUAL(b.MUL(floor, y), x))
    return b.ADD(floor, b.cast(is_rounded_away, I64))


def _floor_div(b: Builder, x: Value, y: Value) -> Value:
    """Long division, whose digits are estimated in float32."""
    if _fits_int32(x) and _fits_int32(y):
        return b.cast(b.FLOOR_DIV(b.cast(x, I32), b.cast(y, I32)), I64)
    divisor = b.cast(y, F32)
    inverse = b.DIV(_JUST_UNDER_ONE, divisor)
    digits, rest = [], x
    for _ in range(_ESTIMATES):
        digits.append(b.cast(b.MUL(b.cast(rest, F32), inverse), I64))
        rest = b.SUB(rest, b.MUL(digits[-1], y))
    multiple = b.SUB(b.cast(rest, F32), b.cast(b.FLOOR_MOD(rest, y), F32))
    return functools.reduce(b.ADD, digits, b.cast(b.ROUND(b.DIV(multiple, divisor)), I64))


def _fits_int32(x: Value) -> bool:
    if x.constant:
        return bool(np.all(x.array() == x.array().astype(I32)))
    if x.contents is not None and all(each is not None for each in x.contents.flat):
        return all(not isinstance(each, int) or abs(each) < 2**31 for each in x.contents.flat)
    source = x.producer
    if source and source.op == "CAST":
        return bool(np.can_cast(source.operands[0].dtype, I32))
    return source is not None and source.op in ("ARG_MAX", "ARG_MIN", "WHERE")


def power(b: Builder, node: Node) -> Rewrite:
    """Square and multiply."""
    base, exponent = node.operands
    if base.dtype.kind not in "iu":
        return None
    is_known = exponent.constant and exponent.constant.size
    bits = int(exponent.array().max()).bit_length() if is_known else _EXPONENT_BITS
    if not is_known:
        most = b.ADD(b.FLOOR_MOD(exponent, 2), 2**bits - 2)
        exponent = b.MINIMUM(exponent, most)
    result, rest = b.const(1, base.dtype), b.cast(exponent, I32)
    for _ in range(max(bits, 1)):
        result = b.where(b.EQUAL(b.FLOOR_MOD(rest, 2), 1), b.MUL(result, base), result)
        base, rest = b.MUL(base, base), b.FLOOR_DIV(rest, 2)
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
