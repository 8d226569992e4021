"""Reading and writing elements by index."""

from __future__ import annotations

from collections.abc import Callable

from converter.compose.elementwise import is_within, zero
from converter.compose.layout import align_leading, flatten, pad
from converter.compose.segments import segment_extreme
from converter.compose.sizes import as_size, length
from converter.errors import ConverterError
from converter.ir import Value
from converter.ir.dims import normalize_axis
from converter.ir.types import I32, I64
from converter.rewrite.builder import Builder, Size

# Combines the rows of a tensor with updates: (b, tensor, int32 row numbers, updates).
RowUpdate = Callable[[Builder, Value, Value, Value], Value]


def _as_indices(b: Builder, indices: Value) -> Value:
    return indices if indices.dtype == I64 else b.cast(indices, I32)


def true_positions(b: Builder, mask: Value) -> Value:
    """The int32 positions at which a vector is true."""
    return b.cast(flatten(b, b.WHERE(mask)), I32)


def extent(b: Builder, ids: Value) -> Size:
    """One more than the largest of a vector of int32 ids, and 0 where there is none."""
    return as_size(b, b.ADD(b.REDUCE_MAX(b.concat([ids, b.const([-1])], 0), [0]), 1))


def index_depth(indices: Value) -> int:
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
    depth = index_depth(indices)
    indices = b.cast(indices, I32)
    if depth == 1:
        return b.squeeze(indices, -1)
    strides = [b.product(sizes[axis + 1 : depth]) for axis in range(depth)]
    return b.SUM(b.MUL(indices, b.vector(strides)), [indices.rank - 1])


def are_in_range(b: Builder, indices: Value, sizes: list[Size]) -> Value:
    bounds = b.cast(b.vector(sizes[: index_depth(indices)]), indices.dtype)
    return b.REDUCE_ALL(is_within(b, indices, bounds), [indices.rank - 1])


def gather(b: Builder, x: Value, indices: Value, axis: int = 0, batch_dims: int = 0) -> Value:
    batch_dims += indices.rank if batch_dims < 0 else 0
    along = axis if x.type.dims is None else normalize_axis(axis, x.rank)
    return b.GATHER(x, _as_indices(b, indices), axis=along, batch_dims=batch_dims)


def gather_nd(b: Builder, x: Value, indices: Value, *, is_lenient: bool = False) -> Value:
    """If it is lenient, an index that is out of range reads zeros."""
    indices = _as_indices(b, indices)
    if indices.shape[-1] == 0:
        return b.broadcast_to(x, [*b.dims(indices)[:-1], *b.dims(x)])
    if not is_lenient:
        return b.GATHER_ND(x, indices)
    valid = are_in_range(b, indices, b.dims(x))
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


def _keep_extreme(op: str) -> RowUpdate:
    def update(b: Builder, x: Value, rows: Value, updates: Value) -> Value:
        extremes = b.GATHER(segment_extreme(b, op, updates, rows, b.dim(x, 0)), rows)
        return overwrite_rows(b, x, rows, b.emit(f"{op}IMUM", b.GATHER(x, rows), extremes))

    return update


ROW_UPDATES: dict[str, RowUpdate] = {
    "Update": overwrite_rows,
    "Add": _accumulate("ADD"),
    "Sub": _accumulate("SUB"),
    "Max": _keep_extreme("MAX"),
    "Min": _keep_extreme("MIN"),
}


def invert_permutation(b: Builder, order: Value) -> Value:
    rows = b.expand(b.cast(order, I32), 1)
    return b.cast(b.SCATTER_ND(rows, b.iota(b.dim(order, 0)), b.shape(order)), order.dtype)


def unravel_index(b: Builder, indices: Value, sizes: Value) -> Value:
    coordinates = []
    for axis in reversed(range(length(sizes))):
        # LiteRT refuses a divisor of 0 even where there is nothing to divide.
        extent = b.MAXIMUM(b.index(sizes, 0, axis), 1)
        coordinates.append(b.FLOOR_MOD(indices, extent))
        indices = b.FLOOR_DIV(indices, extent)
    return b.stack(coordinates[::-1])
