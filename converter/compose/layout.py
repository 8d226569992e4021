"""Reshaping, padding and rearranging, with dynamic dimensions too."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from converter.compose.sizes import as_pairs, as_size, as_sizes
from converter.ir import Value
from converter.ir.dims import may_be_zero
from converter.rewrite.builder import Builder, Size
from converter.rewrite.emitter import Operand


def flatten(b: Builder, x: Value) -> Value:
    return b.reshape(x, [-1])


def merge_leading(b: Builder, x: Value, count: int) -> Value:
    """Make one axis of the first `count`, which may be none."""
    dims = b.dims(x)
    return b.reshape(x, [b.product(dims[:count]), *dims[count:]])


def align_leading(b: Builder, x: Value, rank: int) -> Value:
    """Append axes of size 1, so that `x` broadcasts against the first axes of a tensor."""
    return b.reshape(x, [*b.dims(x), *[1] * (rank - x.rank)])


def in_rank(b: Builder, x: Value, rank: int) -> Value:
    """With leading axes of size 1."""
    return x if x.rank >= rank else b.reshape(x, [*[1] * (rank - x.rank), *b.dims(x)])


def broadcast_together(b: Builder, x: Value, y: Value) -> list[Value]:
    if x.type.dims is not None and x.type.dims == y.type.dims:
        return [x, y]
    sizes = b.BROADCAST_ARGS(b.shape(x), b.shape(y))
    return [b.broadcast_to(x, sizes), b.broadcast_to(y, sizes)]


def pad(
    b: Builder, x: Value, widths: Sequence[Sequence[Size]], filler: Operand | None = None
) -> Value:
    """Pad each axis by its (before, after)."""
    sizes = [size for pair in widths for size in pair]
    if all(size == 0 for size in sizes):
        return x
    paddings = b.reshape(b.vector(sizes), [x.rank, 2])
    return b.PAD(x, paddings) if filler is None else b.PADV2(x, paddings, b.const(filler, x.dtype))


def pad_axis(
    b: Builder, x: Value, axis: int, before: Size, after: Size, filler: Operand | None = None
) -> Value:
    widths = [(before, after) if each == axis % x.rank else (0, 0) for each in range(x.rank)]
    return pad(b, x, widths, filler)


def split(b: Builder, x: Value, axis: int, count: int) -> list[Value]:
    """Equal parts."""
    return [x] if count == 1 else b.emit_all("SPLIT", axis % x.rank, x, num_splits=count)


def space_to_batch(b: Builder, x: Value, blocks: Value, paddings: Value) -> Value:
    """As a transpose between reshapes, which takes any rank."""
    factors = as_sizes(b, blocks)
    count = len(factors)
    x = pad(b, x, [(0, 0), *as_pairs(b, paddings), *[(0, 0)] * (x.rank - 1 - count)])
    batch, *space = b.dims(x)
    rest = space[count:]
    coarse = [b.FLOOR_DIV(size, factor) for size, factor in zip(space, factors, strict=False)]
    split = [size for pair in zip(coarse, factors, strict=True) for size in pair]
    x = b.reshape(x, [batch, *split, b.product(rest)])
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]
    return b.reshape(b.transpose(x, order), [b.product([batch, *factors]), *coarse, *rest])


def batch_to_space(b: Builder, x: Value, blocks: Value, crops: Value) -> Value:
    """As a transpose between reshapes, which takes any rank."""
    factors = as_sizes(b, blocks)
    count = len(factors)
    stacked, *space = b.dims(x)
    batch, coarse, rest = b.FLOOR_DIV(stacked, b.product(factors)), space[:count], space[count:]
    x = b.reshape(x, [*factors, batch, *coarse, b.product(rest)])
    interleaved = [axis for at in range(count) for axis in (count + 1 + at, at)]
    fine = [b.product(pair) for pair in zip(coarse, factors, strict=True)]
    x = b.reshape(b.transpose(x, [count, *interleaved, 2 * count + 1]), [batch, *fine, *rest])
    for axis, (before, after) in enumerate(as_pairs(b, crops), 1):
        x = b.slice(x, axis, before, as_size(b, b.SUB(b.dim(x, axis), after)))
    return x


def merge_axes(b: Builder, x: Value, groups: Iterable[Iterable[int]]) -> Value:
    """With one axis for each group of neighbouring axes. An empty group gives an axis of size 1."""
    return b.reshape(x, [b.product([b.dim(x, axis) for axis in group]) for group in groups])


def never_empty(b: Builder, x: Value, axis: int) -> Value:
    """For a gather in which the indices that are not wanted read position 0."""
    return pad_axis(b, x, axis, 0, 1) if may_be_zero(x.shape[axis]) else x
