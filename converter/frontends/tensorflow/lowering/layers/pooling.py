"""Pooling, its gradients, and the other ops that work on patches as they are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from converter.compose.layout import align_leading, merge_leading
from converter.compose.pooling import argmax_pool, max_pool, pool
from converter.compose.sizes import entries, plus
from converter.compose.windows import Window, extents_of, flatten_space
from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.data_format import (
    GEOMETRY,
    channel_entry_last,
    channels_last,
    in_format,
    spatial,
    window_of,
)
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import DType, Value
from converter.ir.types import F32, I32
from converter.rewrite.builder import Builder

_GEOMETRY = f"ksize {GEOMETRY}"
# TensorFlow takes what is this close to a maximum for one.
_TIED = 1e-5
_V2_LIMITS = "The window and the strides must be constant."
_3D_LIMITS = "SAME padding is never negative, though one of TensorFlow's CPU kernels lets it be."

_MOST_SLICED_TAPS = 81


def _ksize_and_strides(node: TfNode, operands: Sequence[Value]) -> list[list[int]]:
    """The V2 ops take as their last operands what the others have as attributes."""
    if operands:
        return [operand.ints("the window and its strides") for operand in operands]
    return [list(node.attrs["ksize"]), list(node.attrs["strides"])]


def _window(node: TfNode, operands: Sequence[Value] = ()) -> Window:
    ksize, strides = _ksize_and_strides(node, operands)
    sizes = spatial(node, ksize, 3 if "3D" in node.op else 2, "window's sizes")
    return window_of(node, sizes, strides)


@lowers("MaxPool", "MaxPoolV2", limits=_V2_LIMITS, ignores=_GEOMETRY)
@lowers("MaxPool3D", limits=_3D_LIMITS, ignores=_GEOMETRY)
def max_pool_in_format(
    b: Builder, x: Value, *operands: Value, node: TfNode, data_format: str
) -> Value:
    x, (ksize, strides) = channels_last(b, x, data_format), _ksize_and_strides(node, operands)
    *others, depth = channel_entry_last(ksize, data_format)
    if depth == 1:
        return in_format(b, max_pool(b, x, _window(node, operands)), data_format)
    if set(others) != {1} or strides != ksize:
        raise ConverterError("a pool over channels must cover no other axis, and not overlap")
    *outer, channels = b.dims(x)
    groups = b.reshape(x, [*outer, b.FLOOR_DIV(channels, depth), depth])
    return in_format(b, b.REDUCE_MAX(groups, [x.rank]), data_format)


@lowers("AvgPool", ignores=_GEOMETRY)
@lowers("AvgPool3D", limits=_3D_LIMITS, ignores=_GEOMETRY)
def avg_pool(b: Builder, x: Value, *, node: TfNode, data_format: str) -> Value:
    y = pool(b, "AVERAGE_POOL_2D", channels_last(b, x, data_format), _window(node))
    return in_format(b, y, data_format)


def _with_batch(b: Builder, indices: Value, x: Value) -> Value:
    batch, *image = b.dims(x)
    return b.ADD(indices, align_leading(b, b.MUL(b.iota(batch), b.product(image)), x.rank))


def _route(b: Builder, dy: Value, indices: Value, x: Value) -> Value:
    """Add each gradient to the element of `x` that has its flat index."""
    sizes = b.dims(x)
    updates = b.reshape(indices, [-1, 1]), b.reshape(dy, [-1])
    return b.reshape(b.SCATTER_ND(*updates, b.vector([b.product(sizes)])), sizes)


@lowers("MaxPoolWithArgmax", ignores=_GEOMETRY)
def max_pool_with_argmax(
    b: Builder, x: Value, *, node: TfNode, include_batch_in_index: bool, Targmax: DType
) -> list[Value]:
    window = _window(node)
    indices = argmax_pool(b, x, window)
    if include_batch_in_index:
        indices = _with_batch(b, indices, x)
    return [max_pool(b, x, window), b.cast(indices, Targmax)]


@lowers("MaxPoolGradWithArgmax", ignores=_GEOMETRY)
def max_pool_grad_with_argmax(
    b: Builder, x: Value, dy: Value, argmax: Value, *, include_batch_in_index: bool
) -> Value:
    indices = b.cast(argmax, I32)
    return _route(b, dy, indices if include_batch_in_index else _with_batch(b, indices, x), x)


@lowers("MaxPoolGrad", "MaxPoolGradV2", "MaxPool3DGrad", limits=_V2_LIMITS, ignores=_GEOMETRY)
def max_pool_grad(
    b: Builder, x: Value, _y: Value, dy: Value, *operands: Value, node: TfNode, data_format: str
) -> Value:
    """Of equal maxima, the first gets the gradient. In three dimensions, all of them do."""
    x, dy = channels_last(b, x, data_format), channels_last(b, dy, data_format)
    window = _window(node, operands)
    if node.op == "MaxPool3DGrad":
        patches = window.patches(b, x, -np.inf)
        gaps = b.SUB(b.REDUCE_MAX(patches, [2], keep_dims=True), patches)
        shares = b.where(b.LESS(gaps, _TIED), b.expand(flatten_space(b, dy), 2), 0)
        return in_format(b, window.add_patches(b, shares, b.dims(x)[1:-1]), data_format)
    indices = _with_batch(b, argmax_pool(b, x, window), x)
    return in_format(b, _route(b, dy, indices, x), data_format)


@lowers("AvgPoolGrad", "AvgPool3DGrad", ignores=_GEOMETRY)
def avg_pool_grad(b: Builder, shape: Value, dy: Value, *, node: TfNode, data_format: str) -> Value:
    window = _window(node)
    extents = channel_entry_last(entries(b, shape, dy.rank), data_format)[1:-1]
    is_inside = window.patches(b, b.fill([1, *extents, 1], 1, dy.dtype))
    shares = b.DIV(is_inside, b.SUM(is_inside, [2], keep_dims=True))
    dy = b.expand(flatten_space(b, channels_last(b, dy, data_format)), 2)
    return in_format(b, window.add_patches(b, b.MUL(dy, shares), extents), data_format)


@lowers("ExtractImagePatches", "ExtractVolumePatches", ignores=GEOMETRY)
def extract_patches(b: Builder, x: Value, *, node: TfNode, ksizes: Sequence[int]) -> Value:
    sizes = spatial(node, ksizes, x.rank - 2, "window's sizes")
    window = window_of(node, sizes)
    if node.op == "ExtractVolumePatches" and window.padding == "SAME":
        x = window.center(b, x)
    counts, depth = window.counts(b, extents_of(b, x)), b.product([*sizes, b.dim(x, -1)])
    return b.reshape(window.patches(b, x), [b.dim(x, 0), *counts, depth])


def _dilation_by_slices(b: Builder, x: Value, filters: Value, window: Window) -> Value:
    """Shifted images take a fraction of the time of gathered pixels."""
    counts, x = window.counts(b, extents_of(b, x)), window.pad(b, x, -np.inf)
    result = b.const(np.finfo(x.dtype).min, x.dtype)
    for tap in np.ndindex(*(filters.type.sizes or ())[:2]):
        part, height = x, filters
        for axis, count in enumerate(counts):
            start, stride = tap[axis] * window.dilations[axis], window.strides[axis]
            stop = plus(b, b.product([count, stride]), start)
            part = b.slice(part, axis + 1, start, stop, stride)
            height = b.index(height, 0, tap[axis])
        result = b.MAXIMUM(b.ADD(part, height), result)
    return result


@lowers("Dilation2D", ignores=GEOMETRY)
def dilation(b: Builder, x: Value, filters: Value, *, node: TfNode) -> Value:
    window = window_of(node, b.dims(filters)[:2])
    taps = b.product(window.sizes)
    if x.dtype.kind == "f" and isinstance(taps, int) and 0 < taps <= _MOST_SLICED_TAPS:
        return _dilation_by_slices(b, x, filters, window)
    sums = b.ADD(window.patches(b, x, None), merge_leading(b, filters, 2))
    if window.padding == "SAME":
        is_inside = b.GREATER(window.patches(b, b.fill([1, *extents_of(b, x), 1], 1, F32)), 0)
        lowest = np.finfo(x.dtype).min if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        sums = b.where(is_inside, sums, lowest)
    return window.unflatten(b, b.REDUCE_MAX(sums, [2]), x)
