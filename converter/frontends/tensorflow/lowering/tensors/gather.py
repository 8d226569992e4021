"""Reading and writing elements by index."""

from __future__ import annotations

from collections.abc import Callable

from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.tensors.idioms import (
    align_leading,
    as_size,
    as_sizes,
    axis_of,
    flatten,
    is_within,
    merge_leading,
    pad,
    true_positions,
    zero,
)
from converter.ir import Value
from converter.ir.types import I32, I64
from converter.rewrite.builder import Builder, Size

# Combines the rows of a tensor with updates: (b, tensor, int32 row numbers, updates).
RowUpdate = Callable[[Builder, Value, Value, Value], Value]


def _as_indices(b: Builder, indices: Value) -> Value:
    return indices if indices.dtype == I64 else b.cast(indices, I32)


@lowers("Gather", ignores="validate_indices")
def gather(b: Builder, x: Value, indices: Value) -> Value:
    return b.GATHER(x, _as_indices(b, indices))


@lowers("GatherV2", limits="The axis must be constant.")
def gather_v2(b: Builder, x: Value, indices: Value, axis: Value, *, batch_dims: int) -> Value:
    batch_dims += indices.rank if batch_dims < 0 else 0
    along = axis.ints("the axis")[0] if x.type.dims is None else axis_of(axis, x.rank)
    return b.GATHER(x, _as_indices(b, indices), axis=along, batch_dims=batch_dims)


def _depth(indices: Value) -> int:
    """How many axes each index addresses."""
    depth = indices.shape[-1]
    if not isinstance(depth, int):
        raise ConverterError(
            "the last dimension of its indices is unknown",
            "Give the input's shape with --input-shape.",
        )
    return depth


def row_numbers(b: Builder, indices: Value, sizes: list[Size]) -> Value:
    """For each index along the last axis, its int32 position in row-major order."""
    depth = _depth(indices)
    indices = b.cast(indices, I32)
    if depth == 1:
        return b.squeeze(indices, -1)
    strides = [b.product(sizes[axis + 1 : depth]) for axis in range(depth)]
    return b.SUM(b.MUL(indices, b.vector(strides)), [indices.rank - 1])


def _are_valid(b: Builder, indices: Value, sizes: list[Size]) -> Value:
    bounds = b.cast(b.vector(sizes[: _depth(indices)]), indices.dtype)
    return b.REDUCE_ALL(is_within(b, indices, bounds), [indices.rank - 1])


@lowers("GatherNd")
def gather_nd(b: Builder, x: Value, indices: Value, *, bad_indices_policy: str) -> Value:
    indices = _as_indices(b, indices)
    if indices.shape[-1] == 0:
        return b.broadcast_to(x, [*b.dims(indices)[:-1], *b.dims(x)])
    if bad_indices_policy != "IGNORE":
        return b.GATHER_ND(x, indices)
    valid = _are_valid(b, indices, b.dims(x))
    found = b.GATHER_ND(x, b.where(b.expand(valid, -1), indices, 0))
    return b.where(align_leading(b, valid, found.rank), found, zero(x.dtype))


def overwrite_rows(b: Builder, x: Value, rows: Value, updates: Value) -> Value:
    """Replace rows of `x`, in any dtype. Of several updates to one row, the last wins."""
    if rows.shape == (1,):
        return b.DYNAMIC_UPDATE_SLICE(x, updates, pad(b, rows, [(0, x.rank - 1)]))
    count = b.dim(x, 0)
    latest = b.UNSORTED_SEGMENT_MAX(b.ADD(b.iota(b.dim(rows, 0)), count), rows, count)
    return b.GATHER(b.concat([x, updates], 0), b.MAXIMUM(latest, b.iota(count)))


def _accumulate(op: str) -> RowUpdate:
    def update(b: Builder, x: Value, rows: Value, updates: Value) -> Value:
        return b.emit(op, x, b.SCATTER_ND(b.expand(rows, 1), updates, b.shape(x)))

    return update


def _keep_extreme(op: str, segment_op: str) -> RowUpdate:
    def update(b: Builder, x: Value, rows: Value, updates: Value) -> Value:
        extremes = b.GATHER(b.emit(segment_op, updates, rows, b.dim(x, 0)), rows)
        return overwrite_rows(b, x, rows, b.emit(op, b.GATHER(x, rows), extremes))

    return update


ROW_UPDATES: dict[str, RowUpdate] = {
    "Update": overwrite_rows,
    "Add": _accumulate("ADD"),
    "Sub": _accumulate("SUB"),
    "Max": _keep_extreme("MAXIMUM", "UNSORTED_SEGMENT_MAX"),
    "Min": _keep_extreme("MINIMUM", "UNSORTED_SEGMENT_MIN"),
}


def _as_rows(
    b: Builder, indices: Value, updates: Value, sizes: list[Size], policy: str
) -> tuple[Value, Value]:
    """The indices as a vector of row numbers, and one row of updates for each."""
    if indices.rank == 1:
        indices = b.expand(indices, 1) if updates.rank == len(sizes) else b.expand(indices, 0)
    rows = flatten(b, row_numbers(b, indices, sizes))
    updates = b.reshape(updates, [b.dim(rows, 0), *sizes[_depth(indices) :]])
    if policy != "IGNORE":
        return rows, updates
    kept = true_positions(b, flatten(b, _are_valid(b, indices, sizes)))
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


@lowers("InvertPermutation")
def invert_permutation(b: Builder, order: Value) -> Value:
    rows = b.expand(b.cast(order, I32), 1)
    return b.cast(b.SCATTER_ND(rows, b.iota(b.dim(order, 0)), b.shape(order)), order.dtype)


@lowers("OneHot")
def one_hot(b: Builder, indices: Value, depth: Value, on: Value, off: Value, *, axis: int) -> Value:
    return b.ONE_HOT(_as_indices(b, indices), depth, on, off, axis=axis)


@lowers("Where")
def where(b: Builder, condition: Value) -> Value:
    return b.WHERE(condition if condition.dtype.kind == "b" else b.NOT_EQUAL(condition, 0))


@lowers("DynamicPartition")
def dynamic_partition(b: Builder, x: Value, ids: Value, *, num_partitions: int) -> list[Value]:
    rows, ids = merge_leading(b, x, ids.rank), flatten(b, ids)
    return [b.GATHER(rows, true_positions(b, b.EQUAL(ids, each))) for each in range(num_partitions)]


def extent(b: Builder, ids: Value) -> Size:
    """One more than the largest of a vector of int32 ids, and 0 where there is none."""
    return as_size(b, b.ADD(b.REDUCE_MAX(b.concat([ids, b.const([-1])], 0), [0]), 1))


@lowers("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(b: Builder, *operands: Value) -> Value:
    half = len(operands) // 2
    pairs = list(zip(operands[:half], operands[half:], strict=True))
    rows = b.concat([flatten(b, indices) for indices, _ in pairs], 0)
    data = b.concat([merge_leading(b, part, indices.rank) for indices, part in pairs], 0)
    latest = b.UNSORTED_SEGMENT_MAX(b.iota(b.dim(rows, 0)), rows, extent(b, rows))
    # TensorFlow leaves a row that no index names undefined.
    return b.GATHER(data, b.MAXIMUM(latest, 0))
