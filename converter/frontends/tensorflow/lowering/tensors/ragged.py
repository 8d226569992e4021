"""Ragged tensors, which are flat values and, for each ragged axis, where its rows start."""

from __future__ import annotations

from converter.compose.elementwise import floor_div
from converter.compose.layout import flatten, pad
from converter.compose.rows import coordinates, longest, splits_of, starts_and_lengths
from converter.compose.segments import count_into_bins, segment_sizes
from converter.compose.sizes import as_size, as_sizes
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import DType, Value
from converter.ir.types import I32, I64
from converter.rewrite.builder import Builder, Size


@lowers("RaggedRange")
def ragged_range(b: Builder, *bounds: Value, Tsplits: DType) -> list[Value]:
    starts, _, deltas = bounds
    first, last, step = (b.cast(x, I64) if x.dtype == I32 else x for x in bounds)
    # The floor of the negated quotient is the negated ceiling.
    negated = floor_div(b, b.SUB(first, last), step)
    lengths = flatten(b, b.cast(b.MAXIMUM(b.NEG(negated), 0), I32))
    splits = splits_of(b, lengths)
    rows, places = coordinates(b, splits)
    starts, deltas = (b.GATHER(x, rows) if x.rank else x for x in (starts, deltas))
    return [b.cast(splits, Tsplits), b.ADD(starts, b.MUL(b.cast(places, starts.dtype), deltas))]


@lowers("RaggedGather")
def ragged_gather(b: Builder, *operands: Value, Tsplits: DType) -> list[Value]:
    *nested, values, indices = operands
    dims = b.dims(indices)
    results = [
        b.MUL(b.iota(b.ADD(b.product(dims[:axis]), 1)), dims[axis]) for axis in range(1, len(dims))
    ]
    wanted = b.cast(flatten(b, indices), I32)
    for splits in nested:
        starts, lengths = (b.GATHER(each, wanted) for each in starts_and_lengths(b, splits))
        results.append(splits_of(b, lengths))
        rows, places = coordinates(b, results[-1])
        wanted = b.ADD(b.GATHER(starts, rows), places)
    kept = results if dims else results[1:]
    return [*(b.cast(splits, Tsplits) for splits in kept), b.GATHER(values, wanted)]


def _nested_splits(b: Builder, partitions: tuple[Value, ...], kinds: list[str]) -> list[Value]:
    nested: list[Value] = []
    count: Size = 0
    for partition, kind in zip(partitions, kinds, strict=True):
        if kind == "FIRST_DIM_SIZE":
            count = as_size(b, partition)
        elif kind == "VALUE_ROWIDS":
            nested.append(splits_of(b, segment_sizes(b, b.cast(partition, I32), count)))
            count = b.dim(partition, 0)
        elif kind == "ROW_SPLITS":
            nested.append(partition)
            count = as_size(b, b.index(partition, 0, -1))
        else:
            raise ConverterError(f"TensorFlow has no row partition called {kind}")
    return nested


def _stated_or(b: Builder, stated: Size, natural: Size) -> Size:
    if isinstance(stated, Value):
        return b.where(b.LESS(stated, 0), natural, stated)
    return natural if stated < 0 else stated


@lowers("RaggedTensorToTensor")
def ragged_to_tensor(
    b: Builder,
    shape: Value,
    values: Value,
    default: Value,
    *partitions: Value,
    row_partition_types: list[str],
) -> Value:
    nested = _nested_splits(b, partitions, row_partition_types)
    stated = as_sizes(b, shape) if shape.rank else [-1] * (len(nested) + 1)
    # Each cell names a row of the next level. One past the last is an empty row, or the default.
    count = as_size(b, b.SUB(b.dim(nested[0], 0), 1))
    cells = b.MINIMUM(b.iota(_stated_or(b, stated[0], count)), count)
    for splits, width in zip(nested, stated[1:], strict=False):
        starts, lengths = (pad(b, each, [(0, 1)]) for each in starts_and_lengths(b, splits))
        places, cells = b.iota(_stated_or(b, width, longest(b, lengths))), b.expand(cells, -1)
        is_filled = b.LESS(places, b.GATHER(lengths, cells))
        end = b.cast(b.index(splits, 0, -1), I32)
        cells = b.where(is_filled, b.ADD(b.GATHER(starts, cells), places), end)
    filler = b.broadcast_to(default, [1, *b.dims(values)[1:]])
    return b.GATHER(b.concat([values, filler], 0), cells)


@lowers("RaggedTensorToSparse")
def ragged_to_sparse(b: Builder, *operands: Value) -> list[Value]:
    *nested, values = operands
    inner = b.dims(values)[1:]
    owners = b.iota(b.product(b.dims(values)))
    columns = []
    for size in reversed(inner):
        divisor = b.MAXIMUM(b.const(size), 1)
        columns.append(b.FLOOR_MOD(owners, divisor))
        owners = b.FLOOR_DIV(owners, divisor)
    for splits in reversed(nested):
        rows, places = coordinates(b, splits)
        columns.append(b.GATHER(places, owners))
        owners = b.GATHER(rows, owners)
    widths = [longest(b, starts_and_lengths(b, splits)[1]) for splits in nested]
    shape = b.vector([b.SUB(b.dim(nested[0], 0), 1), *widths, *inner])
    indices = b.stack([owners, *reversed(columns)], 1)
    return [b.cast(indices, I64), flatten(b, values), b.cast(shape, I64)]


@lowers("RaggedBincount")
def ragged_bincount(
    b: Builder, splits: Value, values: Value, size: Value, weights: Value, *, binary_output: bool
) -> Value:
    rows = coordinates(b, splits)[0], as_size(b, b.SUB(b.dim(splits, 0), 1))
    return count_into_bins(b, values, size, weights, binary_output, rows)
