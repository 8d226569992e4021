"""Bitwise ops, from the two that LiteRT has: exclusive or, and the shift to the right."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from converter.compose.elementwise import clip
from converter.ir import Value
from converter.ir.types import I32, U8
from converter.rewrite.builder import Builder


def _on_words(function: Callable[..., Value]) -> Callable[..., Value]:
    """Extend an op that treats each bit alike from int32 to every integer type."""

    def extended(b: Builder, *operands: Value) -> Value:
        dtype = operands[0].dtype
        if dtype.itemsize < I32.itemsize:
            return b.cast(function(b, *(b.cast(x, I32) for x in operands)), dtype)
        return b.bitcast(function(b, *(b.bitcast(x, I32) for x in operands)), dtype)

    return extended


@_on_words
def bitwise_and(b: Builder, x: Value, y: Value) -> Value:
    """x + y - (x ^ y) is twice x & y. Halving both first keeps that from overflowing."""
    high_x, high_y = b.RIGHT_SHIFT(x, 1), b.RIGHT_SHIFT(y, 1)
    high = b.SUB(b.ADD(high_x, high_y), b.BITWISE_XOR(high_x, high_y))
    return b.ADD(high, b.MUL(b.FLOOR_MOD(x, 2), b.FLOOR_MOD(y, 2)))


@_on_words
def bitwise_or(b: Builder, x: Value, y: Value) -> Value:
    return b.BITWISE_XOR(b.BITWISE_XOR(x, y), bitwise_and(b, x, y))


@_on_words
def invert(b: Builder, x: Value) -> Value:
    return b.BITWISE_XOR(x, -1)


def _shift_count(b: Builder, count: Value) -> Value:
    return clip(b, count, 0, 8 * count.dtype.itemsize - 1)


def right_shift(b: Builder, x: Value, count: Value) -> Value:
    return b.RIGHT_SHIFT(x, _shift_count(b, count))


def left_shift(b: Builder, x: Value, count: Value) -> Value:
    powers = np.ones((), x.dtype) << np.arange(8 * x.dtype.itemsize, dtype=x.dtype)
    return b.MUL(x, b.GATHER(powers, b.cast(_shift_count(b, count), I32)))


def population_count(b: Builder, x: Value) -> Value:
    table = b.const([byte.bit_count() for byte in range(256)])
    counts = b.GATHER(table, b.cast(b.bitcast(x, U8), I32))
    return b.cast(counts if x.dtype.itemsize == 1 else b.SUM(counts, [-1]), U8)


def unsigned_mod(b: Builder, x: Value, y: Value) -> Value:
    """The remainder of two uint64s, all held as the bits of int64s."""
    is_high, modulus = b.LESS(x, 0), b.MAXIMUM(y, 1)
    # A negative x stands for 2**64 more than itself.
    half = b.FLOOR_MOD(b.ADD(b.FLOOR_MOD(2**63 - 1, modulus), 1), modulus)
    excess = b.where(is_high, b.FLOOR_MOD(b.SUB(half, b.SUB(modulus, half)), modulus), 0)
    rest = b.FLOOR_MOD(b.SUB(b.FLOOR_MOD(x, modulus), b.SUB(modulus, excess)), modulus)
    # A negative y fits into x once at most.
    fits = b.LOGICAL_AND(is_high, b.GREATER_EQUAL(x, y))
    return b.where(b.LESS(y, 0), b.where(fits, b.SUB(x, y), x), rest)
