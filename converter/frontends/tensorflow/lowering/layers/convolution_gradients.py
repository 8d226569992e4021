"""Transposed convolutions, which are the gradients of an input, and the gradients of filters."""

from __future__ import annotations

from collections.abc import Sequence

from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.layers.convolution import (
    as_grouped,
    convolve,
    count_groups,
    require_float,
    window_options,
)
from converter.frontends.tensorflow.lowering.layers.layout import (
    channel_entry_last,
    channels_last,
    in_format,
)
from converter.frontends.tensorflow.lowering.layers.sizes import entries, pad_axis
from converter.frontends.tensorflow.lowering.layers.windows import GEOMETRY, Window
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.tensors.idioms import pad
from converter.ir import Value
from converter.rewrite.builder import Builder, Size


def _sizes(b: Builder, operand: Value, rank: int) -> list[Size]:
    """Some spellings of these ops take a tensor, and others only its shape."""
    return (
        entries(b, operand, rank)
        if operand.dtype.kind == "i" and operand.rank == 1
        else b.dims(operand)
    )


@lowers(
    "Conv2DBackpropInput",
    "Conv3DBackpropInput",
    "Conv3DBackpropInputV2",
    "DepthwiseConv2dNativeBackpropInput",
    limits="Float operands. Groups need a known number of channels.",
    ignores=GEOMETRY,
)
def conv_backprop_input(
    b: Builder,
    original: Value,
    filters: Value,
    dy: Value,
    *,
    node: TfNode,
    data_format: str = "NHWC",
) -> Value:
    require_float(dy)
    *sizes, channels, _ = b.dims(filters)
    window = Window.of(node, sizes)
    if original.shape == (2,):
        extents, stated = entries(b, original, 2), channels
    else:
        _, *extents, stated = channel_entry_last(_sizes(b, original, filters.rank), data_format)
    if node.op.startswith("Depthwise"):
        filters, stated = as_grouped(b, filters), channels
    dy, groups = channels_last(b, dy, data_format), count_groups(stated, b.dim(filters, -2))
    if groups == 1 and set(window.dilations) == {1}:
        dx = _transposed(b, dy, filters, window, extents)
    else:
        dx = _mirrored(b, dy, filters, window, extents, groups)
    if isinstance(stated, Value):
        # One group was assumed. If there are more, the model fails here and gives no wrong answer.
        dx = b.reshape(dx, [*b.dims(dx)[:-1], stated])
    return in_format(b, dx, data_format)


def _transposed(
    b: Builder, dy: Value, filters: Value, window: Window, extents: Sequence[Size]
) -> Value:
    if window.padding == "EXPLICIT":
        whole = _transposed(b, dy, filters, window.unpadded, window.padded_extents(b, extents))
        return window.crop(b, whole, extents)
    sizes = b.vector([b.dim(dy, 0), *extents, b.dim(filters, -2)])
    if filters.rank == 5:
        return b.CONV_3D_TRANSPOSE(sizes, filters, dy, None, **window_options(window))
    options = window_options(window, dilated=False)
    return b.TRANSPOSE_CONV(sizes, b.move_axis(filters, 2, 0), dy, None, **options)


def _mirrored(
    b: Builder, dy: Value, filters: Value, window: Window, extents: Sequence[Size], groups: int
) -> Value:
    """TRANSPOSE_CONV has no groups or dilations, but a convolution with a mirrored filter has."""
    for axis, stride in enumerate(window.strides, 1):
        if stride > 1:
            sizes = b.dims(dy)
            sizes[axis] = b.product([sizes[axis], stride])
            dy = b.reshape(pad_axis(b, b.expand(dy, axis + 1), axis + 1, 0, stride - 1), sizes)
    dy = pad(b, dy, [(0, 0), *((span, span) for span in window.spans(b)), (0, 0)])
    taps, channels = b.product(window.sizes), b.dim(filters, -2)
    mirrored = b.REVERSE_V2(b.reshape(filters, [taps, channels, groups, -1]), [0])
    sizes = [*window.sizes, -1, b.product([groups, channels])]
    mirrored = b.reshape(b.transpose(mirrored, [0, 3, 2, 1]), sizes)
    unstrided = window.unpadded._replace(strides=[1] * len(extents))
    return window.crop(b, convolve(b, dy, mirrored, unstrided), extents)


@lowers(
    "Conv2DBackpropFilter",
    "Conv3DBackpropFilter",
    "Conv3DBackpropFilterV2",
    "DepthwiseConv2dNativeBackpropFilter",
    ignores=GEOMETRY,
)
def conv_backprop_filter(
    b: Builder,
    x: Value,
    original: Value,
    dy: Value,
    *,
    node: TfNode,
    data_format: str = "NHWC",
) -> Value:
    """For each group, the product of its patches and its gradients over all places."""
    sizes = _sizes(b, original, x.rank)
    window = Window.of(node, sizes[:-2])
    x, dy = channels_last(b, x, data_format), channels_last(b, dy, data_format)
    if node.op.startswith("Depthwise"):
        groups, channels, outputs = sizes[-2], b.product([]), sizes[-1]
    else:
        groups = count_groups(b.dim(x, -1), sizes[-2])
        channels, outputs = sizes[-2], b.FLOOR_DIV(sizes[-1], groups)
    taps = b.product(window.sizes)
    patches = b.move_axis(b.reshape(window.patches(b, x), [-1, taps, groups, channels]), 2, 0)
    patches = b.reshape(patches, [groups, -1, b.product([taps, channels])])
    dy = b.move_axis(b.reshape(dy, [-1, groups, outputs]), 1, 0)
    return b.reshape(b.move_axis(b.BATCH_MATMUL(patches, dy, adj_x=True), 0, 1), sizes)
