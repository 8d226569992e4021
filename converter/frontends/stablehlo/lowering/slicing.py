"""Reading and writing one window. A start that is computed is moved until the window fits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from converter.compose.elementwise import clip
from converter.compose.sizes import as_size, minus, plus
from converter.frontends.stablehlo.format.module import Op
from converter.frontends.stablehlo.lowering.edges import Edge, Tensor, compact, spread, whole
from converter.frontends.stablehlo.lowering.layout import given_sizes, is_size_of
from converter.frontends.stablehlo.lowering.registry import Takes, lowers
from converter.frontends.stablehlo.lowering.scope import Scope
from converter.ir import Value
from converter.ir.types import I32, I64, U64
from converter.rewrite.builder import Builder, Size


@lowers("slice", takes=Takes.EDGES)
def slice_(
    b: Builder,
    x: Edge,
    *,
    start_indices: Sequence[Size],
    limit_indices: Sequence[Size],
    strides: Sequence[Size],
) -> Tensor:
    if any(stride != 1 for stride in strides):
        bounds = map(b.vector, (start_indices, limit_indices, strides))
        return b.STRIDED_SLICE(whole(b, x), *bounds)
    sizes = [minus(b, *pair) for pair in zip(limit_indices, start_indices, strict=True)]
    return _cut(b, x, start_indices, sizes)


def _cut(b: Builder, x: Edge, starts: Sequence[Size], sizes: Sequence[Size]) -> Tensor:
    """What is only broadcast along an axis need not be cut there."""
    source = compact(x)
    own = slice(len(sizes) - source.rank, None)
    # -1 takes a whole axis, and keeps the operand constant where that axis is dynamic.
    spans = [
        (0, -1) if (dim == 1 and source is not x) or is_size_of(size, dim) else (start, size)
        for start, size, dim in zip(starts[own], sizes[own], source.shape, strict=True)
    ]
    if any(span != (0, -1) for span in spans):
        source = b.SLICE(source, *map(b.vector, zip(*spans, strict=True)))
    return spread(source, sizes)


def window(b: Builder, x: Value, starts: Sequence[Size], sizes: Sequence[Size]) -> Value:
    """From starts that fit."""
    begins = [
        0 if is_size_of(size, dim) else as_size(b, start)
        for start, size, dim in zip(starts, sizes, x.shape, strict=True)
    ]
    moving = [axis for axis, begin in enumerate(begins) if isinstance(begin, Value)]
    # LiteRT knows the size of a GATHER's result ahead of time, and not that of a moving SLICE.
    if len(moving) == 1:
        (axis,) = moving
        if sizes[axis] == 1:
            x = b.expand(b.GATHER(x, begins[axis], axis=axis), axis)
        else:
            x = b.GATHER(x, b.ADD(begins[axis], b.iota(sizes[axis])), axis=axis)
        begins[axis] = 0
    return whole(b, _cut(b, x, begins, sizes))


def signed(b: Builder, index: Value) -> Value:
    """As int32, or as int64 if that is needed."""
    if index.dtype == U64:
        index = b.MINIMUM(index, 2**31)
    return b.cast(index, I32 if np.can_cast(index.dtype, I32) else I64)


def fitted(b: Scope, start: Value, last: Size) -> Value:
    """As int32, from 0 to the last. A loop that steps through the axis stays there by itself."""
    if start in b.stops and _is_at_most(b, b.stops[start], plus(b, last, 1)):
        return b.cast(start, I32)
    start = signed(b, start)
    return b.cast(clip(b, start, 0, b.cast(b.const(last), start.dtype)), I32)


def _is_at_most(b: Builder, first: Size, second: Size) -> bool:
    mine, other = (b.const(size).elements().item() for size in (first, second))
    return None not in (mine, other) and isinstance(slack := other - mine, int) and slack >= 0


@lowers("dynamic_slice")
def dynamic_slice(b: Scope, x: Value, *starts: Value, slice_sizes: list[int]) -> Value:
    axes = zip(starts, b.dims(x), slice_sizes, strict=True)
    return window(b, x, [fitted(b, at, minus(b, *pair)) for at, *pair in axes], slice_sizes)


@lowers("real_dynamic_slice", takes=Takes.EDGES)
def slice_at_run_time(b: Scope, x: Edge, *vectors: Edge, op: Op) -> Tensor:
    strides = given_sizes(b, vectors[2])
    if set(strides) == {1} and (parts := _parts_of_dynamic_slice(b, op)):
        starts, lasts, sizes = parts
        starts = [fitted(b, b.const(at), last) for at, last in zip(starts, lasts, strict=True)]
        return window(b, whole(b, x), starts, sizes)
    starts, limits = (given_sizes(b, vector) for vector in vectors[:2])
    return slice_(b, x, start_indices=starts, limit_indices=limits, strides=strides)


def _parts_of_dynamic_slice(b: Scope, op: Op) -> list[list[Size]] | None:
    """Under symbolic sizes, JAX clamps the starts from 0 to the lasts, and adds the sizes."""
    _, starts, limits, _ = op.operands
    clamp, add = starts.producer, limits.producer
    if not (clamp and add and (clamp.name, add.name) == ("clamp", "add")):
        return None
    edges = [b.known(slot) for slot in (*clamp.operands, add.operands[1])]
    firsts, *parts = (given_sizes(b, edge) for edge in edges if edge)
    is_plain = add.operands[0] is starts and set(firsts) == {0}
    return parts if is_plain and len({len(each) for each in parts}) == 1 else None


@lowers("dynamic_update_slice")
def dynamic_update_slice(b: Scope, x: Value, update: Value, *starts: Value) -> Value:
    if update.shape == x.shape or update.type.size == 0:
        return update if update.shape == x.shape else x
    narrow = [at if at.dtype == I32 else fitted(b, at, 2**31 - 2) for at in starts]
    return b.DYNAMIC_UPDATE_SLICE(x, update, b.vector([as_size(b, at) for at in narrow]))
