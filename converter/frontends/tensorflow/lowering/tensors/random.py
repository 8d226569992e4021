"""Random ops with a state of their own. They draw from TensorFlow's distributions."""

from __future__ import annotations

import math

from converter.compose.bitwise import unsigned_mod
from converter.compose.sorting import ascending_order
from converter.compose.special import erfinv
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import DType, Value
from converter.ir.types import F16, F32, I64
from converter.rewrite.builder import Builder

_OTHER_NUMBERS = "The distribution is TensorFlow's, but the numbers are not."
# The random bits in a uniform float32.
_BITS = 23


@lowers("RandomUniform", limits=_OTHER_NUMBERS)
def uniform(b: Builder, shape: Value, *, dtype: DType, seed: int, seed2: int) -> Value:
    drawn = b.RANDOM_UNIFORM(b.vector(shape), seed=seed, seed2=seed2)
    if dtype == F16:
        # Rounding would now and then give 1, which the range excludes.
        drawn = b.DIV(b.FLOOR(b.MUL(drawn, 2**10)), 2**10)
    return b.cast(drawn, dtype)


@lowers("RandomStandardNormal", limits=_OTHER_NUMBERS)
def normal(b: Builder, shape: Value, *, dtype: DType, seed: int, seed2: int) -> Value:
    return b.cast(b.RANDOM_STANDARD_NORMAL(b.vector(shape), seed=seed, seed2=seed2), dtype)


@lowers("TruncatedNormal", limits=_OTHER_NUMBERS)
def truncated_normal(b: Builder, shape: Value, *, dtype: DType, seed: int, seed2: int) -> Value:
    """The normal quantile of a uniform draw, within two standard deviations."""
    reach = math.erf(math.sqrt(2))
    drawn = uniform(b, shape, dtype=F32, seed=seed, seed2=seed2)
    return b.cast(b.MUL(erfinv(b, b.SUB(b.MUL(drawn, 2 * reach), reach)), math.sqrt(2)), dtype)


def _random_int64(b: Builder, shape: Value, seed: int, seed2: int, bits: int = 63) -> Value:
    """Random bits, from three floats."""
    triple = b.concat([b.vector(shape), b.const([3])], 0)
    drawn = b.RANDOM_UNIFORM(triple, seed=seed, seed2=seed2)
    digits = b.cast(b.MUL(drawn, [2**_BITS, 2**_BITS, 2 ** (bits - 2 * _BITS)]), I64)
    return b.SUM(b.MUL(digits, [1, 2**_BITS, 2 ** (2 * _BITS)]), [-1])


@lowers("RandomUniformInt", limits=_OTHER_NUMBERS)
def uniform_int(
    b: Builder, shape: Value, low: Value, high: Value, *, seed: int, seed2: int
) -> Value:
    start = b.cast(low, I64)
    drawn, span = _random_int64(b, shape, seed, seed2, 64), b.SUB(b.cast(high, I64), start)
    offsets = unsigned_mod(b, drawn, span) if low.dtype == I64 else b.FLOOR_MOD(drawn, span)
    return b.cast(b.ADD(offsets, start), low.dtype)


@lowers("RandomShuffle", limits=_OTHER_NUMBERS)
def shuffle(b: Builder, x: Value, *, seed: int, seed2: int) -> Value:
    if not x.rank:
        return x
    return b.GATHER(x, ascending_order(b, _random_int64(b, b.vector([b.dim(x, 0)]), seed, seed2)))


@lowers("Multinomial", limits=_OTHER_NUMBERS)
def multinomial(
    b: Builder, logits: Value, count: Value, *, output_dtype: DType, seed: int, seed2: int
) -> Value:
    drawn = b.MULTINOMIAL(b.cast(logits, F32), count, seed=seed, seed2=seed2)
    return b.cast(drawn, output_dtype)
