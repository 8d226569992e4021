"""Pooling and its gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.layers.convolution import window_options
from converter.frontends.tensorflow.lowering.layers.layout import (
    channel_entry_last,
    channels_last,
    in_format,
)
from converter.frontends.tensorflow.lowering.layers.sizes import entries
from converter.frontends.tensorflow.lowering.layers.windows import (
    GEOMETRY,
    Window,
    extents_of,
    flatten,
    spatial,
)
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.tensors.idioms import align_leading
from converter.ir import DType, Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder

_GEOMETRY = f"ksize {GEOMETRY}"
_V2_LIMITS = "The window and the strides must be constant."
_3D_LIMITS = "SAME padding is never negative, though one of TensorFlow's CPU kernels lets it be."


def _ksize_and_strides(node: TfNode, operands: Sequence[Value]) -> list[list[int]]:
    """The V2 ops take as their last operands what the others have as attributes."""
    if operands:
        return [operand.ints("the window and its strides") for operand in operands]
    return [list(node.attrs["ksize"]), list(node.attrs["strides"])]


def _window(node: TfNode, operands: Sequence[Value] = ()) -> Window:
    ksize, strides = _ksize_and_strides(node, operands)
    sizes = spatial(node, ksize, 3 if "3D" in node.op else 2, "window's sizes")
    return Window.of(node, sizes, strides)


def _pool(b: Builder, op: str, x: Value, window: Window) -> Value:
    """A 3-D pool is one over the height and width of each plane, then one over the depth."""
    if len(window.sizes) == 2:
        if list(window.sizes) == list(window.strides) == [1, 1]:
            return x
        height, width = window.sizes
        options = window_options(window, dilated=False)
        return b.emit(op, x, filter_height=height, filter_width=width, **options)
    batch, depth, *plane = b.dims(x)
    across = Window(window.sizes[1:], window.strides[1:], [1, 1], window.padding)
    along = Window([window.sizes[0], 1], [window.strides[0], 1], [1, 1], window.padding)
    x = _pool(b, op, b.reshape(x, [b.product([batch, depth]), *plane]), across)
    plane = b.dims(x)[1:]
    x = _pool(b, op, b.reshape(x, [batch, depth, b.product(plane[:2]), plane[2]]), along)
    return b.reshape(x, [batch, b.dim(x, 1), *plane])


def _max_pool(b: Builder, x: Value, window: Window) -> Value:
    if x.dtype.kind != "f":
        return window.unflatten(b, b.REDUCE_MAX(window.patches(b, x, None), [2]), x)
    if window.padding == "EXPLICIT":
        x, window = window.pad(b, x, -math.inf), window.unpadded
    return _pool(b, "MAX_POOL_2D", x, window)


@lowers("MaxPool", "MaxPoolV2", limits=_V2_LIMITS, ignores=_GEOMETRY)
@lowers("MaxPool3D", limits=_3D_LIMITS, ignores=_GEOMETRY)
def max_pool(b: Builder, x: Value, *operands: Value, node: TfNode, data_format: str) -> Value:
    x, (ksize, strides) = channels_last(b, x, data_format), _ksize_and_strides(node, operands)
    *others, depth = channel_entry_last(ksize, data_format)
    if depth == 1:
        return in_format(b, _max_pool(b, x, _window(node, operands)), data_format)
    if set(others) != {1} or strides != ksize:
        raise ConverterError("a pool over channels must cover no other axis, and not overlap")
    *outer, channels = b.dims(x)
    groups = b.reshape(x, [*outer, b.FLOOR_DIV(channels, depth), depth])
    return in_format(b, b.REDUCE_MAX(groups, [x.rank]), data_format)


@lowers("AvgPool", ignores=_GEOMETRY)
@lowers("AvgPool3D", limits=_3D_LIMITS, ignores=_GEOMETRY)
def avg_pool(b: Builder, x: Value, *, node: TfNode, data_format: str) -> Value:
    y = _pool(b, "AVERAGE_POOL_2D", channels_last(b, x, data_format), _window(node))
    return in_format(b, y, data_format)


def _argmax(b: Builder, x: Value, window: Window) -> Value:
    """For each window, the index of its first maximum within its flattened image."""
    positions = window.positions(b, extents_of(b, x))
    places, taps = b.dims(positions)
    tap = b.ARG_MAX(b.GATHER(flatten(b, x), positions, axis=1), 2, output_type=I32)
    first_taps = b.expand(b.MUL(b.iota(places), taps), 1)
    position = b.GATHER(b.reshape(positions, [-1]), b.ADD(tap, first_taps))
    channels = b.dim(x, -1)
    return window.unflatten(b, b.ADD(b.MUL(position, channels), b.iota(channels)), x)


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
    indices = _argmax(b, x, window)
    if include_batch_in_index:
        indices = _with_batch(b, indices, x)
    return [_max_pool(b, x, window), b.cast(indices, Targmax)]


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
    """Of equal maxima, the first gets the gradient."""
    x, dy = channels_last(b, x, data_format), channels_last(b, dy, data_format)
    indices = _with_batch(b, _argmax(b, x, _window(node, operands)), x)
    return in_format(b, _route(b, dy, indices, x), data_format)


@lowers("AvgPoolGrad", "AvgPool3DGrad", ignores=_GEOMETRY)
def avg_pool_grad(b: Builder, shape: Value, dy: Value, *, node: TfNode, data_format: str) -> Value:
    window = _window(node)
    extents = channel_entry_last(entries(b, shape, dy.rank), data_format)[1:-1]
    is_inside = window.patches(b, b.fill([1, *extents, 1], 1, dy.dtype))
    shares = b.DIV(is_inside, b.SUM(is_inside, [2], keep_dims=True))
    dy = b.expand(flatten(b, channels_last(b, dy, data_format)), 2)
    return in_format(b, window.add_patches(b, b.MUL(dy, shares), extents), data_format)
