"""Functions that take several passes over their operand, and so work on one block at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from converter.ir import Array
from converter.ir.types import F32, F64

# Elements of which a few arrays fit the cache.
_BLOCK = 2**16
# Below this, float32's exponential is subnormal, and takes twelve times as long.
_LEAST_EXPONENT = -87.33
# The exponentials of such logits, their sums and their ratios are all normal.
_MODEST = 32

# GELU is x * logistic(x * P(x^2)). These are the coefficients of P, the constant first.
TANH_GELU = (math.sqrt(8 / math.pi), math.sqrt(8 / math.pi) * 0.044715)
# A minimax fit, with which GELU is off by less than 1e-7.
_ERF_GELU = (
    1.59576899,
    7.26678226e-2,
    -6.59094299e-5,
    -1.10555912e-4,
    7.94623055e-6,
    -2.67293997e-7,
    3.61873249e-9,
)


def _in_blocks(
    compute: Callable[[Array, Array], object], x: Array, spare: int | None, row: int = 1
) -> Array:
    """`compute(block, out)` gets whole rows of this length. The two may be one array."""
    result = x if spare == 0 and x.flags.c_contiguous else np.empty(x.shape, x.dtype)
    if x.size:
        source, target, step = x.reshape(-1, row), result.reshape(-1, row), _BLOCK // row or 1
        for start in range(0, len(source), step):
            compute(source[start : start + step], target[start : start + step])
    return result


def _over_one_plus_exp(numerator: Array | int, exponent: Array, out: Array) -> None:
    """Overwrites the exponent."""
    np.exp(exponent, out=exponent)
    exponent += 1
    np.divide(numerator, exponent, out=out)


def logistic(x: Array) -> Array:
    return _in_blocks(lambda block, out: _over_one_plus_exp(1, -block, out), x, None)


def swish(x: Array, spare: int | None) -> Array:
    return _in_blocks(lambda block, out: _over_one_plus_exp(block, -block, out), x, spare)


def _gated(x: Array, coefficients: Sequence[float], spare: int | None) -> Array:
    def compute(block: Array, out: Array) -> None:
        square = np.square(block)
        exponent = square * -coefficients[-1]
        for coefficient in coefficients[-2:0:-1]:
            exponent -= coefficient
            exponent *= square
        exponent -= coefficients[0]
        exponent *= block
        _over_one_plus_exp(block, exponent, out)

    return _in_blocks(compute, x, spare)


def gelu(x: Array, *, approximate: bool, spare: int | None = None) -> Array:
    if x.dtype == F64 and not approximate:
        return np.asarray(0.5 * x * np.vectorize(math.erfc, otypes=[F64])(x * -math.sqrt(0.5)))
    wide = x.astype(np.promote_types(x.dtype, np.float32), copy=False)
    return _gated(wide, TANH_GELU if approximate else _ERF_GELU, spare).astype(x.dtype, copy=False)


def hard_swish(x: Array, *, spare: int | None = None) -> Array:
    def compute(block: Array, out: Array) -> None:
        gate = block * (1 / 6)
        gate += 0.5
        np.multiply(block, gate.clip(0, 1, gate), out=out)

    return _in_blocks(compute, x, spare)


def softmax(x: Array, *, beta: float, spare: int | None = None) -> Array:
    ones = np.ones(x.shape[-1], x.dtype)

    def compute(block: Array, out: Array) -> None:
        # Finding each row's maximum takes as long as all the rest.
        if beta == 1 and x.dtype == F32 and -_MODEST < block.min() <= block.max() < _MODEST:
            np.exp(block, out=out)
        else:
            np.subtract(block, block.max(1, keepdims=True), out=out)
            if beta != 1:
                out *= beta
            if x.dtype == F32:
                # LiteRT also gives 0 for these.
                np.copyto(out, -np.inf, where=out < _LEAST_EXPONENT)
            np.exp(out, out=out)
        out /= (out @ ones)[:, None]

    return _in_blocks(compute, x, spare, x.shape[-1])
