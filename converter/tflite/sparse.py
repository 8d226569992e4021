"""Sparse weights, which other tools write for pruned models and which are read as dense."""

from __future__ import annotations

import numpy as np

from converter._schema.tflite import ENUMS
from converter.ir import Array
from converter.ir.types import I64, U8
from converter.tflite.decoder import Decoder, Table, damaged

_DENSE = ENUMS["DimensionType"].index("DENSE")


def stored_positions(decoder: Decoder, sparsity: Table, shape: tuple[int, ...]) -> Array:
    """Where each stored element lies in the flattened dense tensor.

    The storage is a tree with a level for each axis, and then one for each axis of a block.
    """
    order, blocks = sparsity["traversal_order"], sparsity["block_map"]
    levels, rank = sparsity["dim_metadata"], len(shape)
    is_sound = (
        0 < rank <= len(levels) == len(order) == rank + len(blocks) <= 2 * rank
        and [*sorted(order[:rank]), *sorted(order[rank:])] == list(range(len(order)))
        and set(blocks) <= set(range(rank))
    )
    if not is_sound:
        raise damaged("its sparse layout does not fit its shape")
    coordinates = np.zeros((rank, 1), I64)
    for axis, level in zip(order, levels, strict=True):
        counts, indices = _children(decoder, level, coordinates.shape[1])
        coordinates = coordinates.repeat(counts, axis=1)
        row = coordinates[axis if axis < rank else blocks[axis - rank]]
        row[:] = row * level["dense_size"] + indices
    try:
        return np.asarray(np.ravel_multi_index(tuple(coordinates), shape))
    except ValueError:
        raise damaged("a sparse index is out of range") from None


def _children(decoder: Decoder, level: Table, parents: int) -> tuple[Array, Array]:
    """How many children each node of the level above has, and the index of each child."""
    if level["format"] == _DENSE:
        size = max(level["dense_size"], 0)
        decoder.spend(max(parents, 1) * size)
        return np.full(parents, size), np.tile(np.arange(size), parents)
    segments, indices = (
        _vector(decoder, level[name]) for name in ("array_segments", "array_indices")
    )
    counts = np.diff(segments)
    if len(segments) != parents + 1 or counts.min(initial=0) < 0 or counts.sum() != len(indices):
        raise damaged("its sparse segments disagree with its indices")
    return counts, indices


def _vector(decoder: Decoder, table: Table | None) -> Array:
    values = table["values"] if table else ()
    if isinstance(values, range):
        return np.frombuffer(decoder.copy(values), U8).astype(I64)
    return np.array(values, I64)
