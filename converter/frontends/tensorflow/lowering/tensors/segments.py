"""TensorFlow's segment ops, and its histograms."""

from __future__ import annotations

from collections.abc import Callable

from converter.compose.elementwise import clip
from converter.compose.indexing import extent
from converter.compose.layout import align_leading, flatten, merge_leading
from converter.compose.segments import (
    Reducer,
    count_into_bins,
    segment_reducer,
    segment_sizes,
    segment_sum,
)
from converter.compose.sizes import as_size
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import DType, Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder, Size


def _divisors(b: Builder, rows: Value, ids: Value, count: Size) -> Value:
    sizes = b.MAXIMUM(segment_sizes(b, ids, count), 1)
    return align_leading(b, b.cast(sizes, rows.dtype), rows.rank)


def _mean(b: Builder, rows: Value, ids: Value, count: Size) -> Value:
    return b.DIV(segment_sum(b, rows, ids, count), _divisors(b, rows, ids, count))


def _sum_over_root(b: Builder, rows: Value, ids: Value, count: Size) -> Value:
    return b.DIV(segment_sum(b, rows, ids, count), b.SQRT(_divisors(b, rows, ids, count)))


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


for _name, _if_empty in {"Sum": None, "Prod": None, "Max": 0, "Min": 0}.items():
    lowers(f"UnsortedSegment{_name}")(_unsorted(segment_reducer(_name.upper())))
    lowers(f"Segment{_name}")(_sorted(segment_reducer(_name.upper(), _if_empty)))
lowers("SegmentMean")(_sorted(_mean))
for _op, _reducer, _power in (
    ("SparseSegmentSum", segment_sum, 0.0),
    ("SparseSegmentMean", _mean, 1.0),
    ("SparseSegmentSqrtN", _sum_over_root, 0.5),
):
    lowers(_op, f"{_op}WithNumSegments", ignores="sparse_gradient")(_sparse(_reducer))
    lowers(f"{_op}Grad")(_sparse_gradient(_power))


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
