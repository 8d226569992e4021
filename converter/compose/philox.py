"""Philox, the generator behind TensorFlow's random numbers, and its distributions.

LiteRT has no unsigned arithmetic, so 32-bit words are held as the bits of int32s.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from converter.compose.bitwise import unsigned_mod
from converter.compose.elementwise import is_finite
from converter.compose.layout import flatten
from converter.compose.sorting import bisect
from converter.ir import DType, Value
from converter.ir.types import F32, I32, I64
from converter.rewrite.builder import Builder, Size

# The steps that TensorFlow's generators skip for each number drawn.
RESERVED_PER_NUMBER = 256
_ROUNDS = 10
# Of this many normal numbers, fewer than four are within two deviations once in 10^14 times.
_CANDIDATES = 16
_MULTIPLIERS = [0xD2511F53, 0xCD9E8D57]
_KEY_STEPS = np.array([0x9E3779B9, 0xBB67AE85], I64)

# Draws this many words.
Words = Callable[[Size], Value]


def _unsigned(b: Builder, words: Value) -> Value:
    return b.FLOOR_MOD(b.cast(words, I64), 2**32)


def scramble(b: Builder, counters: Value, key: Value) -> Value:
    """Philox 4x32, from [n, 4] words of counters and 2 of key to [n, 4] random words."""
    keys = b.cast(b.ADD(b.cast(key, I64), np.outer(range(_ROUNDS), _KEY_STEPS)), I32)
    even, odd = b.slice(counters, 1, 0, None, 2), b.slice(counters, 1, 1, None, 2)
    for step in range(_ROUNDS):
        products = b.REVERSE_V2(b.MUL(_unsigned(b, even), _MULTIPLIERS), [1])
        low, high = b.emit_all("UNPACK", b.bitcast(products, I32), num=2, axis=2)
        even, odd = b.BITWISE_XOR(b.BITWISE_XOR(high, odd), b.index(keys, 0, step)), low
    return b.reshape(b.stack([even, odd], 2), [-1, 4])


def advanced(b: Builder, counter: Value, steps: Value) -> Value:
    """The 128-bit sums of a counter, given as two int64s, and each of a vector of steps."""
    first = b.index(counter, 0, 0)
    low = b.ADD(b.cast(steps, I64), first)
    has_wrapped = b.LOGICAL_AND(b.LESS(first, 0), b.GREATER_EQUAL(low, 0))
    return b.stack([low, b.ADD(b.cast(has_wrapped, I64), b.index(counter, 0, 1))], 1)


def _blocks(b: Builder, key: Value, counter: Value, steps: Value) -> Value:
    """Four words for each of a vector of steps from the counter."""
    counters = b.reshape(b.bitcast(advanced(b, b.bitcast(counter, I64), steps), I32), [-1, 4])
    return scramble(b, counters, b.index(b.bitcast(key, I32), 0, 0))


def stream(b: Builder, key: Value, counter: Value) -> Words:
    def draw(count: Size) -> Value:
        words = _blocks(b, key, counter, b.iota(b.FLOOR_DIV(b.ADD(count, 3), 4)))
        return b.slice(flatten(b, words), 0, 0, count)

    return draw


def _fraction(b: Builder, words: Value, bits: int) -> Value:
    return b.MUL(b.cast(b.FLOOR_MOD(words, 2**bits), F32), 2.0**-bits)


def uniform(b: Builder, words: Words, count: Size, dtype: DType) -> Value:
    return b.cast(_fraction(b, words(count), np.finfo(dtype).nmant), dtype)


def normal(b: Builder, words: Words, count: Size, dtype: DType) -> Value:
    """The Box-Muller transform of each pair of words."""
    pairs = b.reshape(uniform(b, words, b.ADD(count, b.FLOOR_MOD(count, 2)), F32), [-1, 2])
    radius = b.SQRT(b.MUL(b.LOG(b.MAXIMUM(b.index(pairs, 1, 0), 1e-7)), -2))
    angle = b.MUL(b.index(pairs, 1, 1), 2 * math.pi)
    drawn = b.stack([b.MUL(b.SIN(angle), radius), b.MUL(b.COS(angle), radius)], 1)
    return b.cast(b.slice(flatten(b, drawn), 0, 0, count), dtype)


def full_int(b: Builder, words: Words, count: Size, dtype: DType) -> Value:
    if dtype.itemsize == 4:
        return b.bitcast(words(count), dtype)
    return b.bitcast(b.reshape(words(b.product([count, 2])), [-1, 2]), dtype)


def uniform_int(
    b: Builder, words: Words, count: Size, dtype: DType, low: Value, high: Value
) -> Value:
    start = b.cast(low, I64)
    span = b.SUB(b.cast(high, I64), start)
    if dtype == I32:
        return b.cast(b.ADD(b.FLOOR_MOD(_unsigned(b, words(count)), span), start), I32)
    return b.ADD(unsigned_mod(b, full_int(b, words, count, I64), span), start)


def truncated_normal(b: Builder, key: Value, counter: Value, count: Size) -> Value:
    """Each four numbers are the first within two deviations, from a stream of their own."""
    groups = b.iota(b.FLOOR_DIV(b.ADD(count, 3), 4))
    starts = b.MUL(b.expand(b.cast(groups, I64), 1), RESERVED_PER_NUMBER)
    steps = flatten(b, b.ADD(starts, np.arange(_CANDIDATES // 4, dtype=I64)))
    words = flatten(b, _blocks(b, key, counter, steps))
    drawn = b.reshape(normal(b, lambda _: words, b.dim(words, 0), F32), [-1, _CANDIDATES])
    # Of equal keys, the earlier one comes first.
    firsts = b.emit_all("TOPK_V2", b.cast(b.LESS(b.ABS(drawn), 2), I32), 4)[1]
    return b.slice(flatten(b, b.GATHER(drawn, firsts, axis=1, batch_dims=1)), 0, 0, count)


def classes(b: Builder, words: Words, logits: Value, count: Size) -> Value:
    """For each row, where uniform draws fall among the running totals of the classes' weights."""
    rows = b.dim(logits, 0)
    pairs = b.reshape(words(b.product([rows, count, 2])), [rows, count, 2])
    # TensorFlow makes a float64 of 20 bits of one word and all of the next.
    high, low = b.index(pairs, 2, 0), b.RIGHT_SHIFT(b.index(pairs, 2, 1), 29)
    fractions = b.ADD(_fraction(b, high, 20), b.MUL(_fraction(b, low, 3), 2.0**-20))
    logits = b.where(is_finite(b, logits), logits, -np.inf)
    totals = b.CUMSUM(b.EXP(b.SUB(logits, b.REDUCE_MAX(logits, [1], keep_dims=True))), 1)
    return bisect(b, totals, b.MUL(fractions, b.slice(totals, 1, -1, None)), past_equals=True)
