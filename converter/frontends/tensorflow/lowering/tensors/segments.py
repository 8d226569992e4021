"""TensorFlow's segment ops, and its histograms."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from converter.compose.elementwise import clip
from converter.compose.indexing import extent
from converter.compose.layout import align_leading, flatten, merge_leading
from converter.compose.segments import (
    Reducer,
    count_into_bins,
    extreme_or_zero,
    segment_sizes,
    segment_sum,
)
from converter.compose.sizes import as_size, saturate
from converter.compose.sorting import bisect, distinct_rows
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Array, DType, Value
from converter.ir.types import F32, F64, I32, I64
from converter.rewrite.builder import Builder, Size

_MOST_STORED_BINS = 2**16


def _builtin(op: str) -> Reducer:
    return lambda b, *operands: b.emit(f"UNSORTED_SEGMENT_{op}", *operands)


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
        return reducer(b, rows, saturate(b, flatten(b, ids)), as_size(b, count))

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


def _gradient_of_used_rows(power: float) -> Callable[..., list[Value]]:
    def lower(b: Builder, dy: Value, indices: Value, ids: Value, _count: Value) -> list[Value]:
        used, places = distinct_rows(b, b.expand(indices, 1), 1)
        rows = _sparse_gradient(power)(b, dy, places, ids, b.const(b.dim(used, 0)))
        return [rows, b.squeeze(used, 1)]

    return lower


for _name in ("Sum", "Prod", "Max", "Min"):
    lowers(f"UnsortedSegment{_name}")(_unsorted(_builtin(_name.upper())))
lowers("SegmentSum")(_sorted(segment_sum))
lowers("SegmentProd")(_sorted(_builtin("PROD")))
lowers("SegmentMax")(_sorted(extreme_or_zero("MAX")))
lowers("SegmentMin")(_sorted(extreme_or_zero("MIN")))
lowers("SegmentMean")(_sorted(_mean))
for _op, _reducer, _power in (
    ("SparseSegmentSum", segment_sum, 0.0),
    ("SparseSegmentMean", _mean, 1.0),
    ("SparseSegmentSqrtN", _sum_over_root, 0.5),
):
    lowers(_op, f"{_op}WithNumSegments", ignores="sparse_gradient")(_sparse(_reducer))
    lowers(f"{_op}Grad")(_sparse_gradient(_power))
    lowers(f"{_op}GradV2")(_gradient_of_used_rows(_power))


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


def _bin_starts(low: float, step: float, count: int, dtype: DType) -> Array:
    """The least value in each bin but the first, by TensorFlow's arithmetic in float64."""
    numbers = np.arange(1, count)
    nearest = (low + numbers * step).astype(dtype)
    after = np.nextafter(nearest, dtype.type(np.inf)) if dtype.kind == "f" else nearest + 1
    return np.where((nearest.astype(F64) - low) / step < numbers, after, nearest)


def _known_bins(b: Builder, x: Value, low: float, high: float, count: int) -> Value:
    """Division finds the nearest edge between two bins, and a comparison the side of it."""
    step = high / count - low / count
    starts = _bin_starts(low, step, count, x.dtype)
    if count == 1 or not 1e-30 < step < 1e30 or x.dtype not in (F32, I64):
        return bisect(b, b.const(starts[None]), x, past_equals=True)
    nearest = b.cast(b.SUB(b.DIV(b.cast(b.SUB(x, low), F32), step), 0.5), I32)
    edges = clip(b, nearest, 0, count - 2)
    return b.ADD(edges, b.cast(b.GREATER_EQUAL(x, b.GATHER(starts, edges)), I32))


def _computed_bin_starts(b: Builder, span: Value, count: Size) -> Value:
    """In an order of operations that cannot overflow."""
    numbers, bins = (
        b.cast(b.const(x), span.dtype) for x in (b.slice(b.iota(count), 0, 1, None), count)
    )
    if span.dtype.kind == "f":
        return b.MUL(numbers, b.DIV(span, bins))
    shortfall = b.FLOOR_DIV(b.NEG(b.MUL(numbers, b.FLOOR_MOD(span, bins))), bins)
    return b.SUB(b.MUL(numbers, b.FLOOR_DIV(span, bins)), shortfall)


@lowers(
    "HistogramFixedWidth",
    limits="If the bins are computed, a value on an edge may fall on either side.",
)
def histogram(b: Builder, x: Value, bounds: Value, count: Value, *, dtype: DType) -> Value:
    if x.dtype.kind != "f":
        x, bounds = b.cast(x, I64), b.cast(bounds, I64)
    low, high, bins = b.index(bounds, 0, 0), b.index(bounds, 0, 1), as_size(b, count)
    x = clip(b, b.reshape(x, [1, -1]), low, high)
    if bounds.constant and isinstance(bins, int) and 0 < bins <= _MOST_STORED_BINS:
        places = _known_bins(b, x, low.array().item(), high.array().item(), bins)
    else:
        starts = _computed_bin_starts(b, b.SUB(high, low), bins)
        places = bisect(b, b.expand(starts, 0), b.SUB(x, low), past_equals=True)
    return b.cast(segment_sizes(b, flatten(b, places), bins), dtype)
