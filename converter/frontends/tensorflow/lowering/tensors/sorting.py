"""Sorting, searching, and finding distinct elements."""

from __future__ import annotations

from converter.compose.elementwise import is_finite, is_within
from converter.compose.indexing import extent, true_positions
from converter.compose.layout import flatten, never_empty
from converter.compose.loops import repeat
from converter.compose.segments import segment_sizes
from converter.compose.sizes import axis_of, saturate
from converter.compose.sorting import bisect
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import DType, Value
from converter.ir.types import I32, I64
from converter.rewrite.builder import Builder


@lowers("TopKV2", ignores="sorted")
def top_k_v2(b: Builder, x: Value, k: Value, *, index_type: DType) -> list[Value]:
    values, positions = b.emit_all("TOPK_V2", x, b.cast(k, I32))
    return [values, b.cast(positions, index_type)]


@lowers(
    "ApproxTopK",
    limits="The search is exact, and `aggregate_to_topk` must be true.",
    ignores="recall_target reduction_input_size_override",
)
def approximate_top_k(
    b: Builder, x: Value, *, k: int, reduction_dimension: int, is_max_k: bool
) -> list[Value]:
    x = b.move_axis(x, reduction_dimension, -1)
    values, positions = b.emit_all("TOPK_V2", x if is_max_k else b.NEG(x), k)
    results = values if is_max_k else b.NEG(values), positions
    return [b.move_axis(each, -1, reduction_dimension) for each in results]


@lowers("NthElement")
def nth_element(b: Builder, x: Value, n: Value, *, reverse: bool) -> Value:
    count = b.ADD(n, 1) if reverse else b.SUB(b.dim(x, -1), n)
    return b.index(b.TOPK_V2(x, count), -1, -1)


@lowers("InTopK", "InTopKV2")
def in_top_k(b: Builder, scores: Value, targets: Value, *operands: Value, k: int = 0) -> Value:
    is_class = is_within(b, targets, b.cast(b.const(b.dim(scores, 1)), targets.dtype))
    columns = b.expand(b.where(is_class, targets, 0), 1)
    own = b.GATHER(never_empty(b, scores, 1), columns, axis=1, batch_dims=1)
    better = b.SUM(b.cast(b.GREATER(scores, own), I32), [1])
    is_sound = b.LOGICAL_AND(is_class, b.REDUCE_ALL(is_finite(b, scores), [1]))
    return b.LOGICAL_AND(is_sound, b.LESS(better, saturate(b, operands[0]) if operands else k))


@lowers("LowerBound", "UpperBound")
def bound(b: Builder, rows: Value, values: Value, *, node: TfNode, out_type: DType) -> Value:
    return b.cast(bisect(b, rows, values, past_equals=node.op == "UpperBound"), out_type)


@lowers("Bucketize")
def bucketize(b: Builder, x: Value, *, boundaries: list[float]) -> Value:
    if not boundaries:
        return b.fill(b.shape(x), 0, I32)
    return b.BUCKETIZE(x, boundaries=tuple(boundaries))


def _distinct(b: Builder, x: Value) -> list[Value]:
    """The distinct elements in order of appearance, and each element's int32 place among them."""
    x = x if x.type.dims else flatten(b, x)
    return b.emit_all("UNIQUE", x, idx_out_type=I32)


def _distinct_slices(b: Builder, x: Value, axis: int) -> list[Value]:
    """Slices are equal where they fall into the same group by each of their elements in turn."""
    slices = b.move_axis(x, axis, 0)
    count, *sizes = b.dims(slices)
    columns = b.reshape(slices, [count, b.product(sizes)])

    def split_groups(b: Builder, column: Value, places: Value) -> list[Value]:
        own = b.cast(_distinct(b, b.GATHER(columns, column, axis=1))[1], I64)
        pairs = b.ADD(b.MUL(b.cast(places, I64), 2**31), own)
        return [_distinct(b, pairs)[1]]

    (places,) = repeat(b, b.dim(columns, 1), split_groups, [b.fill([count], 0, I32)])
    firsts = b.UNSORTED_SEGMENT_MIN(b.iota(count), places, extent(b, places))
    return [b.GATHER(x, firsts, axis=axis), places]


@lowers(
    *("Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2"),
    limits="The axis must be constant.",
)
def unique(b: Builder, x: Value, *axes: Value, node: TfNode, out_idx: DType) -> list[Value]:
    axis = axis_of(axes[0], x.rank) if axes and x.rank > 1 else None
    values, places = _distinct(b, x) if axis is None else _distinct_slices(b, x, axis)
    counts = [segment_sizes(b, places, b.dim(values, axis or 0))] if "Counts" in node.op else []
    return [values, *(b.cast(each, out_idx) for each in (places, *counts))]


@lowers("ListDiff")
def list_diff(b: Builder, x: Value, unwanted: Value, *, out_idx: DType) -> list[Value]:
    # Listed first, the unwanted elements take the lowest places.
    places, count = _distinct(b, b.concat([unwanted, x], 0))[1], b.dim(unwanted, 0)
    first_wanted = extent(b, b.slice(places, 0, 0, count))
    kept = true_positions(b, b.GREATER_EQUAL(b.slice(places, 0, count, None), first_wanted))
    return [b.GATHER(x, kept), b.cast(kept, out_idx)]
