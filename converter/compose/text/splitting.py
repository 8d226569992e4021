"""Cutting strings into parts."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from converter.compose.elementwise import clip
from converter.compose.indexing import true_positions
from converter.compose.layout import pad
from converter.compose.rows import coordinates, kept_splits, splits_of, starts_and_lengths
from converter.compose.text.spans import WHITESPACE, Bytes, Text, bytes_of, is_among, picked
from converter.ir import Value
from converter.rewrite.builder import Builder


class Parts(NamedTuple):
    """Spans of a text's bytes, with a row of them for each of its strings."""

    text: Text
    splits: Value


def ends_of(b: Builder, text: Text) -> Value:
    return b.ADD(text.starts, text.lengths)


def between(b: Builder, data: Value, starts: Value, ends: Value) -> Text:
    return Text(data, starts, b.SUB(ends, starts))


def _at_or_past(b: Builder, vector: Value, indices: Value) -> Value:
    """An index may be one past the end."""
    return b.GATHER(pad(b, vector, [(0, 1)]), indices)


def single_bytes(b: Builder, whole: Bytes, members: Container[int]) -> Parts:
    return marked_bytes(b, whole, is_among(b, whole.codes, members))


def marked_bytes(b: Builder, whole: Bytes, is_member: Value) -> Parts:
    starts = true_positions(b, is_member)
    text = Text(whole.data, starts, b.fill_like(starts, 1), 1)
    return Parts(text, kept_splits(b, is_member, whole.splits))


def kept(b: Builder, parts: Parts, is_kept: Value) -> Parts:
    text = picked(b, parts.text, true_positions(b, is_kept))
    return Parts(text, kept_splits(b, is_kept, parts.splits))


def gaps(b: Builder, whole: Bytes, parts: Parts) -> Parts:
    """What lies ahead of each part, and after a string's last."""
    splits = b.ADD(parts.splits, b.iota(b.dim(parts.splits, 0)))
    rows, places = coordinates(b, splits)
    following = b.SUB(b.iota(b.dim(rows, 0)), rows)
    after_part = b.GATHER(pad(b, ends_of(b, parts.text), [(1, 0)]), following)
    starts = b.where(b.EQUAL(places, 0), b.GATHER(whole.splits, rows), after_part)
    row_ends, last_parts = (b.GATHER(each, b.ADD(rows, 1)) for each in (whole.splits, parts.splits))
    ends = b.where(
        b.LESS(following, last_parts), _at_or_past(b, parts.text.starts, following), row_ends
    )
    return Parts(between(b, whole.data, starts, ends), splits)


def without_empty(b: Builder, parts: Parts) -> Parts:
    return kept(b, parts, b.GREATER(parts.text.lengths, 0))


def with_remainder(b: Builder, whole: Bytes, parts: Parts, most: int, *, even_empty: bool) -> Parts:
    """A string's first `most` parts, and all from the next one on as one."""
    firsts, counts = starts_and_lengths(b, parts.splits)
    has_remainder = b.GREATER_EQUAL(counts, most if even_empty else most + 1)
    splits = splits_of(b, b.where(has_remainder, most + 1, counts))
    rows, places = coordinates(b, splits)
    chosen, row_ends = b.ADD(b.GATHER(firsts, rows), places), b.GATHER(whole.splits, b.ADD(rows, 1))
    exists = b.LESS(places, b.GATHER(counts, rows))
    starts = b.where(exists, _at_or_past(b, parts.text.starts, chosen), row_ends)
    ends = b.where(b.LESS(places, most), _at_or_past(b, ends_of(b, parts.text), chosen), row_ends)
    return Parts(between(b, whole.data, starts, ends), splits)


def stripped(b: Builder, text: Text) -> Text:
    whole = bytes_of(b, text)
    is_solid = b.LOGICAL_NOT(is_among(b, whole.codes, WHITESPACE))
    solid = true_positions(b, is_solid)
    firsts, counts = starts_and_lengths(b, kept_splits(b, is_solid, whole.splits))
    starts = _at_or_past(b, solid, firsts)
    ends = b.GATHER(pad(b, b.ADD(solid, 1), [(1, 0)]), b.ADD(firsts, counts))
    return between(b, whole.data, starts, b.where(b.GREATER(counts, 0), ends, starts))


def _cropped(b: Builder, size: Value, start: Value, count: Value) -> tuple[Value, Value]:
    start = clip(b, b.where(b.LESS(start, 0), b.ADD(start, size), start), 0, size)
    return start, clip(b, count, 0, b.SUB(size, start))


def byte_range(b: Builder, text: Text, start: Value, count: Value) -> Text:
    """A negative start counts from the end, and a negative count takes all."""
    start, count = _cropped(b, text.lengths, start, b.where(b.LESS(count, 0), text.lengths, count))
    return Text(text.data, b.ADD(text.starts, start), count, text.limit)


def character_range(b: Builder, text: Text, start: Value, count: Value) -> Text:
    """A character starts at a string's first byte, and at any other that does not continue one."""
    whole = bytes_of(b, text)
    is_first = b.LOGICAL_OR(starts_character(b, whole), b.EQUAL(whole.places, 0))
    bounds = b.concat([true_positions(b, is_first), b.slice(whole.splits, 0, -1, None)], 0)
    firsts, sizes = starts_and_lengths(b, kept_splits(b, is_first, whole.splits))
    start, count = _cropped(b, sizes, start, count)
    first = b.ADD(firsts, start)
    return between(b, whole.data, b.GATHER(bounds, first), b.GATHER(bounds, b.ADD(first, count)))


def starts_character(b: Builder, whole: Bytes) -> Value:
    return is_among(b, whole.codes, {*range(0x80), *range(0xC0, 0x100)})
