"""Convolutions. Filters arrive as [*window, in, out]."""

from __future__ import annotations

from typing import Any

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.layers.layout import channels_last, in_format
from converter.frontends.tensorflow.lowering.layers.sizes import known
from converter.frontends.tensorflow.lowering.layers.windows import GEOMETRY, Window
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Sym, Value
from converter.rewrite.builder import Builder, Size


def window_options(window: Window, *, dilated: bool = True) -> dict[str, Any]:
    """The options of a TFLite convolution or pool."""
    options: dict[str, Any] = {"padding": window.padding}
    axes = "dhw"[-len(window.sizes) :]
    for axis, stride, dilation in zip(axes, window.strides, window.dilations, strict=True):
        options[f"stride_{axis}"] = stride
        if dilated:
            options[f"dilation_{axis}_factor"] = dilation
    return options


def require_float(x: Value) -> None:
    if x.dtype.kind != "f":
        raise ConverterError(
            f"LiteRT has no exact convolution of {x.dtype}", "Cast to float32 in the model."
        )


def count_groups(channels: Size, group_channels: Size) -> int:
    """TensorFlow implies groups by a filter with fewer channels than the input."""
    if isinstance(channels, Value) or isinstance(group_channels, Value):
        return 1
    if not group_channels or channels % group_channels:
        raise ConverterError(f"a filter of {group_channels} channels does not fit {channels}")
    return channels // group_channels


def convolve(b: Builder, x: Value, filters: Value, window: Window) -> Value:
    """A channels-last convolution in two or three dimensions, with any groups."""
    require_float(x)
    if window.padding == "EXPLICIT":
        x, window = window.pad(b, x), window.unpadded
    groups = count_groups(b.dim(x, -1), b.dim(filters, -2)) if x.type.dims else 1
    options = window_options(window)
    if filters.rank == 5:
        parts = zip(_split(b, x, groups), _split(b, filters, groups), strict=True)
        return b.concat([b.CONV_3D(*pair, None, **options) for pair in parts], -1)
    if groups > 1 and filters.shape[2] == 1:
        multiplier = known(b.dim(filters, 3), "the number of filters") // groups
        weights = b.reshape(filters, [1, *window.sizes, groups * multiplier])
        return b.DEPTHWISE_CONV_2D(x, weights, None, depth_multiplier=multiplier, **options)
    return b.CONV_2D(x, b.move_axis(filters, 3, 0), None, **options)


def _split(b: Builder, x: Value, count: int) -> list[Value]:
    return [x] if count == 1 else b.emit_all("SPLIT", x.rank - 1, x, num_splits=count)


def as_grouped(b: Builder, filters: Value) -> Value:
    """Depthwise filters, [h, w, in, multiplier], as those of one group for each channel."""
    *window, channels, multiplier = b.dims(filters)
    return b.reshape(filters, [*window, 1, b.product([channels, multiplier])])


def _with_channels(b: Builder, x: Value, count: Size) -> Value:
    """State the number of channels, which tells the groups, if the input's type lacks it."""
    return b.reshape(x, [*b.dims(x)[:-1], count]) if isinstance(x.shape[-1], Sym) else x


@lowers("Conv2D", "Conv3D", "DepthwiseConv2dNative", limits="Float operands.", ignores=GEOMETRY)
def conv(
    b: Builder,
    x: Value,
    filters: Value,
    *,
    node: TfNode,
    data_format: str,
) -> Value:
    *sizes, channels, _ = b.dims(filters)
    window = Window.of(node, sizes)
    x = channels_last(b, x, data_format)
    if "Depthwise" in node.op:
        x = _with_channels(b, x, known(channels, "the number of channels"))
        filters = as_grouped(b, filters)
    return in_format(b, convolve(b, x, filters, window), data_format)


@lowers("Conv", limits="Float operands.", ignores=GEOMETRY)
def conv_of_any_rank(
    b: Builder,
    x: Value,
    filters: Value,
    *,
    node: TfNode,
    data_format: str,
    batch_dims: int,
    groups: int,
) -> Value:
    sizes = b.dims(filters)[:-2]
    if len(sizes) not in (2, 3) or x.rank != batch_dims + len(sizes) + 1:
        raise ConverterError(f"a filter {filters.type} does not fit the input {x.type}")
    window = Window.of(node, sizes)
    batch, image = b.dims(x)[:batch_dims], b.dims(x)[batch_dims:]
    x = channels_last(b, b.reshape(x, [b.product(batch), *image]), data_format)
    if groups > 1:
        x = _with_channels(b, x, b.product([b.dim(filters, -2), groups]))
    y = in_format(b, convolve(b, x, filters, window), data_format)
    return b.reshape(y, [*batch, *b.dims(y)[1:]])
