"""Ops that move data to computed places, as comparisons of every place with every index.

That takes memory for each pair, so a large op stays as it is.
"""

from __future__ import annotations

import math

import numpy as np

from converter.compose.indexing import index_depth, row_numbers
from converter.compose.layout import merge_axes
from converter.ir import Node, Value
from converter.ir.dims import normalize_axis
from converter.ir.types import I32
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Rewrite
from converter.targets.gpu.support import MOST_AXES
from converter.targets.repairs.formulas import Spelling
from converter.targets.repairs.views import shaped_like

_MOST_PAIRS = 2**22
# A few results are cheaper to find one by one.
_MOST_ROUNDS = 8
_REDUCTIONS = {"SUM": "SUM", "PROD": "REDUCE_PROD", "MAX": "REDUCE_MAX", "MIN": "REDUCE_MIN"}


def _by_segment(b: Builder, kind: str, x: Value, ids: Value, count: int) -> Value | None:
    """[segment, the other axes merged]."""
    if count * (x.type.size or 0) > _MOST_PAIRS:
        return None
    limits = np.iinfo(x.dtype) if x.dtype.kind == "i" else np.finfo(x.dtype)
    neutral = {"SUM": 0, "PROD": 1, "MAX": limits.min, "MIN": limits.max}[kind]
    rows = merge_axes(b, x, [[], range(ids.rank), range(ids.rank, x.rank)])
    is_member = b.EQUAL(b.reshape(ids, [1, -1, 1]), b.reshape(b.iota(count), [-1, 1, 1]))
    result = b.emit(_REDUCTIONS[kind], b.where(is_member, rows, neutral), [1])
    # A full segment, too, starts from that element.
    return (
        b.emit(f"{kind}IMUM", result, neutral)
        if kind in ("MAX", "MIN") and x.dtype.kind == "f"
        else result
    )


def _segments(b: Builder, node: Node) -> Rewrite:
    x, ids, count = node.operands
    result = _by_segment(b, node.op.rpartition("_")[2], x, ids, count.ints()[0])
    return result and shaped_like(b, result, node.out)


def _scatter(b: Builder, node: Node) -> Rewrite:
    indices, updates, _ = node.operands
    count = math.prod((node.out.type.sizes or ())[: index_depth(indices)])
    if updates.dtype.kind == "b":
        return None
    result = _by_segment(b, "SUM", updates, row_numbers(b, indices, b.dims(node.out)), count)
    return result and shaped_like(b, result, node.out)


def _gather_nd(b: Builder, node: Node) -> Value:
    x, indices = node.operands
    depth = index_depth(indices)
    rows = merge_axes(b, x, [range(depth), range(depth, x.rank)])
    places = b.reshape(row_numbers(b, indices, b.dims(x)), [-1])
    return shaped_like(b, b.GATHER(rows, places), node.out)


def _reverse_sequence(b: Builder, node: Node) -> Value:
    x, lengths = node.operands
    axes = [normalize_axis(node.options[name], x.rank) for name in ("batch_dim", "seq_dim")]
    order = [*axes, *(axis for axis in range(x.rank) if axis not in axes)]
    steps = b.expand(b.iota(b.dim(x, axes[1])), 0)
    mirrored = b.SUB(b.expand(b.SUB(b.cast(lengths, I32), 1), 1), steps)
    sources = b.where(b.LESS(mirrored, 0), steps, mirrored)
    picked = b.GATHER(b.transpose(x, order), sources, axis=1, batch_dims=1)
    return b.transpose(picked, np.argsort(order).tolist())


def _top_k(b: Builder, node: Node) -> Rewrite:
    """The accelerator has this op, but gets its indices wrong."""
    x, k = node.operands
    rows = merge_axes(b, x, [range(x.rank - 1), [x.rank - 1]])
    count, length = rows.type.sizes or ()
    if k.ints()[0] <= _MOST_ROUNDS:
        indices = _largest_in_turn(b, rows, k.ints()[0])
    elif count * length**2 <= _MOST_PAIRS:
        indices = _largest_by_counting(b, rows, k.ints()[0])
    elif x.rank <= MOST_AXES:
        # Only a rank that the accelerator refuses keeps the op from it.
        results = b.emit_all(node.op, b.reshape(rows, [1, 1, 1, count, length]), k)
        return [shaped_like(b, *pair) for pair in zip(results, node.outputs, strict=True)]
    else:
        return None
    results = [b.GATHER(rows, indices, axis=1, batch_dims=1), indices]
    return [shaped_like(b, *pair) for pair in zip(results, node.outputs, strict=True)]


def first_position(b: Builder, is_found: Value, axis: int) -> Value:
    """Of a true element, with the axis kept. Without one, it is the last position."""
    length = b.dim(is_found, axis)
    places = b.reshape(b.iota(length), [-1 if at == axis else 1 for at in range(is_found.rank)])
    return b.REDUCE_MIN(b.where(is_found, places, b.SUB(length, 1)), [axis], keep_dims=True)


def _largest_in_turn(b: Builder, rows: Value, k: int) -> Value:
    places = b.expand(b.iota(b.dim(rows, 1)), 0)
    lowest = -np.inf if rows.dtype.kind == "f" else np.iinfo(rows.dtype).min
    found = [first_position(b, b.EQUAL(rows, b.REDUCE_MAX(rows, [1], keep_dims=True)), 1)]
    is_free = b.NOT_EQUAL(places, found[0])
    while len(found) < k:
        best = b.REDUCE_MAX(b.where(is_free, rows, lowest), [1], keep_dims=True)
        found.append(first_position(b, b.LOGICAL_AND(is_free, b.EQUAL(rows, best)), 1))
        is_free = b.LOGICAL_AND(is_free, b.NOT_EQUAL(places, found[-1]))
    return b.concat(found, 1)


def _largest_by_counting(b: Builder, rows: Value, k: int) -> Value:
    """An element's place is the number of those that are larger, or equal and earlier."""
    length = (rows.type.sizes or ())[1]
    own, others = b.expand(rows, 2), b.expand(rows, 1)
    # Positions that hang on the data, or a table of all their pairs would be folded into the file.
    steps = b.ADD(b.MUL(b.cast(b.GREATER(own, 0), I32), 0), b.reshape(b.iota(length), [1, -1, 1]))
    ties = b.LOGICAL_AND(b.EQUAL(others, own), b.LESS(b.transpose(steps, [0, 2, 1]), steps))
    places = b.SUM(b.cast(b.LOGICAL_OR(b.GREATER(others, own), ties), I32), [2], keep_dims=True)
    is_at = b.EQUAL(places, b.reshape(b.iota(k), [1, 1, k]))
    return b.squeeze(first_position(b, is_at, 1), 1)


SEARCHES: dict[str, Spelling] = {
    "GATHER_ND": _gather_nd,
    "REVERSE_SEQUENCE": _reverse_sequence,
    "SCATTER_ND": _scatter,
    "TOPK_V2": _top_k,
    **{f"UNSORTED_SEGMENT_{kind}": _segments for kind in _REDUCTIONS},
}
