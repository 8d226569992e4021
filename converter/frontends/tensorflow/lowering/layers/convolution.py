"""Convolutions, and the gradients of their inputs and filters."""

from __future__ import annotations

from converter.compose.convolution import as_grouped, convolve, convolve_transposed, count_groups
from converter.compose.layout import merge_leading
from converter.compose.sizes import entries, known
from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.data_format import (
    GEOMETRY,
    channel_entry_last,
    channels_last,
    format_of,
    in_format,
    window_of,
)
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Sym, Value
from converter.rewrite.builder import Builder, Size


def _with_channels(b: Builder, x: Value, count: Size) -> Value:
    """State the number of channels, which tells the groups, if the input's type lacks it."""
    return b.reshape(x, [*b.dims(x)[:-1], count]) if isinstance(x.shape[-1], Sym) else x


@lowers(
    "Conv", "Conv2D", "Conv3D", "DepthwiseConv2dNative", limits="Float operands.", ignores=GEOMETRY
)
def conv(
    b: Builder, x: Value, filters: Value, *, node: TfNode, batch_dims: int = 1, groups: int = 1
) -> Value:
    *sizes, channels, _ = b.dims(filters)
    if len(sizes) not in (2, 3) or (node.op == "Conv" and x.rank != batch_dims + len(sizes) + 1):
        raise ConverterError(f"a filter {filters.type} does not fit the input {x.type}")
    if batch_dims != 1:
        y = conv(b, merge_leading(b, x, batch_dims), filters, node=node, groups=groups)
        return b.reshape(y, [*b.dims(x)[:batch_dims], *b.dims(y)[1:]])
    window, x = window_of(node, sizes), channels_last(b, x, format_of(node))
    if "Depthwise" in node.op:
        x = _with_channels(b, x, known(channels, "the number of channels"))
        filters = as_grouped(b, filters)
    elif groups > 1:
        x = _with_channels(b, x, b.product([channels, groups]))
    return in_format(b, convolve(b, x, filters, window), format_of(node))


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
    b: Builder, original: Value, filters: Value, dy: Value, *, node: TfNode
) -> Value:
    data_format = format_of(node)
    *sizes, channels, _ = b.dims(filters)
    window = window_of(node, sizes)
    if original.shape == (2,):
        extents, stated = entries(b, original, 2), channels
    else:
        _, *extents, stated = channel_entry_last(_sizes(b, original, filters.rank), data_format)
    if node.op.startswith("Depthwise"):
        filters, stated = as_grouped(b, filters), channels
    dy, groups = channels_last(b, dy, data_format), count_groups(stated, b.dim(filters, -2))
    dx = convolve_transposed(b, dy, filters, window, extents, groups)
    if isinstance(stated, Value):
        # One group was assumed. If there are more, the model fails here and gives no wrong answer.
        dx = b.reshape(dx, [*b.dims(dx)[:-1], stated])
    return in_format(b, dx, data_format)


@lowers(
    "Conv2DBackpropFilter",
    "Conv3DBackpropFilter",
    "Conv3DBackpropFilterV2",
    "DepthwiseConv2dNativeBackpropFilter",
    ignores=GEOMETRY,
)
def conv_backprop_filter(
    b: Builder, x: Value, original: Value, dy: Value, *, node: TfNode
) -> Value:
    """For each group, the product of its patches and its gradients over all places."""
    sizes = _sizes(b, original, x.rank)
    window = window_of(node, sizes[:-2])
    x, dy = (channels_last(b, each, format_of(node)) for each in (x, dy))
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
