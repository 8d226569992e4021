"""Channels-last convolutions and their transposes. Filters are [*window, in, out]."""

from __future__ import annotations

from collections.abc import Sequence

from converter.compose.layout import pad, pad_axis, split
from converter.compose.sizes import known
from converter.compose.windows import Window
from converter.errors import ConverterError
from converter.ir import Value
from converter.rewrite.builder import Builder, Size


def _require_float(x: Value) -> None:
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
    _require_float(x)
    if window.padding == "EXPLICIT":
        x, window = window.pad(b, x), window.unpadded
    groups = count_groups(b.dim(x, -1), b.dim(filters, -2)) if x.type.dims else 1
    options = window.options()
    if filters.rank == 5:
        parts = zip(split(b, x, -1, groups), split(b, filters, -1, groups), strict=True)
        return b.concat([b.CONV_3D(*pair, None, **options) for pair in parts], -1)
    if groups > 1 and filters.shape[2] == 1:
        multiplier = known(b.dim(filters, 3), "the number of filters") // groups
        weights = b.reshape(filters, [1, *window.sizes, groups * multiplier])
        return b.DEPTHWISE_CONV_2D(x, weights, None, depth_multiplier=multiplier, **options)
    return b.CONV_2D(x, b.move_axis(filters, 3, 0), None, **options)


def as_grouped(b: Builder, filters: Value) -> Value:
    """Depthwise filters, [h, w, in, multiplier], as those of one group for each channel."""
    *window, channels, multiplier = b.dims(filters)
    return b.reshape(filters, [*window, 1, b.product([channels, multiplier])])


def convolve_transposed(
    b: Builder, dy: Value, filters: Value, window: Window, extents: Sequence[Size], groups: int = 1
) -> Value:
    """The gradient of `convolve` for an input with these extents."""
    _require_float(dy)
    if filters.shape[-1] == 0:
        channels = b.product([groups, b.dim(filters, -2)])
        return b.fill([b.dim(dy, 0), *extents, channels], 0, dy.dtype)
    if groups > 1 or set(window.dilations) != {1}:
        return _mirrored(b, dy, filters, window, extents, groups)
    if window.padding == "EXPLICIT":
        padded = window.padded_extents(b, extents)
        return window.crop(b, convolve_transposed(b, dy, filters, window.unpadded, padded), extents)
    sizes = b.vector([b.dim(dy, 0), *extents, b.dim(filters, -2)])
    if filters.rank == 5:
        return b.CONV_3D_TRANSPOSE(sizes, filters, dy, None, **window.options())
    options = window.options(dilated=False)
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
