"""Ops that read or write at positions given by a tensor of indices."""

from __future__ import annotations

import math

import numpy as np

from converter.ir import Array, Node, Shape, Sym, Type, Value
from converter.ir.dims import normalize_axis
from converter.ir.types import BOOL, F32, I8, I16, I32, I64, STRING, U8, U32
from converter.ops.facts import FIRST_TWO, FLOAT, MOVES, NUMERIC, PLAIN, Trait
from converter.ops.inference import (
    as_dim,
    as_shape,
    common_dtype,
    common_shape,
    entries,
    require,
    require_integers,
    view_index,
)
from converter.ops.spec import define, op
from converter.ops.versions import is_int4


def _checked(indices: Array) -> Array:
    """NumPy would count a negative index from the end."""
    if indices.size and indices.min() < 0:
        raise IndexError(f"index {indices.min()} is negative")
    return indices.astype(np.intp, copy=False)


def _coordinates(indices: Array) -> tuple[Array, ...]:
    return tuple(np.moveaxis(_checked(indices), -1, 0))


@op("GATHER", dtypes=PLAIN | {STRING}, weights=(0,), input=1, **MOVES)
class Gather:
    @staticmethod
    def infer(x: Value, indices: Value, *, axis: int, batch_dims: int) -> Type:
        require_integers(indices)
        if x.type.dims is None or indices.type.dims is None:
            return x.type.with_shape(None)
        at = normalize_axis(axis, x.rank)
        shared = batch_dims + indices.rank if batch_dims < 0 else batch_dims
        require(0 <= shared <= min(at, indices.rank), f"batch_dims {batch_dims} is out of range")
        batch = common_shape([x.shape[:shared], indices.shape[:shared]])
        return x.type.with_shape(
            (*batch, *x.shape[shared:at], *indices.shape[shared:], *x.shape[at + 1 :])
        )

    @staticmethod
    def run(x: Array, indices: Array, *, axis: int, batch_dims: int) -> Array:
        if not batch_dims:
            return x.take(_checked(indices), axis)
        at, shared = axis % x.ndim, batch_dims + indices.ndim if batch_dims < 0 else batch_dims
        batch, picked = math.prod(x.shape[:shared]), indices.shape[shared:]
        rows = x.reshape(batch, math.prod(x.shape[shared:at]), *x.shape[at:])
        chosen = _checked(indices).reshape(batch, math.prod(picked))
        result = rows[np.arange(batch)[:, None], :, chosen].swapaxes(1, 2)
        return result.reshape(*x.shape[:at], *picked, *x.shape[at + 1 :])

    @staticmethod
    def versions(node: Node) -> int:
        x, indices = node.operands
        if is_int4(x):
            return 7
        if indices.dtype == I16:
            return 6
        return 5 if node.options["batch_dims"] else {I8: 2, BOOL: 3, I16: 4}.get(x.dtype, 1)


@op("GATHER_ND", dtypes=PLAIN | {STRING}, **MOVES)
class GatherNd:
    @staticmethod
    def infer(x: Value, indices: Value) -> Type:
        require_integers(indices)
        if x.type.dims is None or indices.type.dims is None:
            return x.type.with_shape(None)
        require(indices.rank, "the indices must have at least one axis")
        depth = indices.shape[-1]
        if isinstance(depth, Sym):
            return x.type.with_shape(None)
        require(depth <= x.rank, f"indices of depth {depth} do not fit {x.type}")
        return x.type.with_shape((*indices.shape[:-1], *x.shape[depth:]))

    @staticmethod
    def run(x: Array, indices: Array) -> Array:
        if not indices.shape[-1]:
            return np.broadcast_to(x, indices.shape[:-1] + x.shape)
        return np.asarray(x[view_index(*_coordinates(indices))])

    @staticmethod
    def versions(node: Node) -> int:
        x, indices = node.operands
        return max({STRING: 2, I16: 3, BOOL: 5}.get(x.dtype, 1), 4 if indices.dtype == I16 else 1)


@op("EMBEDDING_LOOKUP", data=slice(1, 2), dtypes=FLOAT, weights=(1,), channel_axis=0, **MOVES)
class EmbeddingLookup:
    @staticmethod
    def infer(ids: Value, table: Value, *, node: Node) -> Type:
        require_integers(ids)
        shape = (*ids.shape[:1], *table.shape[1:])
        # A quantized table yields floats, unless the node says otherwise.
        if table.type.quantization and not (node.outputs and node.out.dtype == table.dtype):
            return Type(F32, shape)
        return table.type.with_shape(shape)

    @staticmethod
    def run(ids: Array, table: Array) -> Array:
        return table.take(_checked(ids), 0)

    @staticmethod
    def versions(node: Node) -> int:
        quantization = node.operands[1].type.quantization
        if quantization is None:
            return 1
        if quantization.block_size:
            return 5
        return 4 if quantization.bits == 4 or len(quantization.scales) > 1 else 1


@op("SCATTER_ND", traits=Trait.ADDS, data=slice(1, 2), dtypes=PLAIN - {I16})
class ScatterNd:
    """Updates at the same position add up."""

    @staticmethod
    def infer(indices: Value, updates: Value, sizes: Value) -> Type:
        require_integers(indices)
        return updates.type.with_shape(as_shape(sizes))

    @staticmethod
    def run(indices: Array, updates: Array, sizes: Array) -> Array:
        result = np.zeros(sizes.tolist(), updates.dtype)
        np.add.at(result, _coordinates(indices), updates)
        return result


@op(
    "SPARSE_TO_DENSE",
    traits=Trait.PLACES_DATA,
    data=slice(2, 4),
    dtypes=NUMERIC - {I16},
    max_rank=4,
    versions={I64: 2, I8: 3, U8: 3},
)
class SparseToDense:
    @staticmethod
    def infer(indices: Value, sizes: Value, values: Value, default: Value) -> Type:
        require_integers(indices)
        return Type(common_dtype(values, default), as_shape(sizes))

    @staticmethod
    def run(indices: Array, sizes: Array, values: Array, default: Array) -> Array:
        result = np.full(sizes.tolist(), default, default.dtype)
        result[_coordinates(indices.reshape(-1, sizes.size))] = values
        return result


@op("ONE_HOT", data=slice(2, 4), dtypes=PLAIN - {I16}, traits=Trait.MOVES_DATA)
class OneHot:
    @staticmethod
    def infer(indices: Value, depth: Value, on: Value, off: Value, *, axis: int) -> Type:
        require_integers(indices)
        dtype = common_dtype(on, off)
        if indices.type.dims is None:
            return Type(dtype, None)
        at = normalize_axis(axis, indices.rank + 1)
        return Type(dtype, (*indices.shape[:at], as_dim(entries(depth)[0]), *indices.shape[at:]))

    @staticmethod
    def run(indices: Array, depth: Array, on: Array, off: Array, *, axis: int) -> Array:
        is_hot = indices[..., None] == np.arange(depth.item())
        return np.where(np.moveaxis(is_hot, -1, axis), on, off)


@op("WHERE", dtypes=PLAIN - {I16} | {U32})
class Where:
    """The coordinates of the elements that are not zero."""

    @staticmethod
    def infer(x: Value) -> Type:
        return Type(I64, (Sym(), Sym() if x.type.dims is None else x.rank))

    @staticmethod
    def run(x: Array) -> Array:
        return np.argwhere(x).astype(I64, copy=False)

    @staticmethod
    def versions(node: Node) -> int:
        return 1 if node.operands[0].dtype == BOOL else 2


def _matrices(x: Value, least_rank: int) -> Shape:
    require(x.rank >= least_rank, f"the input must have rank {least_rank} or more, but is {x.type}")
    return x.shape


def _set_diagonal_type(x: Value, diagonal: Value) -> Type:
    return Type(common_dtype(x, diagonal), _matrices(x, 2))


def _set_diagonal(x: Array, diagonal: Array) -> Array:
    result, steps = x.copy(), np.arange(min(x.shape[-2:]))
    result[..., steps, steps] = diagonal
    return result


_DIAGONALS = {"traits": Trait.PLACES_DATA, "dtypes": NUMERIC}
define("MATRIX_SET_DIAG", _set_diagonal_type, _set_diagonal, data=FIRST_TWO, **_DIAGONALS)
define(
    "MATRIX_DIAG",
    lambda x: x.type.with_shape((*_matrices(x, 1), x.shape[-1])),
    lambda x: _set_diagonal(np.zeros((*x.shape, x.shape[-1]), x.dtype), x),
    **_DIAGONALS,
)


@op("SEGMENT_SUM", traits=Trait.ADDS, dtypes=FLOAT | {I32})
class SegmentSum:
    @staticmethod
    def infer(x: Value, ids: Value) -> Type:
        require_integers(ids)
        count = max(ids.ints(), default=-1) + 1 if ids.constant else Sym()
        return Type(x.dtype, (count, *_matrices(x, 1)[1:]))

    @staticmethod
    def run(x: Array, ids: Array) -> Array:
        result = np.zeros((ids.max(initial=-1) + 1, *x.shape[1:]), x.dtype)
        np.add.at(result, _checked(ids), x)
        return result


def _unsorted_segments(name: str, combine: np.ufunc, traits: Trait = Trait.NONE) -> None:
    """Rows with a negative id are dropped, and an empty segment holds the identity."""

    def infer(x: Value, ids: Value, count: Value) -> Type:
        require_integers(ids)
        common_shape([x.shape[: ids.rank], ids.shape])
        return Type(x.dtype, (as_dim(entries(count)[0]), *x.shape[ids.rank :]))

    def run(x: Array, ids: Array, count: Array) -> Array:
        identity = combine.identity
        if identity is None:
            limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
            identity = limits.min if combine is np.maximum else limits.max
        result = np.full((count.item(), *x.shape[ids.ndim :]), identity, x.dtype)
        combine.at(result, ids[ids >= 0], x[ids >= 0])
        return result

    define(name, infer, run, traits=traits, dtypes=FLOAT | {I32})


_unsorted_segments("UNSORTED_SEGMENT_SUM", np.add, Trait.ADDS)
_unsorted_segments("UNSORTED_SEGMENT_PROD", np.multiply)
_unsorted_segments("UNSORTED_SEGMENT_MAX", np.maximum, Trait.PICKS_EXTREME)
_unsorted_segments("UNSORTED_SEGMENT_MIN", np.minimum, Trait.PICKS_EXTREME)
