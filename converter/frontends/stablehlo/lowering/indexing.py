"""Gathers and scatters: a window at each of many positions.

A start is moved until its window fits, except that a scatter drops such a window.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from converter.compose.indexing import overwrite_rows
from converter.compose.layout import align_leading, flatten, pad
from converter.compose.loops import repeat
from converter.compose.sizes import minus
from converter.frontends.stablehlo.format.module import Op, Region
from converter.frontends.stablehlo.lowering import bodies
from converter.frontends.stablehlo.lowering.bits import cast
from converter.frontends.stablehlo.lowering.edges import (
    Edge,
    Tensor,
    compact_in_rank,
    sizes_of,
    spread,
    whole,
)
from converter.frontends.stablehlo.lowering.elementwise import ARITHMETIC, choose
from converter.frontends.stablehlo.lowering.layout import given_sizes, is_size_of
from converter.frontends.stablehlo.lowering.registry import Takes, lowers
from converter.frontends.stablehlo.lowering.scope import Scope
from converter.frontends.stablehlo.lowering.slicing import (
    dynamic_update_slice,
    fitted,
    signed,
    window,
)
from converter.ir import Value
from converter.ir.types import F16, F32, I32
from converter.rewrite.builder import Builder, Size

_SEGMENT_OPS = {
    "multiply": ("UNSORTED_SEGMENT_PROD", "MUL"),
    "maximum": ("UNSORTED_SEGMENT_MAX", "MAXIMUM"),
    "minimum": ("UNSORTED_SEGMENT_MIN", "MINIMUM"),
    "or": ("UNSORTED_SEGMENT_MAX", "MAXIMUM"),
    "and": ("UNSORTED_SEGMENT_MIN", "MINIMUM"),
}


class _Windows(NamedTuple):
    """The windows of a gather or a scatter: one at each place of its indices."""

    places: list[Size]
    # By the operand's axis. Each start broadcasts to the places.
    starts: dict[int, Value]
    # Of the axes that the windows keep. Along any other, they have one element.
    sizes: dict[int, Size]

    @classmethod
    def of(
        cls,
        b: Builder,
        indices: Value,
        vector_axis: int,
        indexed: Sequence[int],
        batches: dict[int, int],
        sizes: dict[int, Size],
    ) -> _Windows:
        """`batches` gives, for a batching axis of the operand, that of the indices."""
        places = [size for axis, size in enumerate(b.dims(indices)) if axis != vector_axis]
        if len(indexed) == 1:
            starts = {indexed[0]: _without_axis(b, indices, vector_axis)}
        else:
            starts = {axis: b.index(indices, vector_axis, at) for at, axis in enumerate(indexed)}
        for axis, at in batches.items():
            place = at - (at > vector_axis)
            starts[axis] = align_leading(b, b.iota(places[place]), len(places) - place)
        return cls(places, starts, sizes)

    def partial_axes(self, x: Value) -> list[int]:
        """Those that the windows do not span."""
        sizes = self.sizes
        return [
            axis
            for axis, dim in enumerate(x.shape)
            if axis not in sizes or not is_size_of(sizes[axis], dim)
        ]

    def fitted_start(self, b: Scope, x: Value, axis: int) -> Value:
        if axis not in self.starts:
            return b.const(0)
        return fitted(b, self.starts[axis], minus(b, b.dim(x, axis), self.sizes.get(axis, 1)))

    def fit(self, b: Scope, x: Value) -> Value:
        """Whether each window lies within the operand."""
        checks = []
        for axis, start in self.starts.items():
            wanted = signed(b, start)
            checks.append(b.EQUAL(wanted, b.cast(self.fitted_start(b, x, axis), wanted.dtype)))
        return functools.reduce(b.LOGICAL_AND, checks) if checks else b.const(True)

    def rows(self, b: Scope, x: Value) -> Value:
        """[*places, *window]: each element's position along the partial axes, made into one."""
        axes = self.partial_axes(x)
        kept = [axis for axis in axes if axis in self.sizes]
        shape = [*self.places, *(self.sizes[axis] for axis in kept)]
        rows = None
        for axis in axes:
            along = self.fitted_start(b, x, axis)
            if kept:
                along = align_leading(b, along, along.rank + len(kept))
            if axis in kept:
                steps = align_leading(b, b.iota(self.sizes[axis]), len(kept) - kept.index(axis))
                along = b.ADD(along, steps)
            rows = along if rows is None else b.ADD(b.MUL(rows, b.dim(x, axis)), along)
        return b.broadcast_to(b.const(0) if rows is None else rows, shape)


def _without_axis(b: Builder, indices: Value, axis: int) -> Value:
    if axis == indices.rank:
        return indices
    return b.reshape(indices, [size for at, size in enumerate(b.dims(indices)) if at != axis])


def _merged(b: Builder, x: Value, first: int, count: int) -> Value:
    """Make one axis of `count`, which may be none."""
    dims = b.dims(x)
    merged = [*dims[:first], b.product(dims[first : first + count]), *dims[first + count :]]
    return x if count == 1 else b.reshape(x, merged)


@lowers("gather", "dynamic_gather", takes=Takes.EDGES)
def gather(
    b: Scope,
    operand: Edge,
    starts: Edge,
    *vector: Edge,
    offset_dims: list[int],
    collapsed_slice_dims: list[int],
    start_index_map: list[int],
    index_vector_dim: int,
    slice_sizes: Sequence[Size] = (),
    operand_batching_dims: Sequence[int] = (),
    start_indices_batching_dims: Sequence[int] = (),
) -> Tensor:
    x, stated = whole(b, operand), given_sizes(b, vector[0]) if vector else slice_sizes
    batches = dict(zip(operand_batching_dims, start_indices_batching_dims, strict=True))
    sizes = {at: stated[at] for at in range(x.rank) if at not in (*collapsed_slice_dims, *batches)}
    # Indices that are only broadcast, such as positions over a batch, are looked up once.
    is_plain = len(start_index_map) == 1 and not batches
    indices = compact_in_rank(b, starts) if is_plain else whole(b, starts)
    windows = _Windows.of(b, indices, index_vector_dim, start_index_map, batches, sizes)
    if indices.constant and not windows.places:
        # Under symbolic sizes, JAX writes even a plain crop as a gather.
        begins = [windows.fitted_start(b, x, axis) for axis in range(x.rank)]
        crop = window(b, x, begins, [sizes.get(axis, 1) for axis in range(x.rank)])
        return b.reshape(crop, list(sizes.values()))
    partial, rows = windows.partial_axes(x), windows.rows(b, x)
    first = min(partial, default=0)
    before, after = list(range(first)), [at for at in range(first, x.rank) if at not in partial]
    table = _merged(b, b.transpose(x, before + partial + after), first, len(partial))
    found = b.GATHER(table, rows, axis=first)
    # Where each of its axes belongs in the result.
    offsets = dict(zip(sizes, offset_dims, strict=True))
    places = [at for at in range(found.rank) if at not in offset_dims]
    windowed = [offsets[at] for at in partial + after if at in offsets]
    targets = [*(offsets[at] for at in before), *places, *windowed]
    found = b.transpose(found, sorted(range(found.rank), key=targets.__getitem__))
    counts = [size for at, size in enumerate(sizes_of(b, starts)) if at != index_vector_dim]
    wanted = dict(enumerate(b.dims(found))) | dict(zip(places, counts, strict=True))
    return spread(found, list(wanted.values()))


@lowers("scatter")
def scatter(
    b: Scope,
    *operands: Value,
    update_window_dims: list[int],
    inserted_window_dims: list[int],
    scatter_dims_to_operand_dims: list[int],
    index_vector_dim: int,
    unique_indices: bool,
    input_batching_dims: Sequence[int] = (),
    scatter_indices_batching_dims: Sequence[int] = (),
    op: Op,
) -> Sequence[Value]:
    count, body = len(operands) // 2, op.regions[0]
    tensors, indices, updates = operands[:count], operands[count], operands[count + 1 :]
    x, first = tensors[0], updates[0]
    if first.type.size == 0:
        return tensors
    batches = dict(zip(input_batching_dims, scatter_indices_batching_dims, strict=True))
    kept = [axis for axis in range(x.rank) if axis not in (*inserted_window_dims, *batches)]
    sources = dict(zip(kept, update_window_dims, strict=True))
    sizes = {axis: b.dim(first, at) for axis, at in sources.items()}
    indexed = scatter_dims_to_operand_dims
    windows = _Windows.of(b, indices, index_vector_dim, indexed, batches, sizes)
    if all(size == 1 for size in windows.places):
        return _update_one_window(b, body, tensors, updates, windows)
    partial, rows = windows.partial_axes(x), windows.rows(b, x)
    fits = windows.fit(b, x)
    fits = align_leading(b, fits, fits.rank + rows.rank - len(windows.places))
    order = [*partial, *(axis for axis in range(x.rank) if axis not in partial)]
    places = [at for at in range(first.rank) if at not in update_window_dims]
    update_order = [*places, *(sources[axis] for axis in order if axis in sources)]
    results = _update_rows(
        b,
        body,
        [_merged(b, b.transpose(each, order), 0, len(partial)) for each in tensors],
        flatten(b, choose(b, fits, rows, -1)),
        [_merged(b, b.transpose(each, update_order), 0, rows.rank) for each in updates],
        unique_indices,
    )
    shape, back = [b.dim(x, axis) for axis in order], [order.index(at) for at in range(x.rank)]
    return [b.transpose(b.reshape(result, shape), back) for result in results]


def _update_one_window(
    b: Scope, body: Region, tensors: Sequence[Value], updates: Sequence[Value], windows: _Windows
) -> list[Value]:
    x = tensors[0]
    starts = [b.reshape(windows.fitted_start(b, x, axis), []) for axis in range(x.rank)]
    sizes = [windows.sizes.get(axis, 1) for axis in range(x.rank)]
    olds = [window(b, each, starts, sizes) for each in tensors]
    news = b.map(body, *olds, *(b.reshape(each, sizes) for each in updates))
    fits = b.reshape(windows.fit(b, x), [])
    return [
        dynamic_update_slice(b, each, choose(b, fits, new, old), *starts)
        for each, new, old in zip(tensors, news, olds, strict=True)
    ]


def _update_rows(
    b: Scope, body: Region, tables: list[Value], rows: Value, updates: list[Value], is_unique: bool
) -> list[Value]:
    """Combine rows with their updates. A row number of -1 drops its update."""
    kind, x, update = bodies.combiner(body), tables[0], updates[0]
    safe_rows = b.MAXIMUM(rows, 0)
    is_kept = align_leading(b, b.GREATER_EQUAL(rows, 0), update.rank)
    if kind == "second":
        return [overwrite_rows(b, x, rows, update)]
    if kind in ("add", "subtract") and x.dtype.kind != "b":
        sums = b.SCATTER_ND(b.expand(safe_rows, 1), choose(b, is_kept, update, 0), b.shape(x))
        return [b.emit(ARITHMETIC[kind][0], x, sums)]
    if kind in _SEGMENT_OPS and (x.dtype in (F16, F32) or np.can_cast(x.dtype, I32)):
        return [_by_segments(b, kind, x, rows, update)]
    if is_unique:
        news = b.map(body, *(b.GATHER(table, safe_rows) for table in tables), *updates)
        return [
            overwrite_rows(b, table, rows, new) for table, new in zip(tables, news, strict=True)
        ]

    def update_one(b: Scope, step: Value, *tables: Value) -> list[Value]:
        at = b.expand(step, 0)
        row, is_wanted = b.GATHER(safe_rows, at), b.GATHER(is_kept, at)
        olds = [b.GATHER(table, row) for table in tables]
        news = b.map(body, *olds, *(b.GATHER(each, at) for each in updates))
        start = pad(b, row, [(0, x.rank - 1)])
        return [
            b.DYNAMIC_UPDATE_SLICE(table, b.where(is_wanted, new, old), start)
            for table, new, old in zip(tables, news, olds, strict=True)
        ]

    return repeat(b, b.dim(rows, 0), update_one, tables)


def _by_segments(b: Builder, kind: str, x: Value, rows: Value, updates: Value) -> Value:
    segment_op, op = _SEGMENT_OPS[kind]
    dtype, count = F32 if x.dtype.kind == "f" else I32, b.dim(x, 0)
    old, updates = b.cast(x, dtype), b.cast(updates, dtype)
    new = b.emit(op, old, b.emit(segment_op, updates, rows, count))
    if dtype == F32 and kind != "multiply":
        # A segment starts at the largest finite number, which would replace an infinity.
        counts = b.cast(b.NOT_EQUAL(updates, bodies.neutral(kind, F32)), I32)
        new = b.where(b.GREATER(b.UNSORTED_SEGMENT_SUM(counts, rows, count), 0), new, old)
    return cast(b, new, x.dtype)
