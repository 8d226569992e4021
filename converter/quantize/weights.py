"""Where each op keeps its weights, and rounding them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from converter.ir import Array, Constant, Node, Quantization, Value
from converter.ir.types import F16, F32, I8
from converter.ops import SPECS, Quant
from converter.runtime.quantized.affine import quantize

BLOCK_SIZE = 32
# The shares of the full range that are tried.
_INT4_SHARES = np.array([[1], [0.92], [0.83], [0.72], [0.58]], F32)
# The scale of weights that are all zero. Any would do; this one keeps multipliers in range.
_SMALLEST_SCALE = 1e-12


class LayerOperands(NamedTuple):
    """Of an op that has an integer kernel for weights and a bias."""

    x: Value
    weights: Value
    bias: Value | None
    # Of the weights' output channels.
    axis: int

    @classmethod
    def of(cls, node: Node) -> LayerOperands | None:
        spec = SPECS.get(node.op)
        if spec is None or spec.channel_axis is None or spec.quant is not Quant.RESCALES:
            return None
        x, weights = node.operands[spec.input], node.operands[1]
        return cls(x, weights, spec.bias_of(node), spec.channel_axis)


def stored_weights(node: Node) -> dict[int, Constant]:
    """The node's weights that are float constants, by position."""
    positions = SPECS[node.op].weights if node.op in SPECS else ()
    return {
        position: value.constant
        for position, value in enumerate(node.inputs)
        if position in positions and value and value.constant and value.dtype == F32
    }


def by_channel(weights: Array, axis: int | None) -> Array:
    """One row for each scale."""
    if axis is None:
        return weights.reshape(1, -1)
    return np.moveaxis(weights, axis, 0).reshape(weights.shape[axis], -1)


def magnitudes(rows: Array) -> Array:
    largest: Array = np.maximum(rows.max(axis=1, initial=0), -rows.min(axis=1, initial=0))
    return largest


def absolute_sums(weights: Array, axis: int | None) -> Array:
    return np.asarray(np.abs(by_channel(weights, axis)).sum(axis=1, dtype=np.float64))


def holds_ids(table: Array) -> bool:
    """Whole numbers stand for something, such as a class, and a near miss is another thing."""
    parts = (np.asarray(table.flat[:256]), table)
    return all(np.array_equal(part, np.rint(part)) for part in parts) and bool(table.any())


def int8_scales(weights: Array, axis: int | None) -> Array:
    return np.maximum(magnitudes(by_channel(weights, axis)) / 127, _SMALLEST_SCALE)


def trained_scales(weights: Array, axis: int | None) -> Array:
    """The steps to which training rounded the weights, whose largest need not be the 127th."""
    scales = int8_scales(weights, None)
    rows = by_channel(weights, axis)
    whole = _steps(by_channel(weights, None), scales)
    if whole > 0:
        return whole
    scales = int8_scales(weights, axis)
    steps = _steps(rows, scales)
    return np.where(steps > 0, steps, scales)


def _steps(rows: Array, scales: Array) -> Array:
    """For each row, the finest step of which all its values are multiples, or 0."""
    some = rows[:, :: max(rows.shape[1] // 256, 1)] / scales[:, None]
    steps = np.zeros_like(scales)
    for levels in range(1, 128):
        multiples = some * (levels / 127)
        fits = np.abs(multiples - np.rint(multiples)).max(axis=1) < 2e-3
        steps[fits] = scales[fits] * 127 / levels
    return steps


def int4_scales(weights: Array, axis: int | None) -> Array:
    """The scales that lose least. With 16 levels, it pays to clip the extremes."""
    rows = by_channel(weights, axis)
    scales = np.empty(len(rows), F32)
    # A slice at a time, so that the trials stay in the cache.
    count = max(2**16 // rows.shape[1], 1)
    for start in range(0, len(rows), count):
        some = rows[start : start + count]
        widest = np.maximum(some.max(axis=1) / 7, -some.min(axis=1) / 8)
        trials = np.maximum(widest * _INT4_SHARES, _SMALLEST_SCALE)
        errors = some / trials[..., None]
        errors -= np.clip(np.rint(errors), -8, 7)
        best = (np.einsum("trc,trc->tr", errors, errors) * trials**2).argmin(axis=0)
        scales[start : start + count] = np.choose(best, trials)
    return scales


def block_scales(weights: Array) -> Array:
    """Files hold these as float16 and XNNPACK as bfloat16, so they are exact in both."""
    half = np.finfo(F16)
    fractions, exponents = np.frexp(int4_scales(weights.reshape(-1, BLOCK_SIZE), 0))
    scales = np.ldexp(np.rint(fractions * 2**8), exponents - 8)
    return np.asarray(np.clip(scales, half.smallest_normal, 2.0**15))


def symmetric(
    scales: Array, axis: int | None = None, bits: int | None = None, block_size: int | None = None
) -> Quantization:
    stored = tuple(np.asarray(scales, F32).reshape(-1).tolist())
    axis = axis if axis and len(stored) > 1 else 0
    return Quantization(stored, (0,) * len(stored), axis, bits, block_size)


def rounded(weights: Constant, quantization: Quantization) -> Constant:
    return Constant.derived(
        ("quantize", quantization),
        [weights],
        I8,
        weights.shape,
        lambda array: quantize(array, quantization, I8),
    )


def halved(weights: Constant) -> Constant:
    return Constant.derived("float16", [weights], F16, weights.shape, lambda x: x.astype(F16))
