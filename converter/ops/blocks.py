"""Ops that move blocks of the spatial axes into the batch or the channels, and back."""

from __future__ import annotations

import math

from converter.errors import ConverterError
from converter.ir import Array, Dim, Node, Type, Value
from converter.ir.dims import product
from converter.ir.types import I8, I16
from converter.ops.facts import MOVES, NUMERIC, Quant, Trait
from converter.ops.inference import as_dim, entries, ranked, require
from converter.ops.layout import pad
from converter.ops.spec import op


def _divided(dim: Dim, block: Dim) -> Dim:
    if isinstance(block, int) and (block < 1 or (isinstance(dim, int) and dim % block)):
        raise ConverterError(f"a size of {dim} does not divide into blocks of {block}")
    return dim // block


@op("SPACE_TO_DEPTH", dtypes=NUMERIC - {I16}, max_rank=4, versions={I8: 2}, int16=False, **MOVES)
class SpaceToDepth:
    @staticmethod
    def infer(x: Value, *, block_size: int) -> Type:
        batch, *spatial, channels = ranked(x, 4)
        height, width = (_divided(dim, block_size) for dim in spatial)
        return x.type.with_shape((batch, height, width, channels * block_size**2))

    @staticmethod
    def run(x: Array, *, block_size: int) -> Array:
        batch, channels = len(x), x.shape[3]
        height, width = (size // block_size for size in x.shape[1:3])
        blocks = x.reshape(batch, height, block_size, width, block_size, channels)
        return blocks.swapaxes(2, 3).reshape(batch, height, width, channels * block_size**2)


@op("DEPTH_TO_SPACE", dtypes=NUMERIC - {I16}, max_rank=4, versions={I8: 2}, int16=False, **MOVES)
class DepthToSpace:
    @staticmethod
    def infer(x: Value, *, block_size: int) -> Type:
        batch, height, width, depth = ranked(x, 4)
        channels = _divided(depth, block_size**2)
        return x.type.with_shape((batch, height * block_size, width * block_size, channels))

    @staticmethod
    def run(x: Array, *, block_size: int) -> Array:
        batch, height, width, depth = x.shape
        blocks = x.reshape(batch, height, width, block_size, block_size, depth // block_size**2)
        sizes = (batch, height * block_size, width * block_size, blocks.shape[-1])
        return blocks.swapaxes(2, 3).reshape(sizes)


def _blocks_and_margins(x: Value, block: Value, margins: Value) -> tuple[list[Dim], list[Dim]]:
    """For each spatial axis, the size of a block and the sum of its two paddings or crops."""
    blocks, ends = ([as_dim(size) for size in entries(operand)] for operand in (block, margins))
    fits = len(ends) == 2 * len(blocks) and len(blocks) < x.rank
    require(fits, f"blocks of {block.type} and margins of {margins.type} do not fit {x.type}")
    return blocks, [before + after for before, after in zip(ends[::2], ends[1::2], strict=True)]


def _batch_version(node: Node) -> int:
    x = node.operands[0]
    return max({I8: 2, I16: 4}.get(x.dtype, 1), 1 if x.rank == 4 else 3)


_BATCHES = {"dtypes": NUMERIC, "max_rank": 4, "versions": _batch_version, "quant": Quant.SAME_SCALE}


@op("SPACE_TO_BATCH_ND", traits=Trait.PLACES_DATA, **_BATCHES)
class SpaceToBatch:
    @staticmethod
    def infer(x: Value, block: Value, paddings: Value) -> Type:
        blocks, added = _blocks_and_margins(x, block, paddings)
        spatial = [_divided(x.shape[1 + i] + added[i], size) for i, size in enumerate(blocks)]
        rest = x.shape[1 + len(blocks) :]
        return x.type.with_shape((x.shape[0] * product(blocks), *spatial, *rest))

    @staticmethod
    def run(x: Array, block: Array, paddings: Array) -> Array:
        blocks, end = block.tolist(), 1 + 2 * block.size
        rest = x.shape[1 + block.size :]
        x = pad(x, [(0, 0), *paddings.tolist(), *[(0, 0)] * len(rest)])
        counts = [dim // size for dim, size in zip(x.shape[1:], blocks, strict=False)]
        pairs = [size for pair in zip(counts, blocks, strict=True) for size in pair]
        order = (*range(2, end, 2), 0, *range(1, end, 2), *range(end, end + len(rest)))
        moved = x.reshape(len(x), *pairs, *rest).transpose(order)
        return moved.reshape(len(x) * math.prod(blocks), *counts, *rest)


@op("BATCH_TO_SPACE_ND", traits=Trait.MOVES_DATA, **_BATCHES)
class BatchToSpace:
    @staticmethod
    def infer(x: Value, block: Value, crops: Value) -> Type:
        blocks, cut = _blocks_and_margins(x, block, crops)
        spatial = [as_dim(x.shape[1 + i] * size - cut[i]) for i, size in enumerate(blocks)]
        rest = x.shape[1 + len(blocks) :]
        return x.type.with_shape((_divided(x.shape[0], product(blocks)), *spatial, *rest))

    @staticmethod
    def run(x: Array, block: Array, crops: Array) -> Array:
        blocks, count = block.tolist(), block.size
        batch, rest = len(x) // math.prod(blocks), x.shape[1 + count :]
        pairs = [each for axis in range(count) for each in (count + 1 + axis, axis)]
        order = (count, *pairs, *range(2 * count + 1, count + x.ndim))
        sizes = [dim * size for dim, size in zip(x.shape[1:], blocks, strict=False)]
        moved = x.reshape(*blocks, batch, *x.shape[1:]).transpose(order)
        kept = [slice(low, size - high) for size, (low, high) in zip(sizes, crops, strict=True)]
        return moved.reshape(batch, *sizes, *rest)[(slice(None), *kept)]
