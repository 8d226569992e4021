"""Rows of any length in one vector. Their splits say where each starts, and where the last ends."""

from __future__ import annotations

from converter.compose.indexing import extent
from converter.compose.layout import pad
from converter.compose.segments import segment_sizes
from converter.ir import Value
from converter.ir.types import I32, I64
from converter.rewrite.builder import Builder, Size


def starts_and_lengths(b: Builder, splits: Value) -> tuple[Value, Value]:
    splits = b.cast(splits, I32)
    starts = b.slice(splits, 0, 0, -1)
    return starts, b.SUB(b.slice(splits, 0, 1, None), starts)


def splits_of(b: Builder, lengths: Value) -> Value:
    """The sum of the elements ahead of each one, and then the sum of all."""
    return b.CUMSUM(pad(b, lengths, [(1, 0)]), 0)


def coordinates(b: Builder, splits: Value) -> tuple[Value, Value]:
    """Each value's row, and its place in that row."""
    splits = b.cast(splits, I32)
    total = b.index(splits, 0, -1)
    ends_here = segment_sizes(b, b.slice(splits, 0, 1, None), b.ADD(total, 1))
    rows = b.slice(b.CUMSUM(ends_here, 0), 0, 0, -1)
    return rows, b.SUB(b.iota(total), b.GATHER(splits, rows))


def longest(b: Builder, lengths: Value) -> Size:
    return extent(b, b.SUB(lengths, 1))


def row_sums(b: Builder, integers: Value, splits: Value) -> Value:
    totals = b.GATHER(splits_of(b, integers), splits)
    return b.SUB(b.slice(totals, 0, 1, None), b.slice(totals, 0, 0, -1))


def kept_splits(b: Builder, is_kept: Value, splits: Value) -> Value:
    """The splits of the rows once the other values are gone."""
    return b.GATHER(splits_of(b, b.cast(is_kept, I32)), splits)


def sparse_layout(b: Builder, splits: Value) -> tuple[Value, Value]:
    """The int64 indices and shape of the sparse matrix that has these rows."""
    lengths = starts_and_lengths(b, splits)[1]
    shape = b.vector([b.dim(lengths, 0), longest(b, lengths)])
    return b.cast(b.stack(coordinates(b, splits), 1), I64), b.cast(shape, I64)
