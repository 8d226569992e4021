"""Doing an op's work in a rank that its kernel takes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from converter.compose.indexing import row_numbers
from converter.compose.layout import in_rank, merge_axes
from converter.compose.sizes import as_sizes
from converter.compose.slices import Range, parse_subscript, take
from converter.ir import Dim, Node, Sym, Value
from converter.ir.dims import normalize_axis
from converter.ir.types import I32
from converter.ops import SPECS, Trait
from converter.rewrite.builder import Builder, Size
from converter.rewrite.patterns import Rewrite
from converter.targets.repairs.views import Shown, along, around, runs, shaped_like

Reranking: TypeAlias = Callable[[Builder, Node, int], Rewrite]


def rerank(b: Builder, node: Node, rank: int) -> Rewrite:
    """The node's results from ops of at most this rank, between reshapes, if there are such."""
    spec = SPECS[node.op]
    if node.op in _BY_OP:
        return _BY_OP[node.op](b, node, rank)
    if spec.has(Trait.ELEMENTWISE):
        return _broadcasting(b, node, rank)
    return _reduction(b, node, rank) if spec.has(Trait.REDUCTION) else None


def _broadcasting(b: Builder, node: Node, rank: int, matrix_axes: int = 0) -> Value:
    """Merge neighbouring axes on which the same operands are stretched."""
    out = node.out
    leading = range(out.rank - matrix_axes)
    shapes = [(1,) * (out.rank - x.rank) + x.shape for x in node.operands]
    axes = [axis for axis in leading if out.shape[axis] != 1]
    keys = [tuple(_role(shape[axis], out.shape[axis]) for shape in shapes) for axis in axes]
    groups = [[axes[at] for at in run] for run in runs(keys)]
    operands = [in_rank(b, x, out.rank) for x in node.operands]
    sizes = [_broadcast_size(b, operands, axis) for axis in leading]
    if len(groups) + matrix_axes > rank:
        operands = [b.broadcast_to(x, [*sizes, *b.dims(x)[len(sizes) :]]) for x in operands]
        groups = [axes]
    groups += [[axis] for axis in range(len(leading), out.rank)]
    result = b.like(node, *(merge_axes(b, x, groups) for x in operands))
    return b.reshape(result, [*sizes, *b.dims(result)[result.rank - matrix_axes :]])


def _role(dim: Dim, result: Dim) -> object:
    """Whether an operand is stretched on an axis. Where only a run tells, it merges with none."""
    return dim == 1 if dim in (1, result) else object()


def _broadcast_size(b: Builder, operands: Sequence[Value], axis: int) -> Size:
    holders = {x.shape[axis]: x for x in operands if x.shape[axis] != 1}
    if known := [dim for dim in holders if not isinstance(dim, Sym)]:
        return known[0]
    sizes = [b.dim(x, axis) for x in holders.values()] or [1]
    return functools.reduce(lambda one, other: b.where(b.EQUAL(one, 1), other, one), sizes)


def _reduction(b: Builder, node: Node, rank: int) -> Value:
    x, axes = node.operands
    reduced = sorted({normalize_axis(axis, x.rank) for axis in axes.ints("the list of axes")})
    if node.op == "MEAN" and x.dtype.kind != "f":
        # Integer means round, so a mean of means would differ.
        kept = [axis for axis in range(x.rank) if axis not in reduced]
        rows = b.transpose(x, kept + reduced)
        rows = merge_axes(b, rows, [range(len(kept)), range(len(kept), x.rank)])
        return shaped_like(b, b.like(node, rows, [1]), node.out)

    def reduce(view: Value, shown: Shown) -> Value:
        return b.like(node, view, _positions(shown), keep_dims=True)

    return shaped_like(b, along(b, x, reduced, rank, reduce), node.out)


def _positions(shown: Shown) -> list[int]:
    return [position for position, axis in enumerate(shown) if axis is not None]


def _reverse(b: Builder, node: Node, rank: int) -> Value:
    x, axes = node.operands
    flipped = sorted(normalize_axis(axis, x.rank) for axis in axes.ints("the list of axes"))
    return along(b, x, flipped, rank, lambda view, shown: b.like(node, view, _positions(shown)))


def _per_axis(*neutral: int | list[int]) -> Reranking:
    """For ops whose next operands hold an entry for each axis. `neutral` entries change nothing."""

    def reranking(b: Builder, node: Node, rank: int) -> Value:
        x, *rest = node.operands
        tables = list(zip(rest, neutral, strict=False))
        axes = [
            axis
            for axis in range(x.rank)
            if any(np.any(table.elements()[axis] != idle) for table, idle in tables)
        ]

        def apply(view: Value, shown: Shown) -> Value:
            rows = [x.rank if axis is None else axis for axis in shown]
            entries = (
                b.GATHER(b.concat([table, b.const([idle], table.dtype)], 0), rows)
                for table, idle in tables
            )
            return b.like(node, view, *entries, *rest[len(tables) :])

        return along(b, x, axes, rank, apply)

    return reranking


def sliced_in_rank(b: Builder, node: Node, rank: int) -> Value:
    """The same elements from slices of this rank, without ellipsis, new or shrunk axes."""
    x, *bounds = node.operands
    ranges, new_axes = parse_subscript(b, node.options, x.rank, *bounds)
    plain = [each.keeping_axis(b) for each in ranges]

    def cut(view: Value, shown: Shown) -> Value:
        return take(b, view, [Range() if axis is None else plain[axis] for axis in shown])

    result = along(b, x, [axis for axis in range(x.rank) if not plain[axis].is_whole], rank, cut)
    sizes = [b.dim(result, axis) for axis, each in enumerate(ranges) if not each.is_index]
    for axis in new_axes:
        sizes.insert(axis, 1)
    return b.reshape(result, sizes)


def _broadcast_to(b: Builder, node: Node, rank: int) -> Value:
    x, sizes = in_rank(b, node.operands[0], node.out.rank), as_sizes(b, node.operands[1])
    axes = [axis for axis in range(x.rank) if x.shape[axis] != node.out.shape[axis]]

    def stretch(view: Value, shown: Shown) -> Value:
        target = [b.dim(view, at) if axis is None else sizes[axis] for at, axis in enumerate(shown)]
        return b.broadcast_to(view, target)

    return along(b, x, axes, rank, stretch)


def _transpose(b: Builder, node: Node, rank: int) -> Value:
    """Merge the axes that travel together. If too many remain, move one of them at a time."""
    x, permutation = node.operands
    order = [normalize_axis(axis, x.rank) for axis in permutation.ints("the permutation")]
    moving = [axis for axis in order if x.shape[axis] != 1]
    places = sorted(moving)
    offsets = (places.index(axis) - position for position, axis in enumerate(moving))
    wanted = [[moving[at] for at in run] for run in runs(offsets)]
    blocks = sorted(wanted)
    if len(blocks) <= rank:
        result = b.transpose(merge_axes(b, x, blocks), [blocks.index(block) for block in wanted])
    else:
        result = x
        for done, block in enumerate(wanted):
            at = blocks.index(block)
            if at > done:
                parts = blocks[:done], blocks[done:at], [block], blocks[at + 1 :]
                axes = [itertools.chain(*part) for part in parts]
                sizes = [b.product([b.dim(x, axis) for axis in each]) for each in axes]
                result = b.transpose(b.reshape(result, sizes), [0, 2, 1, 3])
                blocks.insert(done, blocks.pop(at))
    return b.reshape(result, [b.dim(x, axis) for axis in order])


def _axis_operand(position: int) -> Reranking:
    """For ops that work along the axis that this operand names."""

    def reranking(b: Builder, node: Node, rank: int) -> list[Value]:
        operands = node.operands
        at = SPECS[node.op].data_positions(node)[0]
        axis = normalize_axis(operands[position].ints("the axis")[0], operands[at].rank)
        operands[at], operands[position] = around(b, operands[at], axis), b.const(1)
        return _restored(b, node, b.emit_all(node.op, *operands, **node.options))

    return reranking


def _axis_option(b: Builder, node: Node, rank: int) -> list[Value]:
    axis = normalize_axis(node.options["axis"], node.operands[0].rank)
    views = [around(b, x, axis) for x in node.operands]
    options: dict[str, Any] = node.options | {"axis": 1}
    return _restored(b, node, b.emit_all(node.op, *views, **options))


def _pack(b: Builder, node: Node, rank: int) -> list[Value]:
    axis = normalize_axis(node.options["axis"], node.out.rank)
    views = [merge_axes(b, x, [range(axis), [], range(axis, x.rank)]) for x in node.operands]
    return _restored(b, node, [b.concat(views, 1)])


def _last_axis(b: Builder, node: Node, rank: int) -> list[Value]:
    x, *rest = node.inputs
    assert x
    rows = merge_axes(b, x, [range(x.rank - 1), [x.rank - 1]])
    return _restored(b, node, b.emit_all(node.op, rows, *rest, **node.options))


def flat_gather(b: Builder, node: Node) -> Value:
    """A GATHER in rank 3 by a list of indices, without batch axes."""
    x, indices = node.operands
    axis, shared = normalize_axis(node.options["axis"], x.rank), node.options["batch_dims"]
    if not shared:
        picked = b.GATHER(around(b, x, axis), b.reshape(indices, [-1]), axis=1)
        return shaped_like(b, picked, node.out)
    # Each batch's rows follow those of the one before, and its indices are shifted to match.
    shared += indices.rank if shared < 0 else 0
    view = merge_axes(b, x, [range(shared), range(shared, axis), [axis], range(axis + 1, x.rank)])
    batch, between, size, after = b.dims(view)
    lists = merge_axes(b, b.cast(indices, I32), [range(shared), range(shared, indices.rank)])
    places = b.ADD(lists, b.expand(b.MUL(b.iota(batch), size), 1))
    rows = merge_axes(b, b.move_axis(view, 0, 1), [[0], [1, 2], [3]])
    picked = b.GATHER(rows, b.reshape(places, [-1]), axis=1)
    picked = b.reshape(picked, [between, batch, b.dim(lists, 1), after])
    return shaped_like(b, b.move_axis(picked, 0, 1), node.out)


def _sparse_to_dense(b: Builder, node: Node, rank: int) -> Value:
    indices, sizes, *values = node.operands
    dims = as_sizes(b, sizes)
    flat = b.like(node, row_numbers(b, indices, dims), b.vector([b.product(dims)]), *values)
    return b.reshape(flat, sizes)


def _restored(b: Builder, node: Node, results: Sequence[Value]) -> list[Value]:
    return [shaped_like(b, *pair) for pair in zip(results, node.outputs, strict=True)]


_BY_OP: dict[str, Reranking] = {
    "BATCH_MATMUL": functools.partial(_broadcasting, matrix_axes=2),
    "BROADCAST_TO": _broadcast_to,
    "GATHER": lambda b, node, rank: flat_gather(b, node),
    "PACK": _pack,
    "REVERSE_V2": _reverse,
    "SLICE": _per_axis(0, -1),
    "STRIDED_SLICE": sliced_in_rank,
    "TILE": _per_axis(1),
    "TRANSPOSE": _transpose,
    "SPARSE_TO_DENSE": _sparse_to_dense,
    "SQUEEZE": lambda b, node, rank: _restored(b, node, node.operands),
    "SPLIT": _axis_operand(0),
    "SPLIT_V": _axis_operand(2),
    **dict.fromkeys(["PAD", "PADV2", "MIRROR_PAD"], _per_axis([0, 0])),
    **dict.fromkeys(["ARG_MAX", "ARG_MIN", "CUMSUM"], _axis_operand(1)),
    **dict.fromkeys(["CONCATENATION", "UNPACK"], _axis_option),
    **dict.fromkeys(
        ["FULLY_CONNECTED", "L2_NORMALIZATION", "LOG_SOFTMAX", "SOFTMAX", "TOPK_V2"], _last_axis
    ),
}
