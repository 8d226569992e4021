"""Ops that reorder, join, split, repeat or pad tensors."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from converter.ir import Array, Dim, Node, Sym, Type, Value
from converter.ir.dims import normalize_axis, unify
from converter.ir.types import BOOL, I8, I16, I32, I64, STRING, U8, U32
from converter.ops.facts import EVERY, MOVES, NUMERIC, PLAIN, Quant, Trait
from converter.ops.inference import (
    as_dim,
    common_dtype,
    common_shape,
    entries,
    known_ints,
    require,
    unchanged,
    unknown_shape,
    view_index,
    with_dim,
)
from converter.ops.spec import define, op
from converter.ops.versions import INT8_INT16, rank_of, versions_by_rank


@op("TRANSPOSE", dtypes=PLAIN, max_rank=6, **MOVES)
class Transpose:
    @staticmethod
    def infer(x: Value, order: Value) -> Type:
        if (axes := known_ints(order)) is None:
            return x.type.with_shape(x.type.dims and unknown_shape(x.rank))
        shape = unknown_shape(len(axes)) if x.type.dims is None else x.shape
        axes = [normalize_axis(axis, len(shape)) for axis in axes]
        require(sorted(axes) == list(range(len(shape))), f"{axes} does not permute {x.type}")
        return x.type.with_shape(shape[axis] for axis in axes)

    @staticmethod
    def run(x: Array, order: Array) -> Array:
        return x.transpose(order.tolist())

    @staticmethod
    def versions(node: Node) -> int:
        if rank_of(node) > 5:
            return 6
        return versions_by_rank({I8: 2, BOOL: 3, I16: 5}, 4)(node)


def _ranked_shapes(parts: tuple[Value, ...]) -> list[tuple[Dim, ...]]:
    """The parts' shapes, where one part of known rank gives the rank of the others."""
    rank = next((part.rank for part in parts if part.type.dims is not None), None)
    if rank is None:
        return []
    return [unknown_shape(rank) if part.type.dims is None else part.shape for part in parts]


@op("CONCATENATION", data=EVERY, dtypes=PLAIN | {U32}, versions={**INT8_INT16, U32: 4}, **MOVES)
class Concatenation:
    @staticmethod
    def infer(*parts: Value, axis: int) -> Type:
        common_dtype(*parts)
        if not (shapes := _ranked_shapes(parts)):
            return parts[0].type
        at = normalize_axis(axis, len(shapes[0]))
        shape = common_shape(with_dim(shape, at, 0) for shape in shapes)
        return parts[0].type.with_shape(with_dim(shape, at, sum(shape[at] for shape in shapes)))

    @staticmethod
    def run(*parts: Array, axis: int) -> Array:
        return np.concatenate(parts, axis)


@op("PACK", data=EVERY, dtypes=NUMERIC | {U32}, versions={**INT8_INT16, U32: 4}, **MOVES)
class Pack:
    @staticmethod
    def infer(*parts: Value, axis: int, values_count: int) -> Type:
        common_dtype(*parts)
        require(values_count == len(parts), f"{len(parts)} tensors are given, not {values_count}")
        if not (shapes := _ranked_shapes(parts)):
            return parts[0].type
        shape = common_shape(shapes)
        at = normalize_axis(axis, len(shape) + 1)
        return parts[0].type.with_shape((*shape[:at], values_count, *shape[at:]))

    @staticmethod
    def run(*parts: Array, axis: int) -> Array:
        return np.stack(parts, axis)


@op("UNPACK", dtypes=PLAIN - {I64}, versions={I8: 2, U8: 2, BOOL: 3, I16: 4}, **MOVES)
class Unpack:
    @staticmethod
    def infer(x: Value, *, num: int, axis: int) -> list[Type]:
        if x.type.dims is None:
            return [x.type] * num
        at = normalize_axis(axis, x.rank)
        unify(x.shape[at], num)
        return [x.type.with_shape(with_dim(x.shape, at))] * num

    @staticmethod
    def run(x: Array, *, num: int, axis: int) -> list[Array]:
        if x.shape[axis] != num:
            raise ValueError(f"an axis of size {x.shape[axis]} does not hold {num} tensors")
        leading = (slice(None),) * (axis % x.ndim)
        return [x[view_index(*leading, index)] for index in range(num)]


def _split_axis(x: Value, axis: Value) -> int | None:
    axes = known_ints(axis)
    return None if axes is None or x.type.dims is None else normalize_axis(axes[0], x.rank)


def _unknown_parts(x: Value, count: int) -> list[Type]:
    return [x.type.with_shape(x.type.dims and unknown_shape(x.rank)) for _ in range(count)]


def _cut(x: Array, sizes: list[int], axis: int) -> list[Array]:
    if sum(sizes) != x.shape[axis] or min(sizes) < 0:
        raise ValueError(f"an axis of size {x.shape[axis]} cannot be split into {sizes}")
    leading = (slice(None),) * (axis % x.ndim)
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [x[(*leading, slice(*edge))] for edge in edges]


@op("SPLIT", data=slice(1, 2), dtypes=NUMERIC, versions={I8: 2, I32: 3, I16: 4}, **MOVES)
class Split:
    @staticmethod
    def infer(axis: Value, x: Value, *, num_splits: int) -> list[Type]:
        require(num_splits > 0, "a split must have at least one part")
        if (at := _split_axis(x, axis)) is None:
            return _unknown_parts(x, num_splits)
        dim = x.shape[at]
        is_even = isinstance(dim, Sym) or dim % num_splits == 0
        require(is_even, f"an axis of size {dim} cannot be split into {num_splits} equal parts")
        return [x.type.with_shape(with_dim(x.shape, at, dim // num_splits))] * num_splits

    @staticmethod
    def run(axis: Array, x: Array, *, num_splits: int) -> list[Array]:
        return _cut(x, [x.shape[axis.item()] // num_splits] * num_splits, axis.item())


@op("SPLIT_V", dtypes=NUMERIC, versions={I8: 2}, **MOVES)
class SplitV:
    """One size may be -1, for the rest."""

    @staticmethod
    def infer(x: Value, sizes: Value, axis: Value, *, num_splits: int) -> list[Type]:
        if (at := _split_axis(x, axis)) is None:
            return _unknown_parts(x, num_splits)
        given = entries(sizes, num_splits)
        require(len(given) == num_splits, f"{len(given)} sizes are given, not {num_splits}")
        dims = [0 if size == -1 else as_dim(size) for size in given]
        if -1 in given:
            dims[given.index(-1)] = as_dim(x.shape[at] - sum(dims))
        else:
            unify(x.shape[at], sum(dims))
        return [x.type.with_shape(with_dim(x.shape, at, dim)) for dim in dims]

    @staticmethod
    def run(x: Array, sizes: Array, axis: Array) -> list[Array]:
        given = sizes.tolist()
        rest = x.shape[axis.item()] - sum(given) - 1
        return _cut(x, [rest if size == -1 else size for size in given], axis.item())


def _per_axis(x: Value, operand: Value, count: int = 1) -> list[Dim]:
    """The sizes in an operand that has `count` of them for each axis of `x`."""
    sizes = entries(operand, count * x.rank)
    require(len(sizes) == count * x.rank, f"{operand.type} does not fit the rank of {x.type}")
    return [as_dim(size) for size in sizes]


@op("TILE", dtypes=PLAIN - {I16} | {STRING}, versions={STRING: 2, I8: 3}, **MOVES)
class Tile:
    @staticmethod
    def infer(x: Value, multiples: Value) -> Type:
        if x.type.dims is None:
            return x.type
        counts = _per_axis(x, multiples)
        return x.type.with_shape(dim * count for dim, count in zip(x.shape, counts, strict=True))

    @staticmethod
    def run(x: Array, multiples: Array) -> Array:
        return np.tile(x, multiples.tolist())


define(
    "REVERSE_V2",
    unchanged,
    lambda x, axes: np.flip(x, axes.ravel().tolist()),
    dtypes=PLAIN,
    versions={BOOL: 2, I8: 3},
    **MOVES,
)


@op("REVERSE_SEQUENCE", dtypes=NUMERIC - {I8}, traits=Trait.MOVES_DATA)
class ReverseSequence:
    infer = staticmethod(unchanged)

    @staticmethod
    def run(x: Array, lengths: Array, *, seq_dim: int, batch_dim: int) -> Array:
        result = x.copy()
        source, target = (np.moveaxis(each, (batch_dim, seq_dim), (0, 1)) for each in (x, result))
        for row, length in enumerate(lengths.tolist()):
            target[row, :length] = source[row, :length][::-1]
        return result


def _padded_type(x: Value, paddings: Value, element: Value | None = None) -> Type:
    common_dtype(x, element)
    if x.type.dims is None:
        return x.type
    sizes = _per_axis(x, paddings, 2)
    return x.type.with_shape(
        dim + (sizes[2 * axis] + sizes[2 * axis + 1]) for axis, dim in enumerate(x.shape)
    )


def pad(x: Array, paddings: list[tuple[int, int]], element: Array | float | bytes = 0) -> Array:
    """As `np.pad` with a constant, which takes four times as long on a 14x14x64 image."""
    shape, inner, borders = _padded(x.shape, *map(tuple, paddings))
    result = np.empty(shape, x.dtype)
    for border in borders:
        result[border] = element
    result[inner] = x
    return result


@functools.lru_cache(1024)
def _padded(shape: tuple[int, ...], *paddings: tuple[int, ...]) -> tuple[Any, ...]:
    """The padded shape, the index of the data in it, and those of the borders."""
    sizes: list[int] = []
    inner: list[slice] = []
    borders: list[tuple[slice, ...]] = []
    for size, (before, after) in zip(shape, paddings, strict=True):
        if before < 0 or after < 0:
            raise ValueError("paddings must not be negative")
        sides = (slice(before), before), (slice(before + size, None), after)
        borders += [(*inner, side) for side, width in sides if width]
        sizes.append(before + size + after)
        inner.append(slice(before, before + size))
    return sizes, (*inner, ...), borders


def _pad(x: Array, paddings: Array, element: Array | None = None) -> Array:
    return pad(x, paddings.tolist(), 0 if element is None else element.reshape(()))


def _mirror_pad(x: Array, paddings: Array, *, mode: str) -> Array:
    # NumPy would mirror again and again, where LiteRT reads past the end.
    for size, (before, after) in zip(x.shape, paddings.tolist(), strict=True):
        if max(before, after) > max(size - (mode == "REFLECT"), 0):
            raise ValueError(f"an axis of size {size} cannot be mirrored by {max(before, after)}")
    return np.pad(x, paddings, "reflect" if mode == "REFLECT" else "symmetric") if x.ndim else x


_PADS = {
    "dtypes": PLAIN,
    "max_rank": 5,
    "versions": versions_by_rank({**INT8_INT16, BOOL: 5}, 4),
    "quant": Quant.SAME_SCALE,
}
define("PAD", _padded_type, _pad, traits=Trait.PLACES_DATA, **_PADS)
define("PADV2", _padded_type, _pad, data=slice(0, 3, 2), traits=Trait.MOVES_DATA, **_PADS)
define("MIRROR_PAD", _padded_type, _mirror_pad, dtypes=NUMERIC, versions=INT8_INT16, **MOVES)
