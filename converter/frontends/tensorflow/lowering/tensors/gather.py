"""Reading and writing elements by index."""

from __future__ import annotations

from collections.abc import Callable

from converter.compose.axes import in_three_axes, with_middle_as
from converter.compose.indexing import (
    ROW_UPDATES,
    RowUpdate,
    are_in_range,
    extent,
    gather,
    gather_nd,
    index_depth,
    invert_permutation,
    row_numbers,
    true_positions,
    unravel_index,
)
from converter.compose.layout import flatten, merge_leading, pad_axis
from converter.compose.sizes import as_sizes
from converter.frontends.tensorflow.lowering.registry import lowers, lowers_to
from converter.ir import Value
from converter.ir.types import I32, STRING
from converter.rewrite.builder import Builder, Size

lowers("Gather", ignores="validate_indices")(gather)
lowers("InvertPermutation")(invert_permutation)
lowers("UnravelIndex")(unravel_index)


@lowers("GatherV2", limits="With `batch_dims`, the axis must be constant.")
def gather_v2(b: Builder, x: Value, indices: Value, axis: Value, *, batch_dims: int) -> Value:
    if not (axis.constant or batch_dims):
        taken = gather(b, in_three_axes(b, x, axis), flatten(b, indices), 1)
        return with_middle_as(b, taken, b.shape(indices), x, axis, x.rank + indices.rank - 1)
    return gather(b, x, indices, axis.ints("the axis")[0], batch_dims)


@lowers("GatherNd")
def gather_slices(b: Builder, x: Value, indices: Value, *, bad_indices_policy: str) -> Value:
    return gather_nd(b, x, indices, is_lenient=bad_indices_policy == "IGNORE")


def _as_rows(
    b: Builder, indices: Value, updates: Value, sizes: list[Size], policy: str
) -> tuple[Value, Value]:
    """The indices as a vector of row numbers, and one row of updates for each."""
    if indices.rank == 1:
        indices = b.expand(indices, 1) if updates.rank == len(sizes) else b.expand(indices, 0)
    rows = flatten(b, row_numbers(b, indices, sizes))
    updates = b.reshape(updates, [b.dim(rows, 0), *sizes[index_depth(indices) :]])
    if policy != "IGNORE":
        return rows, updates
    kept = true_positions(b, flatten(b, are_in_range(b, indices, sizes)))
    return b.GATHER(rows, kept), b.GATHER(updates, kept)


def _tensor_scatter(update: RowUpdate) -> Callable[..., Value]:
    def lower(
        b: Builder, x: Value, indices: Value, updates: Value, *, bad_indices_policy: str = ""
    ) -> Value:
        rows, updates = _as_rows(b, indices, updates, b.dims(x), bad_indices_policy)
        table = merge_leading(b, x, x.rank - updates.rank + 1)
        return b.reshape(update(b, table, rows, updates), b.dims(x))

    return lower


def _in_place(update: RowUpdate) -> Callable[..., Value]:
    def lower(b: Builder, x: Value, rows: Value, updates: Value) -> Value:
        return update(b, x, b.FLOOR_MOD(rows, b.dim(x, 0)), updates)

    return lower


_UNCHECKED = "An index that is out of range is not reported, as TensorFlow would."
for _name, _update in ROW_UPDATES.items():
    lowers(f"TensorScatter{_name}", limits=_UNCHECKED)(_tensor_scatter(_update))
for _name in ("Update", "Add", "Sub"):
    lowers(f"Inplace{_name}")(_in_place(ROW_UPDATES[_name]))
lowers("ScatterNdNonAliasingAdd", limits=_UNCHECKED)(_tensor_scatter(ROW_UPDATES["Add"]))


@lowers("ScatterNd")
def scatter_nd(
    b: Builder, indices: Value, updates: Value, shape: Value, *, bad_indices_policy: str
) -> Value:
    if indices.rank > 1 and bad_indices_policy != "IGNORE":
        return b.SCATTER_ND(b.cast(indices, I32), updates, b.vector(shape))
    sizes = as_sizes(b, shape)
    rows, updates = _as_rows(b, indices, updates, sizes, bad_indices_policy)
    depth = len(sizes) - updates.rank + 1
    table = b.vector([b.product(sizes[:depth]), *sizes[depth:]])
    return b.reshape(b.SCATTER_ND(b.expand(rows, 1), updates, table), sizes)


@lowers("Where")
def where(b: Builder, condition: Value) -> Value:
    return b.WHERE(condition if condition.dtype.kind == "b" else b.NOT_EQUAL(condition, 0))


@lowers("DynamicPartition")
def dynamic_partition(b: Builder, x: Value, ids: Value, *, num_partitions: int) -> list[Value]:
    rows, ids = merge_leading(b, x, ids.rank), flatten(b, ids)
    return [b.GATHER(rows, true_positions(b, b.EQUAL(ids, each))) for each in range(num_partitions)]


@lowers("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(b: Builder, *operands: Value) -> Value:
    half = len(operands) // 2
    pairs = list(zip(operands[:half], operands[half:], strict=True))
    rows = b.concat([flatten(b, indices) for indices, _ in pairs], 0)
    data = b.concat([merge_leading(b, part, indices.rank) for indices, part in pairs], 0)
    latest = b.UNSORTED_SEGMENT_MAX(b.iota(b.dim(rows, 0)), rows, extent(b, rows))
    if data.dtype == STRING or (latest.constant and (latest.array() >= 0).all()):
        return b.GATHER(data, b.MAXIMUM(latest, 0))
    # A row that no index names is zero.
    return b.GATHER(pad_axis(b, data, 0, 1, 0), b.ADD(b.MAXIMUM(latest, -1), 1))


lowers_to("ONE_HOT", "OneHot", axis="axis")
