"""Ops that bring equal indices of sparse tensors together: sums, reductions and sets."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from converter.compose.indexing import row_numbers, true_positions, unravel_index
from converter.compose.layout import flatten
from converter.compose.rows import coordinates, longest, splits_of
from converter.compose.segments import segment_extreme, segment_sizes, segment_sum
from converter.compose.sizes import as_sizes, length
from converter.compose.sorting import distinct_rows
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.ir import Value
from converter.ir.dims import normalize_axis
from converter.ir.types import I32, I64, STRING
from converter.rewrite.builder import Builder, Size


def _union(b: Builder, first: Value, second: Value, width: int) -> list[Value]:
    """The distinct rows of two matrices in order, and where the rows of each are among them."""
    rows, places = distinct_rows(b, b.concat([first, second], 0), width)
    count = b.dim(first, 0)
    return [rows, b.slice(places, 0, 0, count), b.slice(places, 0, count, None)]


@lowers("SparseAdd", limits="The result is in order and has no index twice, whatever the operands.")
def sparse_add(b: Builder, *operands: Value) -> list[Value]:
    first, first_values, shape, second, second_values, _, threshold = operands
    indices, places = distinct_rows(b, b.concat([first, second], 0), length(shape))
    count = b.dim(indices, 0)
    sums = segment_sum(b, b.concat([first_values, second_values], 0), places, count)
    sizes = b.COMPLEX_ABS(sums) if sums.dtype.kind == "c" else b.ABS(sums)
    # Only a sum of two is held against the threshold.
    is_alone = b.EQUAL(segment_sizes(b, places, count), 1)
    kept = true_positions(b, b.LOGICAL_OR(is_alone, b.LESS_EQUAL(threshold, sizes)))
    return [b.GATHER(indices, kept), b.GATHER(sums, kept), shape]


@lowers("SparseSparseMaximum", "SparseSparseMinimum")
def sparse_extreme(b: Builder, *operands: Value, node: TfNode) -> list[Value]:
    first, first_values, shape, second, second_values, _ = operands
    indices, *places = _union(b, first, second, length(shape))
    pairs = zip((first_values, second_values), places, strict=True)
    filled = (segment_sum(b, *pair, b.dim(indices, 0)) for pair in pairs)
    return [indices, b.emit(node.op.removeprefix("SparseSparse").upper(), *filled)]


@lowers("SparseReduceSumSparse", "SparseReduceMaxSparse", limits="The axes must be constant.")
def sparse_reduction(
    b: Builder,
    indices: Value,
    values: Value,
    shape: Value,
    axes: Value,
    *,
    keep_dims: bool,
    node: TfNode,
) -> list[Value]:
    rank = length(shape)
    reduced = {normalize_axis(axis, rank) for axis in axes.ints("the list of axes")}
    is_kept = [axis not in reduced for axis in range(rank)]
    indices, places = distinct_rows(b, b.MUL(indices, is_kept), rank)
    groups = values, places, b.dim(indices, 0)
    totals = segment_sum(b, *groups) if "Sum" in node.op else segment_extreme(b, "MAX", *groups)
    if keep_dims:
        return [indices, totals, b.where(b.const(is_kept), shape, 1)]
    kept = b.const([axis for axis in range(rank) if axis not in reduced])
    return [b.GATHER(indices, kept, axis=1), totals, b.GATHER(shape, kept)]


@lowers("SparseSoftmax", limits="The indices must be in order.")
def sparse_softmax(b: Builder, indices: Value, values: Value, shape: Value) -> Value:
    rows, places = distinct_rows(b, indices, length(shape) - 1)
    count = b.dim(rows, 0)
    largest = b.GATHER(b.UNSORTED_SEGMENT_MAX(values, places, count), places)
    powers = b.EXP(b.SUB(values, largest))
    return b.DIV(powers, b.GATHER(segment_sum(b, powers, places, count), places))


def _as_integers(b: Scope, operands: Sequence[Value]) -> tuple[list[Value], Value | None]:
    """With numbers for any strings among them, and the string that each number stands for."""
    if not (strings := [x for x in operands if x.dtype == STRING]):
        return list(operands), None
    from converter.frontends.tensorflow.lowering.text.operands import numbered

    numbers, names = numbered(b, strings)
    return [numbers.pop(0) if x.dtype == STRING else x for x in operands], names


def _members(b: Builder, *parts: Value) -> tuple[Value, list[Size]]:
    """Rows of (set, element) from a dense tensor or a sparse one's parts, and the sets' layout."""
    if len(parts) == 1:
        *layout, width = b.dims(parts[0])
        elements = flatten(b, parts[0])
        sets = b.FLOOR_DIV(b.iota(b.dim(elements, 0)), b.MAXIMUM(width, 1))
    else:
        indices, elements, shape = parts
        layout = as_sizes(b, shape)[:-1]
        leading = b.GATHER(indices, list(range(len(layout))), axis=1)
        sets = row_numbers(b, leading, layout)
    return b.stack([b.cast(sets, I64), b.cast(elements, I64)], 1), layout


def _sets_of(b: Builder, members: Value) -> Value:
    return b.cast(b.index(members, 1, 0), I32)


@lowers("SetSize", ignores="validate_indices")
def set_size(b: Scope, *parts: Value) -> Value:
    members, layout = _members(b, *_as_integers(b, parts)[0])
    sets = _sets_of(b, distinct_rows(b, members, 2)[0])
    return b.reshape(segment_sizes(b, sets, b.product(layout)), layout)


# From whether an element is in the first set and in the second, whether it is in the result.
_SET_OPERATIONS: dict[str, Callable[[Builder, Value, Value], Value]] = {
    "a-b": lambda b, first, second: b.LOGICAL_NOT(second),
    "b-a": lambda b, first, second: b.LOGICAL_NOT(first),
    "intersection": lambda b, first, second: b.LOGICAL_AND(first, second),
    "union": lambda b, first, second: b.LOGICAL_OR(first, second),
}


@lowers(
    *("DenseToDenseSetOperation", "DenseToSparseSetOperation", "SparseToSparseSetOperation"),
    ignores="validate_indices",
)
def combine_sets(b: Scope, *operands: Value, set_operation: str, node: TfNode) -> list[Value]:
    cut = 1 if node.op.startswith("Dense") else 3
    parts, names = _as_integers(b, operands)
    (first, layout), (second, _) = _members(b, *parts[:cut]), _members(b, *parts[cut:])
    members, *places = _union(b, first, second, 2)
    is_in = (b.GREATER(segment_sizes(b, each, b.dim(members, 0)), 0) for each in places)
    members = b.GATHER(members, true_positions(b, _SET_OPERATIONS[set_operation](b, *is_in)))
    sizes = segment_sizes(b, _sets_of(b, members), b.product(layout))
    sets, ranks = coordinates(b, splits_of(b, sizes))
    leading = b.transpose(unravel_index(b, sets, b.MAXIMUM(b.vector(layout), 1)), [1, 0])
    elements = b.index(members, 1, 1)
    return [
        b.cast(b.concat([leading, b.expand(ranks, 1)], 1), I64),
        b.GATHER(names, elements) if names else b.cast(elements, node.attrs["T"]),
        b.cast(b.vector([*layout, longest(b, sizes)]), I64),
    ]
