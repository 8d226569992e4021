"""TensorFlow's data formats, and the windows that its nodes state. TFLite has channels last."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from converter.compose.windows import Window
from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.ir import Value
from converter.rewrite.builder import Builder, Size

Item = TypeVar("Item")

# The attributes that `window_of` reads, and the one that only picks a GPU's library.
GEOMETRY = "strides padding explicit_paddings dilations rates data_format use_cudnn_on_gpu"
# A mean that is further from 0 must be subtracted first, or the result's digits would cancel.
_MOST_DEVIATIONS = 1000


def is_channels_first(data_format: str) -> bool:
    if data_format not in ("NHWC", "NDHWC", "CHANNELS_LAST", "NCHW", "NCDHW", "CHANNELS_FIRST"):
        raise ConverterError(
            f"the data format {data_format} is not supported", "Export the model with NHWC."
        )
    return data_format in ("NCHW", "NCDHW", "CHANNELS_FIRST")


def channels_last(b: Builder, x: Value, data_format: str) -> Value:
    return b.move_axis(x, 1, -1) if is_channels_first(data_format) else x


def in_format(b: Builder, x: Value, data_format: str) -> Value:
    """The inverse of `channels_last`."""
    return b.move_axis(x, -1, 1) if is_channels_first(data_format) else x


def channel_entry_last(entries: Sequence[Item], data_format: str) -> list[Item]:
    """`channels_last` for a list with an entry for each axis."""
    if is_channels_first(data_format):
        return [*entries[:1], *entries[2:], *entries[1:2]]
    return list(entries)


def per_channel(b: Builder, vector: Value, x: Value, data_format: str) -> Value:
    """A vector, shaped to broadcast along the channels of `x`."""
    if is_channels_first(data_format):
        return b.reshape(vector, [-1] + [1] * (x.rank - 2))
    return vector


def other_axes(x: Value, data_format: str) -> list[int]:
    """Every axis but that of the channels."""
    return channel_entry_last(range(x.rank), data_format)[:-1]


def format_of(node: TfNode) -> str:
    return str(node.attrs.get("data_format", "NHWC"))


def spatial(node: TfNode, entries: Sequence[int], rank: int, role: str) -> list[int]:
    """Of an attribute with an entry for each axis, those of the `rank` spatial axes."""
    if len(entries) != rank + 2 or min(entries) < 1:
        raise ConverterError(f"the {role} must be {rank + 2} positive numbers, not {list(entries)}")
    batch, *inner, channels = channel_entry_last(entries, format_of(node))
    if batch != 1 or channels != 1:
        raise ConverterError(f"the {role} must be 1 for the batch and the channels")
    return inner


def window_of(node: TfNode, sizes: Sequence[Size], strides: Sequence[int] = ()) -> Window:
    """The window that a node states. `strides` is for an op that takes them as an operand."""
    rank, padding = len(sizes), node.attrs["padding"]
    amounts = node.attrs.get("explicit_paddings", ())
    pairs = list(zip(amounts[::2], amounts[1::2], strict=False))
    if padding not in ("SAME", "VALID") and (padding, len(pairs)) != ("EXPLICIT", rank + 2):
        raise ConverterError(f"the padding {padding} {list(amounts)} is invalid")
    dilations = node.attrs.get("dilations") or node.attrs.get("rates") or [1] * (rank + 2)
    return Window(
        sizes,
        spatial(node, strides or node.attrs["strides"], rank, "strides"),
        spatial(node, dilations, rank, "dilations"),
        padding,
        channel_entry_last(pairs, format_of(node))[1:-1],
    )


def bias_add(b: Builder, x: Value, bias: Value, *, data_format: str = "NHWC") -> Value:
    return b.ADD(x, per_channel(b, bias, x, data_format))


def normalize(
    b: Builder,
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    epsilon: float,
    data_format: str = "NHWC",
) -> Value:
    """One MUL and one ADD of constants, if the statistics are constant and allow it."""
    factor = b.MUL(scale, b.RSQRT(b.ADD(variance, epsilon)))
    wide, shift = b.cast(x, scale.dtype), b.MUL(mean, factor)
    if shift.constant and np.all(np.abs(shift.array()) < _MOST_DEVIATIONS):
        offset = b.SUB(offset, shift)
    else:
        wide = b.SUB(wide, per_channel(b, mean, x, data_format))
    scaled = b.MUL(wide, per_channel(b, factor, x, data_format))
    return b.cast(bias_add(b, scaled, offset, data_format=data_format), x.dtype)
