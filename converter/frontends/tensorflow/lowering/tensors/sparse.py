"""Sparse tensors, which are three dense ones: indices, values and a shape."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from converter.compose.complexes import conjugate
from converter.compose.elementwise import clip, is_within
from converter.compose.indexing import (
    invert_permutation,
    overwrite_rows,
    row_numbers,
    true_positions,
    unravel_index,
)
from converter.compose.layout import flatten, in_rank, pad
from converter.compose.segments import (
    Reducer,
    count_into_bins,
    extreme_or_zero,
    segment_sizes,
    segment_sum,
)
from converter.compose.sizes import as_sizes, length
from converter.compose.sorting import ascending_order, lexical_order
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Value
from converter.ir.dims import normalize_axis
from converter.ir.types import I32, I64
from converter.rewrite.builder import Builder


def _column(b: Builder, indices: Value, axis: int) -> Value:
    return b.cast(b.index(indices, 1, axis), I32)


def _places(b: Builder, indices: Value, shape: Value) -> Value:
    """Each index's row-major position, in int64 since the dense shape may be vast."""
    places = b.index(indices, 1, 0)
    for axis in range(1, length(shape)):
        places = b.ADD(b.MUL(places, b.index(shape, 0, axis)), b.index(indices, 1, axis))
    return places


@lowers("SparseToDense", ignores="validate_indices")
def sparse_to_dense(
    b: Builder, indices: Value, shape: Value, values: Value, default: Value
) -> Value:
    sizes = as_sizes(b, shape)
    places = row_numbers(b, b.reshape(indices, [-1, len(sizes)]), sizes)
    dense = b.fill([b.product(sizes)], default, default.dtype)
    written = overwrite_rows(b, dense, places, b.broadcast_to(values, b.dims(places)))
    return b.reshape(written, sizes)


@lowers("SparseTensorDenseAdd")
def sparse_dense_add(b: Builder, indices: Value, values: Value, _shape: Value, x: Value) -> Value:
    return b.ADD(x, b.SCATTER_ND(b.cast(indices, I32), values, b.shape(x)))


@lowers("SparseTensorDenseMatMul")
def sparse_dense_matmul(
    b: Builder,
    indices: Value,
    values: Value,
    shape: Value,
    x: Value,
    *,
    adjoint_a: bool,
    adjoint_b: bool,
) -> Value:
    kept, summed = (1, 0) if adjoint_a else (0, 1)
    values = conjugate(b, values) if adjoint_a else values
    x = b.transpose(conjugate(b, x), [1, 0]) if adjoint_b else x
    terms = b.MUL(b.GATHER(x, _column(b, indices, summed)), b.expand(values, 1))
    return segment_sum(b, terms, _column(b, indices, kept), as_sizes(b, shape)[kept])


def _with_dense(op: str) -> Callable[..., Value]:
    def lower(b: Builder, indices: Value, values: Value, shape: Value, x: Value) -> Value:
        x = in_rank(b, x, length(shape))
        broadcast = b.MINIMUM(b.cast(indices, I32), b.SUB(b.shape(x), 1))
        return b.emit(op, values, b.GATHER_ND(x, broadcast))

    return lower


for _name in ("Add", "Mul", "Div"):
    lowers(f"SparseDenseCwise{_name}")(_with_dense(_name.upper()))


def _reduction(reducer: Reducer) -> Callable[..., Value]:
    def lower(
        b: Builder, indices: Value, values: Value, shape: Value, axes: Value, *, keep_dims: bool
    ) -> Value:
        sizes = as_sizes(b, shape)
        reduced = {normalize_axis(axis, len(sizes)) for axis in axes.ints("the list of axes")}
        sizes = [1 if axis in reduced else size for axis, size in enumerate(sizes)]
        indices = b.MUL(b.cast(indices, I32), [axis not in reduced for axis in range(len(sizes))])
        totals = reducer(b, values, row_numbers(b, indices, sizes), b.product(sizes))
        result = b.reshape(totals, sizes)
        return result if keep_dims else b.squeeze(result, *sorted(reduced))

    return lower


_CONSTANT_AXES = "The axes must be constant."
lowers("SparseReduceSum", limits=_CONSTANT_AXES)(_reduction(segment_sum))
lowers("SparseReduceMax", limits=_CONSTANT_AXES)(_reduction(extreme_or_zero("MAX")))


@lowers("SparseReorder")
def sparse_reorder(b: Builder, indices: Value, values: Value, shape: Value) -> list[Value]:
    order = lexical_order(b, indices, length(shape))
    return [b.GATHER(indices, order), b.GATHER(values, order)]


@lowers("SparseReshape")
def sparse_reshape(b: Builder, indices: Value, shape: Value, target: Value) -> list[Value]:
    inferred = b.FLOOR_DIV(
        b.REDUCE_PROD(shape, [0]), b.MAXIMUM(b.NEG(b.REDUCE_PROD(target, [0])), 1)
    )
    target = b.where(b.LESS(target, 0), inferred, target)
    return [b.transpose(unravel_index(b, _places(b, indices, shape), target), [1, 0]), target]


@lowers("SparseSlice")
def sparse_slice(
    b: Builder, indices: Value, values: Value, shape: Value, start: Value, size: Value
) -> list[Value]:
    moved = b.SUB(indices, start)
    kept = true_positions(b, b.REDUCE_ALL(is_within(b, moved, size), [1]))
    return [b.GATHER(moved, kept), b.GATHER(values, kept), clip(b, b.SUB(shape, start), 0, size)]


@lowers("SparseSplit")
def sparse_split(
    b: Builder, axis: Value, indices: Value, values: Value, shape: Value, *, num_split: int
) -> list[Value]:
    """The first parts are longer by one where the size does not divide."""
    rank = length(shape)
    is_along = b.EQUAL(b.iota(rank), b.FLOOR_MOD(b.cast(axis, I32), rank))
    size = b.cast(b.GATHER(shape, b.FLOOR_MOD(axis, rank)), I32)
    share, rest = b.FLOOR_DIV(size, num_split), b.FLOOR_MOD(size, num_split)
    starts = [
        b.cast(b.ADD(b.MUL(share, at), b.MINIMUM(rest, at)), I64) for at in range(num_split + 1)
    ]
    windows = (
        (b.where(is_along, start, np.int64(0)), b.where(is_along, b.SUB(stop, start), shape))
        for start, stop in itertools.pairwise(starts)
    )
    parts = [sparse_slice(b, indices, values, shape, *window) for window in windows]
    return [part[at] for at in range(3) for part in parts]


@lowers("SparseConcat")
def sparse_concat(b: Builder, *operands: Value, concat_dim: int, N: int) -> list[Value]:
    indices, values, shapes = operands[:N], operands[N : 2 * N], operands[2 * N :]
    rank = length(shapes[0])
    is_along = [axis == normalize_axis(concat_dim, rank) for axis in range(rank)]
    shape, moved = shapes[0], [indices[0]]
    for part, part_shape in zip(indices[1:], shapes[1:], strict=True):
        moved.append(b.ADD(part, b.MUL(shape, is_along)))
        shape = b.ADD(shape, b.MUL(part_shape, is_along))
    return [*sparse_reorder(b, b.concat(moved, 0), b.concat(values, 0), shape), shape]


@lowers("SparseFillEmptyRows")
def sparse_fill_empty_rows(
    b: Builder, indices: Value, values: Value, shape: Value, default: Value
) -> list[Value]:
    is_empty = b.EQUAL(segment_sizes(b, _column(b, indices, 0), as_sizes(b, shape)[0]), 0)
    added = pad(b, b.WHERE(is_empty), [(0, 0), (0, length(shape) - 1)])
    filled = b.concat([indices, added], 0)
    padded = b.concat([values, b.fill([b.dim(added, 0)], default, default.dtype)], 0)
    order = ascending_order(b, _column(b, filled, 0))
    destinations = b.slice(invert_permutation(b, order), 0, 0, b.dim(values, 0))
    return [b.GATHER(filled, order), b.GATHER(padded, order), is_empty, b.cast(destinations, I64)]


@lowers("RaggedFillEmptyRows")
def ragged_fill_empty_rows(
    b: Builder, rows: Value, values: Value, count: Value, default: Value
) -> list[Value]:
    indices, *rest = sparse_fill_empty_rows(
        b, b.expand(rows, 1), values, flatten(b, count), default
    )
    return [b.squeeze(indices, 1), *rest]


@lowers("SparseBincount")
def sparse_bincount(
    b: Builder,
    indices: Value,
    values: Value,
    shape: Value,
    size: Value,
    weights: Value,
    *,
    binary_output: bool,
) -> Value:
    rows = (_column(b, indices, 0), as_sizes(b, shape)[0]) if length(shape) > 1 else None
    return count_into_bins(b, flatten(b, values), size, weights, binary_output, rows)
