"""Reductions over segments, and counting into bins."""

from __future__ import annotations

from collections.abc import Callable

from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.tensors.gather import extent
from converter.frontends.tensorflow.lowering.tensors.idioms import (
    align_leading,
    as_size,
    clip,
    flatten,
    merge_leading,
    pad,
)
from converter.ir import DType, Value
from converter.ir.types import I32, I64
from converter.rewrite.builder import Builder, Size

# (b, rows, a vector of int32 ids, the number of segments)
Reducer = Callable[[Builder, Value, Value, Size], Value]


def segment_sum(b: Builder, rows: Value, ids: Value, count: Size) -> Value:
    return b.UNSORTED_SEGMENT_SUM(rows, ids, count)


def segment_sizes(b: Builder, ids: Value, count: Size) -> Value:
    return segment_sum(b, b.fill_like(ids, 1), ids, count)


def _divisors(b: Builder, rows: Value, ids: Value, count: Size) -> Value:
    sizes = b.MAXIMUM(segment_sizes(b, ids, count), 1)
    return align_leading(b, b.cast(sizes, rows.dtype), rows.rank)


def _mean(b: Builder, rows: Value, ids: Value, count: Size) -> Value:
    return b.DIV(segment_sum(b, rows, ids, count), _divisors(b, rows, ids, count))


def _sum_over_root(b: Builder, rows: Value, ids: Value, count: Size) -> Value:
    return b.DIV(segment_sum(b, rows, ids, count), b.SQRT(_divisors(b, rows, ids, count)))


def _product(b: Builder, rows: Value, ids: Value, count: Size) -> Value:
    return b.UNSORTED_SEGMENT_PROD(rows, ids, count)


def _if_empty(op: str, filler: Callable[[DType], int | None]) -> Reducer:
    """A reduction that gives empty segments the filler for their type, where there is one."""

    def reduce(b: Builder, rows: Value, ids: Value, count: Size) -> Value:
        result, element = b.emit(op, rows, ids, count), filler(rows.dtype)
        if element is None:
            return result
        is_empty = align_leading(b, b.EQUAL(segment_sizes(b, ids, count), 0), rows.rank)
        return b.where(is_empty, element, result)

    return reduce


max_or_zero = _if_empty("UNSORTED_SEGMENT_MAX", lambda _: 0)
_min_or_zero = _if_empty("UNSORTED_SEGMENT_MIN", lambda _: 0)
# LiteRT reduces int64 as int32, whose extremes differ.
_max = _if_empty("UNSORTED_SEGMENT_MAX", {I64: -(2**63)}.get)
_min = _if_empty("UNSORTED_SEGMENT_MIN", {I64: 2**63 - 1}.get)


def _unsorted(reducer: Reducer) -> Callable[..., Value]:
    def lower(b: Builder, x: Value, ids: Value, count: Value) -> Value:
        rows = merge_leading(b, x, ids.rank)
        return reducer(b, rows, b.cast(flatten(b, ids), I32), as_size(b, count))

    return lower


def _sorted(reducer: Reducer) -> Callable[..., Value]:
    def lower(b: Builder, rows: Value, ids: Value) -> Value:
        ids = b.cast(ids, I32)
        return reducer(b, rows, ids, extent(b, ids))

    return lower


def _sparse(reducer: Reducer) -> Callable[..., Value]:
    def lower(b: Builder, x: Value, indices: Value, ids: Value, *stated: Value) -> Value:
        ids = b.cast(ids, I32)
        count = as_size(b, *stated) if stated else extent(b, ids)
        return reducer(b, b.GATHER(x, indices), ids, count)

    return lower


def _sparse_gradient(power: float) -> Callable[..., Value]:
    """For a reduction that divided each segment's sum by this power of its size."""

    def lower(b: Builder, dy: Value, indices: Value, ids: Value, count: Value) -> Value:
        ids = b.cast(ids, I32)
        if power:
            dy = b.DIV(dy, b.POW(_divisors(b, dy, ids, b.dim(dy, 0)), power))
        return segment_sum(b, b.GATHER(dy, ids), b.cast(indices, I32), as_size(b, count))

    return lower


for _name, _reducer in {"Sum": segment_sum, "Prod": _product, "Max": _max, "Min": _min}.items():
    lowers(f"UnsortedSegment{_name}")(_unsorted(_reducer))
lowers("SegmentSum")(_sorted(segment_sum))
lowers("SegmentMean")(_sorted(_mean))
lowers("SegmentProd")(_sorted(_product))
lowers("SegmentMax")(_sorted(max_or_zero))
lowers("SegmentMin")(_sorted(_min_or_zero))
for _op, _reducer, _power in (
    ("SparseSegmentSum", segment_sum, 0.0),
    ("SparseSegmentMean", _mean, 1.0),
    ("SparseSegmentSqrtN", _sum_over_root, 0.5),
):
    lowers(_op, f"{_op}WithNumSegments", ignores="sparse_gradient")(_sparse(_reducer))
    lowers(f"{_op}Grad")(_sparse_gradient(_power))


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


@lowers("Bincount")
def bincount(b: Builder, values: Value, size: Value, weights: Value) -> Value:
    return count_into_bins(b, values, size, weights, False)


@lowers("DenseBincount")
def dense_bincount(
    b: Builder, values: Value, size: Value, weights: Value, *, binary_output: bool
) -> Value:
    rows = None
    if values.rank == 2:
        rows = b.expand(b.iota(b.dim(values, 0)), 1), b.dim(values, 0)
    return count_into_bins(b, values, size, weights, binary_output, rows)


@lowers("HistogramFixedWidth", limits="A float within rounding of an edge may fall on either side.")
def histogram(b: Builder, x: Value, bounds: Value, count: Value, *, dtype: DType) -> Value:
    low, high, bins = b.index(bounds, 0, 0), b.index(bounds, 0, 1), as_size(b, count)
    offsets = b.SUB(clip(b, flatten(b, x), low, high), low)
    places = b.DIV(b.MUL(offsets, b.cast(count, x.dtype)), b.SUB(high, low))
    return b.cast(segment_sizes(b, b.MINIMUM(b.cast(places, I32), b.SUB(bins, 1)), bins), dtype)
