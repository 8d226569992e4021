"""Reductions over segments, and counting into bins."""

from __future__ import annotations

import math
from collections.abc import Callable

from converter.compose.layout import align_leading, flatten, pad
from converter.compose.sizes import as_size
from converter.ir import Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder, Size

# (b, rows, a vector of int32 ids, the number of segments)
Reducer = Callable[[Builder, Value, Value, Size], Value]


def segment_sum(b: Builder, rows: Value, ids: Value, count: Size) -> Value:
    return b.UNSORTED_SEGMENT_SUM(rows, ids, count)


def segment_sizes(b: Builder, ids: Value, count: Size) -> Value:
    return segment_sum(b, b.fill_like(ids, 1), ids, count)


def segment_extreme(b: Builder, op: str, rows: Value, ids: Value, count: Size) -> Value:
    """The MAX or MIN of each segment. The builtins start from a finite float, and may return it."""
    result = b.emit(f"UNSORTED_SEGMENT_{op}", rows, ids, count)
    if rows.dtype.kind != "f":
        return result
    weakest = -math.inf if op == "MAX" else math.inf
    others = segment_sum(b, b.cast(b.NOT_EQUAL(rows, weakest), I32), ids, count)
    return b.where(b.EQUAL(others, 0), weakest, result)


def extreme_or_zero(op: str) -> Reducer:
    """With 0 for an empty segment."""

    def reduce(b: Builder, rows: Value, ids: Value, count: Size) -> Value:
        is_empty = align_leading(b, b.EQUAL(segment_sizes(b, ids, count), 0), rows.rank)
        return b.where(is_empty, 0, segment_extreme(b, op, rows, ids, count))

    return reduce


def count_into_bins(
    b: Builder,
    values: Value,
    size: Value,
    weights: Value,
    is_binary: bool,
    rows: tuple[Value, Size] | None = None,
) -> Value:
    """`rows` holds each value's row and the number of rows, where each row has its own bins."""
    width = as_size(b, size)
    ids = b.cast(values, I32)
    bins = [width]
    if rows:
        ids, bins = b.ADD(ids, b.MUL(rows[0], width)), [rows[1], width]
    # Values past the last bin are dropped, as negative segment ids are.
    ids = flatten(b, b.where(b.LESS(values, b.cast(b.const(width), values.dtype)), ids, -1))
    if is_binary or weights.type.size == 0:
        counts = segment_sizes(b, ids, b.product(bins))
        totals = b.cast(b.MINIMUM(counts, 1) if is_binary else counts, weights.dtype)
    else:
        weights = flatten(b, weights)
        if not weights.type.is_static:
            # Weights that turn out to be empty mean ones.
            weights = pad(b, weights, [(0, b.SUB(b.dim(ids, 0), b.dim(weights, 0)))], 1)
        totals = segment_sum(b, weights, ids, b.product(bins))
    return b.reshape(totals, bins)
