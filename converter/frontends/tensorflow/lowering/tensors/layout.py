"""Padding, reversing, rolling, and moving blocks between space, depth and the batch."""

from __future__ import annotations

from collections.abc import Callable

from converter.compose.axes import are_listed
from converter.compose.layout import batch_to_space, flatten, space_to_batch
from converter.compose.sizes import as_pairs, as_size
from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers, lowers_to
from converter.ir import Value
from converter.ir.dims import normalize_axis
from converter.ir.types import BOOL, I32, STRING
from converter.rewrite.builder import Builder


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
    for axis, widths in enumerate(as_pairs(b, paddings)):
        if widths != (0, 0):
            size = as_size(b, b.SUB(b.dim(dy, axis), b.ADD(*widths)))
            sources = b.MIRROR_PAD(b.iota(size), b.reshape(b.vector(widths), [1, 2]), mode=mode)
            folded = b.UNSORTED_SEGMENT_SUM(b.move_axis(dy, axis, 0), sources, size)
            dy = b.move_axis(folded, 0, axis)
    return dy


@lowers("Reverse", "ReverseV2")
def reverse(b: Builder, x: Value, axes: Value) -> Value:
    if not axes.constant:
        flips = axes if axes.dtype == BOOL else b.REDUCE_ANY(are_listed(b, axes, x.rank), [1])
        for axis, size in enumerate(b.dims(x)):
            backwards = b.SUB(b.SUB(size, 1), forwards := b.iota(size))
            x = b.GATHER(x, b.where(b.index(flips, 0, axis), backwards, forwards), axis=axis)
        return x
    if axes.dtype == BOOL:
        axes = b.const(axes.array().nonzero()[0])
    listed = sorted(normalize_axis(axis, x.rank) for axis in axes.ints())
    return b.REVERSE_V2(x, listed) if listed else x


lowers_to("REVERSE_SEQUENCE", "ReverseSequence", seq_dim="seq_dim", batch_dim="batch_dim")


@lowers("Roll")
def roll(b: Builder, x: Value, shifts: Value, axes: Value) -> Value:
    # TensorFlow too keeps only the low half of an int64 shift.
    shifts = b.cast(flatten(b, shifts), I32)
    if not axes.constant:
        periods = b.expand(b.MAXIMUM(b.shape(x), 1), 1)
        shifts = b.SUM(b.where(are_listed(b, axes, x.rank), b.FLOOR_MOD(shifts, periods), 0), [1])
    for at, axis in enumerate(axes.ints() if axes.constant else range(x.rank)):
        axis = normalize_axis(axis, x.rank)
        size = b.dim(x, axis)
        period = b.MAXIMUM(size, 1)
        shift = as_size(b, b.FLOOR_MOD(b.index(shifts, 0, at), period))
        if isinstance(shift, Value) or isinstance(size, Value):
            x = b.GATHER(x, b.FLOOR_MOD(b.SUB(b.iota(size), shift), period), axis=axis)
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


@lowers("SpaceToBatch", "SpaceToBatchND", "BatchToSpace", "BatchToSpaceND")
def move_blocks(b: Builder, x: Value, *operands: Value, node: TfNode, block_size: int = 0) -> Value:
    """The margins are paddings on the way to the batch, and crops on the way back."""
    blocks, margins = (b.const([block_size] * 2), *operands)[-2:]
    is_to_batch = node.op.startswith("Space")
    if x.rank in (3, 4) and blocks.shape == (x.rank - 2,):
        op = "SPACE_TO_BATCH_ND" if is_to_batch else "BATCH_TO_SPACE_ND"
        return b.emit(op, x, b.vector(blocks), b.cast(margins, I32))
    return (space_to_batch if is_to_batch else batch_to_space)(b, x, blocks, margins)
