"""Padding, reversing, rolling, and moving blocks between space, depth and the batch."""

from __future__ import annotations

from collections.abc import Callable

from converter.compose.layout import pad
from converter.compose.sizes import as_size, as_sizes
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Value
from converter.ir.dims import normalize_axis
from converter.ir.types import I32, STRING
from converter.rewrite.builder import Builder, Size


def _pairs(b: Builder, table: Value) -> list[tuple[Size, Size]]:
    sizes = as_sizes(b, table)
    return list(zip(sizes[::2], sizes[1::2], strict=True))


def _adds_nothing(paddings: Value) -> bool:
    return paddings.constant is not None and not paddings.array().any()


@lowers("Pad", "PadV2")
def pad_with_constant(b: Builder, x: Value, paddings: Value, *filler: Value) -> Value:
    if _adds_nothing(paddings):
        return x
    if x.dtype == STRING and not filler:
        filler = (b.const(b"", STRING),)
    return b.emit("PADV2" if filler else "PAD", x, b.cast(paddings, I32), *filler)


@lowers("MirrorPad")
def mirror_pad(b: Builder, x: Value, paddings: Value, *, mode: str) -> Value:
    return x if _adds_nothing(paddings) else b.MIRROR_PAD(x, b.cast(paddings, I32), mode=mode)


@lowers("MirrorPadGrad")
def mirror_pad_grad(b: Builder, dy: Value, paddings: Value, *, mode: str) -> Value:
    for axis, widths in enumerate(_pairs(b, paddings)):
        if widths != (0, 0):
            size = as_size(b, b.SUB(b.dim(dy, axis), b.ADD(*widths)))
            sources = b.MIRROR_PAD(b.iota(size), b.reshape(b.vector(widths), [1, 2]), mode=mode)
            folded = b.UNSORTED_SEGMENT_SUM(b.move_axis(dy, axis, 0), sources, size)
            dy = b.move_axis(folded, 0, axis)
    return dy


@lowers("ReverseV2", limits="The axes must be constant.")
def reverse_v2(b: Builder, x: Value, axes: Value) -> Value:
    listed = sorted(normalize_axis(axis, x.rank) for axis in axes.ints("the list of axes"))
    return b.REVERSE_V2(x, listed) if listed else x


@lowers("Reverse", limits="The axes must be constant.")
def reverse(b: Builder, x: Value, flags: Value) -> Value:
    return reverse_v2(b, x, b.const(flags.array("the list of axes").nonzero()[0]))


@lowers("ReverseSequence")
def reverse_sequence(
    b: Builder, x: Value, lengths: Value, *, seq_dim: int, batch_dim: int
) -> Value:
    return b.REVERSE_SEQUENCE(x, b.cast(lengths, I32), seq_dim=seq_dim, batch_dim=batch_dim)


@lowers("Roll", limits="The axes must be constant.")
def roll(b: Builder, x: Value, shifts: Value, axes: Value) -> Value:
    for shift, axis in zip(as_sizes(b, shifts), axes.ints("the list of axes"), strict=True):
        axis = normalize_axis(axis, x.rank)
        size = b.dim(x, axis)
        if isinstance(shift, Value) or isinstance(size, Value):
            sources = b.FLOOR_MOD(b.SUB(b.iota(size), shift), b.MAXIMUM(size, 1))
            x = b.GATHER(x, sources, axis=axis)
        elif size and (cut := -shift % size):
            x = b.concat([b.slice(x, axis, cut, None), b.slice(x, axis, 0, cut)], axis)
    return x


def _between_space_and_depth(op: str) -> Callable[..., Value]:
    def lower(b: Builder, x: Value, *, block_size: int, data_format: str) -> Value:
        if data_format not in ("NHWC", "NCHW"):
            raise ConverterError(
                f"LiteRT has no {data_format} layout", "Build the model with NHWC or NCHW."
            )
        channels = data_format.index("C")
        moved = b.emit(op, b.move_axis(x, channels, 3), block_size=block_size)
        return b.move_axis(moved, 3, channels)

    return lower


lowers("SpaceToDepth", limits="Not NCHW_VECT_C.")(_between_space_and_depth("SPACE_TO_DEPTH"))
lowers("DepthToSpace", limits="Not NCHW_VECT_C.")(_between_space_and_depth("DEPTH_TO_SPACE"))


def _suits_builtin(x: Value, blocks: Value) -> bool:
    return x.rank in (3, 4) and blocks.shape == (x.rank - 2,)


@lowers("SpaceToBatchND")
def space_to_batch_nd(b: Builder, x: Value, blocks: Value, paddings: Value) -> Value:
    if _suits_builtin(x, blocks):
        return b.SPACE_TO_BATCH_ND(x, b.vector(blocks), b.cast(paddings, I32))
    factors = as_sizes(b, blocks)
    count = len(factors)
    x = pad(b, x, [(0, 0), *_pairs(b, paddings), *[(0, 0)] * (x.rank - 1 - count)])
    batch, *space = b.dims(x)
    rest = space[count:]
    coarse = [b.FLOOR_DIV(size, factor) for size, factor in zip(space, factors, strict=False)]
    split = [size for pair in zip(coarse, factors, strict=True) for size in pair]
    x = b.reshape(x, [batch, *split, b.product(rest)])
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]
    return b.reshape(b.transpose(x, order), [b.product([batch, *factors]), *coarse, *rest])


@lowers("BatchToSpaceND")
def batch_to_space_nd(b: Builder, x: Value, blocks: Value, crops: Value) -> Value:
    if _suits_builtin(x, blocks):
        return b.BATCH_TO_SPACE_ND(x, b.vector(blocks), b.cast(crops, I32))
    factors = as_sizes(b, blocks)
    count = len(factors)
    stacked, *space = b.dims(x)
    batch, coarse, rest = b.FLOOR_DIV(stacked, b.product(factors)), space[:count], space[count:]
    x = b.reshape(x, [*factors, batch, *coarse, b.product(rest)])
    interleaved = [axis for at in range(count) for axis in (count + 1 + at, at)]
    fine = [b.product(pair) for pair in zip(coarse, factors, strict=True)]
    x = b.reshape(b.transpose(x, [count, *interleaved, 2 * count + 1]), [batch, *fine, *rest])
    for axis, (before, after) in enumerate(_pairs(b, crops), 1):
        x = b.slice(x, axis, before, as_size(b, b.SUB(b.dim(x, axis), after)))
    return x


@lowers("SpaceToBatch")
def space_to_batch(b: Builder, x: Value, paddings: Value, *, block_size: int) -> Value:
    return space_to_batch_nd(b, x, b.const([block_size] * 2), paddings)


@lowers("BatchToSpace")
def batch_to_space(b: Builder, x: Value, crops: Value, *, block_size: int) -> Value:
    return batch_to_space_nd(b, x, b.const([block_size] * 2), crops)
