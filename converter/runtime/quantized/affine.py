"""Moving between real numbers and the integers that stand for them."""

from __future__ import annotations

import numpy as np

from converter.ir import Array, DType, Quantization, Type
from converter.ir.types import F32, F64


def quantize(real: Array, quantization: Quantization, dtype: DType) -> Array:
    """The nearest stored values. What lies beyond the type's range saturates."""
    exact = F32 if dtype.itemsize <= 2 else F64
    grouped, scales, zero_points = _align(np.asarray(real, exact), quantization)
    bits = quantization.bits or 8 * dtype.itemsize
    lowest = -(2 ** (bits - 1)) if dtype.kind == "i" else 0
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        steps = np.asarray(grouped / scales)
        np.rint(steps, out=steps)
        if zero_points.any():
            steps += zero_points
        np.clip(steps, lowest, lowest + 2**bits - 1, out=steps)
        return steps.astype(dtype).reshape(np.shape(real))


def dequantize(stored: Array, quantization: Quantization) -> Array:
    real = np.array(stored, F32, order="C")
    grouped, scales, zero_points = _align(real, quantization)
    if zero_points.any():
        grouped -= zero_points
    grouped *= scales
    return real


def to_stored(numbers: Array, type: Type) -> Array:
    """The elements that stand for these numbers in a tensor of the type."""
    return quantize(numbers, type.quantization, type.dtype) if type.quantization else numbers


def to_real(array: Array, type: Type) -> Array:
    """The numbers that a tensor's stored elements stand for."""
    return dequantize(array, type.quantization) if type.quantization else array


def round_away(real: Array) -> Array:
    """Rounded as fixed-point kernels do, with ties away from zero."""
    return np.asarray(np.trunc(real + np.copysign(0.5, real)))


def round_rows(rows: Array) -> Array:
    """Each row as a hybrid kernel sees it: rounded to eight bits over the row's own range."""
    low = rows.min(axis=-1, keepdims=True, initial=0)
    step = (rows.max(axis=-1, keepdims=True, initial=0) - low) / 255
    step[step == 0] = 1
    steps: Array = np.rint(rows / step)
    # The zero point is a whole number, which can push the top value off the scale.
    np.minimum(steps, np.rint(low / step) + 255, out=steps)
    steps *= step
    return steps


def _align(array: Array, quantization: Quantization) -> tuple[Array, Array, Array]:
    """A view of the array, and its scales and zero points in shapes that broadcast against it."""
    scales = np.array(quantization.scales, F32)
    zero_points = np.array(quantization.zero_points or (0,), F32)
    if quantization.block_size:
        array = array.reshape(-1, quantization.block_size)
        shape = [-1, 1]
    elif scales.size > 1:
        # Old files give a bias the axis of its weights.
        shape = [-1] + [1] * max(array.ndim - 1 - quantization.axis, 0)
    else:
        shape = []
    return array, scales.reshape(shape), zero_points.reshape(shape)
