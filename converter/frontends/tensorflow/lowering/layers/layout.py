"""TensorFlow's data formats. TFLite's layers all have their channels last."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from converter.errors import ConverterError
from converter.ir import Value
from converter.rewrite.builder import Builder

Item = TypeVar("Item")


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
