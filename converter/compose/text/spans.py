"""A vector of strings as spans of bytes. Cutting or rearranging strings moves no byte."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from converter.compose.layout import flatten, pad
from converter.compose.rows import coordinates, longest, splits_of
from converter.compose.sizes import plus
from converter.ir import Array, Value
from converter.ir.types import I32, U8
from converter.rewrite.builder import Builder, Size

WHITESPACE = b" \t\n\v\f\r"
# A larger constant is a vocabulary, of which a call should copy only the words that it picked.
_MOST_COPIED_BYTES = 4096


class Text(NamedTuple):
    """String i is `data[starts[i]:][:lengths[i]]`. Spans may overlap, and come in any order."""

    data: Value
    starts: Value
    lengths: Value
    # No string is longer, where that is known.
    limit: int | None = None
    # Whether `data` is just the strings, one after another.
    is_packed: bool = False


class Bytes(NamedTuple):
    """All the bytes of a text, in order."""

    data: Value
    splits: Value
    # For each byte: its int32 value, its string, and its place in that string.
    codes: Value
    rows: Value
    places: Value


def constant(b: Builder, strings: Sequence[bytes] | Array) -> Text:
    lengths = np.fromiter(map(len, strings), I32, len(strings))
    data = np.frombuffer(b"".join(strings), U8)
    starts = np.cumsum(lengths, dtype=I32) - lengths
    return Text(b.const(data), b.const(starts), b.const(lengths), int(lengths.max(initial=0)), True)


def repeated(b: Builder, string: bytes, count: Size) -> Text:
    starts, lengths = (b.fill([count], each, I32) for each in (0, len(string)))
    return Text(b.const(np.frombuffer(string, U8)), starts, lengths, len(string))


def from_lengths(b: Builder, data: Value, lengths: Value, limit: int | None = None) -> Text:
    return Text(data, b.slice(splits_of(b, lengths), 0, 0, -1), lengths, limit, True)


def from_matrix(b: Builder, codes: Value, columns: Size, lengths: Value) -> Text:
    """One string in each row, which starts at its own column."""
    count, width = b.dims(codes)
    starts = b.ADD(b.MUL(b.iota(count), width), columns)
    limit = width if isinstance(width, int) else None
    return Text(flatten(b, b.cast(codes, U8)), starts, lengths, limit)


def from_padded(b: Builder, rows: Value) -> Text:
    """As in NumPy, a string ends after the last byte of its row that is not zero."""
    ends = b.ADD(b.iota(b.dim(rows, 1)), 1)
    is_used = b.NOT_EQUAL(b.cast(rows, I32), 0)
    # The column of zeros is for rows without any byte.
    used_ends = pad(b, b.MUL(b.cast(is_used, I32), ends), [(0, 0), (0, 1)])
    return from_matrix(b, rows, 0, b.REDUCE_MAX(used_ends, [1]))


def to_padded(b: Builder, text: Text, width: Size | None = None) -> Value:
    """One string in each row, followed by zeros. NumPy has no strings of width 0."""
    columns = b.iota(b.MAXIMUM(longest(b, text.lengths), 1) if width is None else width)
    is_used = b.LESS(columns, b.expand(text.lengths, 1))
    positions = b.where(is_used, b.ADD(b.expand(text.starts, 1), columns), b.dim(text.data, 0))
    return b.GATHER(with_slack(b, text, 1).data, positions)


def with_slack(b: Builder, text: Text, count: int) -> Text:
    """The same strings, past any of which this many bytes can be read."""
    return text._replace(
        data=b.concat([text.data, b.const(np.zeros(count, U8))], 0), is_packed=False
    )


def picked(b: Builder, text: Text, indices: Value) -> Text:
    return Text(
        text.data, b.GATHER(text.starts, indices), b.GATHER(text.lengths, indices), text.limit
    )


def shortened(text: Text, lengths: Value) -> Text:
    return text._replace(lengths=lengths, is_packed=False)


def bytes_of(b: Builder, text: Text) -> Bytes:
    splits = splits_of(b, text.lengths)
    rows, places = coordinates(b, splits)
    data = text.data
    if not text.is_packed:
        data = b.GATHER(data, b.ADD(b.GATHER(text.starts, rows), places))
    return Bytes(data, splits, b.cast(data, I32), rows, places)


def packed(b: Builder, text: Text) -> Text:
    if text.is_packed:
        return text
    return from_lengths(b, bytes_of(b, text).data, text.lengths, text.limit)


def is_among(b: Builder, codes: Value, members: Container[int]) -> Value:
    return b.GATHER(np.array([code in members for code in range(256)]), codes)


def on_common_data(b: Builder, texts: Sequence[Text]) -> list[Text]:
    """The same texts as spans of one vector, so that their strings can be mixed."""
    if len(_vectors(texts)) > 1:
        texts = [packed(b, text) if _is_in_vocabulary(text) else text for text in texts]
    offsets: dict[Value, Size] = {}
    total: Size = 0
    for data in _vectors(texts):
        offsets[data], total = total, plus(b, total, b.dim(data, 0))
    common = b.concat(list(offsets) or [texts[0].data], 0)

    def moved(text: Text) -> Text:
        offset = offsets.get(text.data, 0)
        starts = text.starts if offset == 0 else b.ADD(text.starts, offset)
        return Text(common, starts, text.lengths, text.limit)

    return [moved(text) for text in texts]


def _vectors(texts: Sequence[Text]) -> list[Value]:
    return list(dict.fromkeys(text.data for text in texts if text.data.shape != (0,)))


def _is_in_vocabulary(text: Text) -> bool:
    return text.data.constant is not None and text.data.constant.size > _MOST_COPIED_BYTES


def common_limit(texts: Sequence[Text]) -> int | None:
    limits = [text.limit for text in texts if text.limit is not None]
    return max(limits) if len(limits) == len(texts) else None


def appended(b: Builder, texts: Sequence[Text]) -> Text:
    """The strings of each text in turn."""
    texts = on_common_data(b, texts)
    starts = b.concat([text.starts for text in texts], 0)
    lengths = b.concat([text.lengths for text in texts], 0)
    return Text(texts[0].data, starts, lengths, common_limit(texts))


def selected(b: Builder, condition: Value, if_true: Text, if_false: Text) -> Text:
    first, second = texts = on_common_data(b, [if_true, if_false])
    starts = b.where(condition, first.starts, second.starts)
    lengths = b.where(condition, first.lengths, second.lengths)
    return Text(first.data, starts, lengths, common_limit(texts))


def checked(b: Builder, integers: Value, is_malformed: Value) -> Value:
    """The integers, or a failed call. An index out of range is the one error that can be raised."""
    return b.ADD(integers, b.GATHER(np.zeros(1, integers.dtype), b.cast(is_malformed, I32)))
