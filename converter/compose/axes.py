"""Working along axes that are chosen only as the model runs."""

from __future__ import annotations

from converter.compose.layout import flatten
from converter.ir import Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder


def are_listed(b: Builder, axes: Value, rank: int) -> Value:
    """A matrix that says for each axis of a tensor which entries of the list name it."""
    listed = b.FLOOR_MOD(b.cast(flatten(b, axes), I32), max(rank, 1))
    return b.EQUAL(b.expand(b.iota(rank), 1), listed)


def sizes_around(b: Builder, x: Value, axis: Value) -> list[Value]:
    """The sizes ahead of an axis, its own, and those behind it, as three vectors."""
    sizes, at = b.shape(x), b.FLOOR_MOD(b.cast(b.reshape(axis, []), I32), x.rank)
    after = b.ADD(at, 1)
    return [b.slice(sizes, 0, *bounds) for bounds in ((0, at), (at, after), (after, x.rank))]


def in_three_axes(b: Builder, x: Value, axis: Value) -> Value:
    """With the axis in the middle, and the others merged on either side."""
    return b.reshape(x, [b.REDUCE_PROD(sizes, [0]) for sizes in sizes_around(b, x, axis)])


def with_middle_as(
    b: Builder, x: Value, sizes: Value, like: Value, axis: Value, rank: int
) -> Value:
    """The inverse of `in_three_axes(like, axis)`, where other sizes take the axis's place."""
    before, _, after = sizes_around(b, like, axis)
    return b.reshape(x, b.reshape(b.concat([before, sizes, after], 0), [rank]))
