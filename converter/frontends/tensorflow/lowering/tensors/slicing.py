"""Cutting tensors apart, joining them, and writing into a part of one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from converter.compose.axes import in_three_axes, with_middle_as
from converter.compose.elementwise import clip
from converter.compose.indexing import overwrite_rows
from converter.compose.layout import flatten
from converter.compose.sizes import element_count, length, saturate
from converter.compose.slices import MASKS, Range, parse_subscript, take
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder

_MASKS = " ".join(MASKS)


def _with_new_axes(b: Builder, x: Value, new_axes: list[int]) -> Value:
    for axis in new_axes:
        x = b.expand(x, axis)
    return x


def _for_every_axis(b: Builder, rank: int, bounds: Sequence[Value]) -> tuple[Value, ...]:
    """Starts, stops and steps of any length, with those that take the remaining axes whole."""
    rests = (np.full(rank, whole, I32) for whole in (0, np.iinfo(I32).max, 1))
    longer = (
        b.concat([saturate(b, flatten(b, given)), b.const(rest)], 0)
        for given, rest in zip(bounds, rests, strict=True)
    )
    return tuple(b.reshape(b.slice(each, 0, 0, rank), [rank]) for each in longer)


@lowers("StridedSlice", ignores=_MASKS)
def strided_slice(b: Builder, x: Value, *bounds: Value, node: TfNode) -> Value:
    if not (bounds[0].type.is_static or any(node.attrs[mask] for mask in MASKS)):
        bounds = _for_every_axis(b, x.rank, bounds)
    # Without an ellipsis, a subscript means the same whatever axes follow those that it names.
    is_open = x.type.dims is None and not node.attrs["ellipsis_mask"]
    rank = length(bounds[0]) - node.attrs["new_axis_mask"].bit_count() if is_open else x.rank
    ranges, new_axes = parse_subscript(b, node.attrs, rank, *bounds)
    return _with_new_axes(b, take(b, x, ranges), new_axes)


def _is_block(ranges: list[Range]) -> bool:
    return bool(ranges) and all(each.step == 1 for each in ranges)


def _as_block(b: Builder, part: Value, ranges: list[Range], sizes: Value) -> tuple[Value, Value]:
    """A part that these ranges took, with the axes that they dropped, and where it starts."""
    kept = iter(b.dims(part))
    block = b.reshape(part, [1 if each.is_index else next(kept) for each in ranges])
    starts = b.vector([each.start or 0 for each in ranges])
    if not starts.constant or starts.array().any():
        starts = clip(b, b.where(b.LESS(starts, 0), b.ADD(starts, sizes), starts), 0, sizes)
    return block, starts


def _overwrite(b: Builder, x: Value, ranges: list[Range], part: Value) -> Value:
    if _is_block(ranges):
        return b.DYNAMIC_UPDATE_SLICE(x, *_as_block(b, part, ranges, b.shape(x)))
    positions = take(b, b.reshape(b.iota(element_count(b, x)), b.dims(x)), ranges)
    written = overwrite_rows(b, flatten(b, x), flatten(b, positions), flatten(b, part))
    return b.reshape(written, b.dims(x))


@lowers("TensorStridedSliceUpdate", ignores=_MASKS)
def strided_slice_update(
    b: Builder, x: Value, begin: Value, end: Value, strides: Value, update: Value, *, node: TfNode
) -> Value:
    ranges, new_axes = parse_subscript(b, node.attrs, x.rank, begin, end, strides)
    update = b.broadcast_to(update, b.dims(_with_new_axes(b, take(b, x, ranges), new_axes)))
    return _overwrite(b, x, ranges, b.squeeze(update, *new_axes))


@lowers("StridedSliceGrad", ignores=_MASKS)
def strided_slice_grad(
    b: Builder, sizes: Value, begin: Value, end: Value, strides: Value, dy: Value, *, node: TfNode
) -> Value:
    ranges, new_axes = parse_subscript(b, node.attrs, length(sizes), begin, end, strides)
    dy, sizes = b.squeeze(dy, *new_axes), b.vector(sizes)
    if not _is_block(ranges):
        return _overwrite(b, b.fill(sizes, 0, dy.dtype), ranges, dy)
    block, starts = _as_block(b, dy, ranges, sizes)
    padded = b.PAD(block, b.stack([starts, b.SUB(b.SUB(sizes, starts), b.shape(block))], 1))
    # The sizes say more about the result than the paddings do.
    return b.reshape(padded, sizes)


@lowers("Slice")
def slice_(b: Builder, x: Value, begin: Value, size: Value) -> Value:
    return b.SLICE(x, b.vector(begin), b.vector(size)) if begin.type.size != 0 else x


@lowers("XlaDynamicSlice")
def xla_dynamic_slice(b: Builder, x: Value, begin: Value, size: Value) -> Value:
    last_start = b.SUB(b.shape(x), b.vector(size))
    return slice_(b, x, clip(b, saturate(b, begin), 0, last_start), size)


@lowers("XlaDynamicUpdateSlice")
def xla_dynamic_update_slice(b: Builder, x: Value, update: Value, begin: Value) -> Value:
    return b.DYNAMIC_UPDATE_SLICE(x, update, saturate(b, begin))


@lowers("Concat", "ConcatV2")
def concat(b: Builder, *operands: Value, node: TfNode) -> Value:
    axis, *parts = operands if node.op == "Concat" else (operands[-1], *operands[:-1])
    if not axis.constant:
        joined = b.concat([in_three_axes(b, part, axis) for part in parts], 1)
        size = b.vector([b.dim(joined, 1)])
        return with_middle_as(b, joined, size, parts[0], axis, parts[0].rank)
    along = axis.ints()[0]
    if any(part.type.dims is None for part in parts):
        return b.CONCATENATION(*parts, axis=along)
    return b.concat(parts, along)


@lowers("ParallelConcat", ignores="shape")
def parallel_concat(b: Builder, *rows: Value) -> Value:
    return b.concat(rows, 0)


@lowers("Pack")
def pack(b: Builder, *parts: Value, axis: int) -> Value:
    return b.stack(parts, axis)


@lowers("Unpack")
def unpack(b: Builder, x: Value, *, num: int, axis: int) -> list[Value]:
    return b.emit_all("UNPACK", x, num=num, axis=axis) if num else []


@lowers("Split")
def split(b: Builder, axis: Value, x: Value, *, num_split: int) -> list[Value]:
    return b.emit_all("SPLIT", axis, x, num_splits=num_split) if num_split > 1 else [x]


@lowers("SplitV")
def split_v(b: Builder, x: Value, sizes: Value, axis: Value, *, num_split: int) -> list[Value]:
    if num_split == 1:
        return [x]
    return b.emit_all("SPLIT_V", x, b.cast(sizes, I32), axis, num_splits=num_split)
