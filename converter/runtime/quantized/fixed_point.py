"""The kernels whose tables or coordinates are coarse enough that floats would not agree."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from converter.ir import Array, Node, Quantization
from converter.ir.types import F32, I8, I16, I64
from converter.ops import Quant, spec_of
from converter.runtime.quantized.affine import round_away

Exact = Callable[..., Array]
_INT16 = np.iinfo(I16)


def fixed_point_kernel(node: Node) -> Exact | None:
    source = node.operands[0].type.quantization if node.operands else None
    result = node.out.type.quantization if node.outputs else None
    if not (source and result):
        return None
    dtype = node.operands[0].dtype
    if node.op == "RESIZE_BILINEAR" and dtype in (I8, I16):
        return lambda x, size: _resize(x, size, node)
    if dtype != I16 or node.out.dtype != I16:
        return None
    if node.op == "SOFTMAX":
        return _softmax(source.scales[0] * node.options["beta"])
    if spec_of(node.op).quant is Quant.TABULATED:
        compute = spec_of(node.op).kernel(node).run
        # Where the function is not defined, the table holds its limit at zero.
        least = 0 if node.op in ("LOG", "RSQRT") else -np.inf
        return _table(lambda x: compute(np.maximum(x, least).astype(F32))[0], source, result)
    if node.op == "TANH":
        return _tanh(source.scales[0])
    return None


def _table(function: Exact, source: Quantization, result: Quantization) -> Exact:
    """Interpolates among 513 points, each moved by half the error at the next midpoint."""
    stored = np.linspace(_INT16.min, _INT16.max, 2 * 512 + 1)
    real = function((stored - source.zero_points[0]) * source.scales[0])
    real = np.nan_to_num(
        real, posinf=result.scales[0] * _INT16.max, neginf=result.scales[0] * _INT16.min
    )
    steps = real.astype(np.float64) * (2**16 / (2**16 - 1) / result.scales[0])
    points = round_away(steps[::2])
    points[:-1] -= round_away(
        (round_away((steps[2::2] + points[:-1]) / 2) - round_away(steps[1::2])) / 2
    )
    table = points.clip(_INT16.min, _INT16.max).astype(I64)

    def look_up(x: Array) -> Array:
        index = (x.astype(I64) >> 7) + 256
        slope = table[index + 1] - table[index]
        return np.asarray(table[index] + ((slope * (x & 127) + 64) >> 7)).astype(I16)

    return look_up


def _softmax(scale: float) -> Exact:
    unit = Quantization((2 / 65535,), (0,))
    exponential = _table(np.exp, Quantization((10 / 65535,), (_INT16.max,)), unit)
    reciprocal = _table(lambda x: 1 / (1 + x), Quantization((1 / 65535,), (_INT16.min,)), unit)

    def run(x: Array) -> Array:
        below_peak = x.astype(I64) - x.max(axis=-1, keepdims=True)
        positions = round_away(below_peak * (scale * 65535 / 10)) + _INT16.max
        terms = exponential(positions.clip(_INT16.min).astype(I64)).astype(I64)
        fraction, exponent = np.frexp(terms.sum(axis=-1, keepdims=True))
        positions = (round_away(fraction * 2**17) - 3 * 2**15).clip(max=_INT16.max)
        shares = np.ldexp(terms * reciprocal(positions.astype(I64)), 1 - exponent)
        return round_away(shares).clip(0, _INT16.max).astype(I16)

    return run


def _tanh(scale: float) -> Exact:
    """The input is first brought to steps of 1/12288, by a multiplier of 15 bits."""
    fraction, exponent = np.frexp(scale * 12288)
    multiplier = np.ldexp(np.floor(fraction * 2**15), exponent - 15)

    def run(x: Array) -> Array:
        real = np.tanh(np.floor(x * multiplier + 0.5) / 12288)
        return round_away(real * 2**15).clip(-_INT16.max, _INT16.max).astype(I16)

    return run


def _resize(x: Array, sizes: Array, node: Node) -> Array:
    """Coordinates have ten fraction bits, and their error grows across the image."""
    total = x.astype(I64)
    for axis, new in zip((1, 2), sizes.tolist(), strict=True):
        old, shrink = x.shape[axis], int(node.options["align_corners"] and new > 1)
        step = (1024 * (old - shrink) + (new - shrink) // 2) // (new - shrink)
        offset = step // 2 - 512 if node.options["half_pixel_centers"] else 0
        first, part = np.divmod((np.arange(new) * step + offset).clip(0, 1024 * (old - 1)), 1024)
        part = part.reshape(-1, *[1] * (3 - axis))
        second = np.minimum(first + 1, old - 1)
        total = total.take(first, axis) * (1024 - part) + total.take(second, axis) * part
    return round_away(total / 2**20).astype(x.dtype)
