"""Counting each row's values into a sparse tensor, as Keras's layers do with `sparse=True`."""

from __future__ import annotations

from converter.compose.indexing import true_positions
from converter.compose.layout import flatten, pad
from converter.compose.rows import coordinates
from converter.compose.segments import segment_sum
from converter.compose.sizes import as_sizes, length
from converter.compose.sorting import ascending_order
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Value
from converter.ir.types import I32, I64
from converter.rewrite.builder import Builder, Size

_ATTRIBUTES = "minlength maxlength"


def _counted(
    b: Builder, values: Value, weights: Value, rows: tuple[Value, Size] | None, node: TfNode
) -> list[Value]:
    """`rows` holds each value's row and the number of rows, unless the result is a vector."""
    values, weights = b.cast(flatten(b, values), I64), flatten(b, weights)
    width = b.const(node.attrs["maxlength"], I64)
    if node.attrs["maxlength"] < 0:
        largest = b.REDUCE_MAX(pad(b, values, [(0, 1)]), [0])
        width = b.MAXIMUM(b.ADD(largest, 1), node.attrs["minlength"])
    # No weights at all mean ones.
    weights = pad(b, weights, [(0, b.SUB(b.dim(values, 0), b.dim(weights, 0)))], 1)
    kept = true_positions(b, b.LESS(values, width))
    columns = [b.cast(rows[0], I64), values] if rows else [values]
    keys = b.ADD(b.MUL(columns[0], width), values) if rows else values
    distinct, groups = b.emit_all("UNIQUE", b.GATHER(keys, kept), idx_out_type=I32)
    count, order = b.dim(distinct, 0), ascending_order(b, distinct)
    members = b.GATHER(b.UNSORTED_SEGMENT_MAX(kept, groups, count), order)
    totals = b.GATHER(segment_sum(b, b.GATHER(weights, kept), groups, count), order)
    sizes = [b.cast(b.const(rows[1]), I64), width] if rows else [width]
    return [
        b.GATHER(b.stack(columns, 1), members),
        b.fill_like(totals, 1) if node.attrs["binary_output"] else totals,
        b.stack(sizes),
    ]


@lowers("DenseCountSparseOutput", ignores=_ATTRIBUTES)
def count_dense(b: Builder, values: Value, weights: Value, *, node: TfNode) -> list[Value]:
    if values.rank == 1:
        return _counted(b, values, weights, None, node)
    count, size = b.dims(values)
    rows = flatten(b, b.broadcast_to(b.expand(b.iota(count), 1), [count, size]))
    return _counted(b, values, weights, (rows, count), node)


@lowers("SparseCountSparseOutput", ignores=_ATTRIBUTES)
def count_sparse(
    b: Builder, indices: Value, values: Value, shape: Value, weights: Value, *, node: TfNode
) -> list[Value]:
    rows = (b.index(indices, 1, 0), as_sizes(b, shape)[0]) if length(shape) > 1 else None
    return _counted(b, values, weights, rows, node)


@lowers("RaggedCountSparseOutput", ignores=_ATTRIBUTES)
def count_ragged(
    b: Builder, splits: Value, values: Value, weights: Value, *, node: TfNode
) -> list[Value]:
    rows = coordinates(b, splits)[0], b.SUB(b.dim(splits, 0), 1)
    return _counted(b, values, weights, rows, node)
