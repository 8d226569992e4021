"""Seeing a tensor in a lower rank, by merging the axes that an op treats alike."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeAlias

from converter.compose.layout import merge_axes
from converter.ir import Dim, Sym, Value
from converter.rewrite.builder import Builder, Size

# For each axis of a view: the axis that it shows, or None where it merges axes that are left alone.
Shown: TypeAlias = "list[int | None]"


def runs(keys: Iterable[Hashable]) -> list[list[int]]:
    """The axes, grouped where neighbours have equal keys."""
    groups = itertools.groupby(enumerate(keys), key=lambda pair: pair[1])
    return [[axis for axis, _ in group] for _, group in groups]


def around(b: Builder, x: Value, axis: int) -> Value:
    """In rank 3, with this axis in the middle."""
    return merge_axes(b, x, [range(axis), [axis], range(axis + 1, x.rank)])


def shaped_like(b: Builder, x: Value, original: Value) -> Value:
    """In the shape of a node's output, whose dynamic sizes are read from the node's operands."""
    assert original.producer
    operands = [value for value in original.producer.operands if value.type.dims]

    def size(dim: Dim) -> Size:
        if not isinstance(dim, Sym):
            return dim
        holders = (value for value in operands if dim in value.shape)
        return next((b.dim(value, value.shape.index(dim)) for value in holders), -1)

    return b.reshape(x, [size(dim) for dim in original.shape])


def along(
    b: Builder, x: Value, axes: Sequence[int], rank: int, apply: Callable[[Value, Shown], Value]
) -> Value:
    """Apply an op that keeps the rank and treats each axis by itself, to views of this rank."""
    for batch in _batches(x.rank, axes, rank):
        groups = _groups(x.rank, batch)
        shown: Shown = [group[0] if group[0] in batch else None for group in groups]
        spare = rank - len(groups)
        shown = [*[None] * spare, *shown]
        result = apply(merge_axes(b, x, [*[[]] * spare, *groups]), shown)
        sizes = [
            b.dim(result, shown.index(axis)) if axis in batch else b.dim(x, axis)
            for axis in range(x.rank)
        ]
        x = b.reshape(result, sizes)
    return x


def _groups(rank: int, apart: Sequence[int]) -> list[list[int]]:
    return runs(axis if axis in apart else None for axis in range(rank))


def _batches(rank: int, axes: Sequence[int], most: int) -> list[list[int]]:
    batches: list[list[int]] = []
    for axis in axes:
        if batches and len(_groups(rank, [*batches[-1], axis])) <= most:
            batches[-1].append(axis)
        else:
            batches.append([axis])
    return batches
