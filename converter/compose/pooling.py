"""Pooling over the spatial axes of a channels-last tensor."""

from __future__ import annotations

import math

from converter.compose.windows import Window, extents_of, flatten_space
from converter.ir import Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder


def pool(b: Builder, op: str, x: Value, window: Window) -> Value:
    """A 3-D pool is one over the height and width of each plane, then one over the depth."""
    if len(window.sizes) == 2:
        if list(window.sizes) == list(window.strides) == [1, 1]:
            return x
        height, width = window.sizes
        options = window.options(dilated=False)
        return b.emit(op, x, filter_height=height, filter_width=width, **options)
    batch, depth, *plane = b.dims(x)
    across = Window(window.sizes[1:], window.strides[1:], [1, 1], window.padding)
    along = Window([window.sizes[0], 1], [window.strides[0], 1], [1, 1], window.padding)
    x = pool(b, op, b.reshape(x, [b.product([batch, depth]), *plane]), across)
    plane = b.dims(x)[1:]
    x = pool(b, op, b.reshape(x, [batch, depth, b.product(plane[:2]), plane[2]]), along)
    return b.reshape(x, [batch, b.dim(x, 1), *plane])


def max_pool(b: Builder, x: Value, window: Window) -> Value:
    if x.dtype.kind != "f":
        return window.unflatten(b, b.REDUCE_MAX(window.patches(b, x, None), [2]), x)
    if window.padding == "EXPLICIT":
        x, window = window.pad(b, x, -math.inf), window.unpadded
    return pool(b, "MAX_POOL_2D", x, window)


def argmax_pool(b: Builder, x: Value, window: Window) -> Value:
    """For each window, the index of its first maximum within its flattened image."""
    positions = window.positions(b, extents_of(b, x))
    places, taps = b.dims(positions)
    tap = b.ARG_MAX(b.GATHER(flatten_space(b, x), positions, axis=1), 2, output_type=I32)
    first_taps = b.expand(b.MUL(b.iota(places), taps), 1)
    position = b.GATHER(b.reshape(positions, [-1]), b.ADD(tap, first_taps))
    channels = b.dim(x, -1)
    return window.unflatten(b, b.ADD(b.MUL(position, channels), b.iota(channels)), x)
