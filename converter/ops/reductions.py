"""Ops that combine, rank or search the elements along axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from converter.ir import Array, DType, Node, Shape, Sym, Type, Value
from converter.ir.dims import normalize_axis
from converter.ir.types import BOOL, F32, F64, I8, I16, I32, I64, U8
from converter.ops.facts import FLOAT, INDEX, NUMERIC, Quant, Trait
from converter.ops.inference import (
    as_dim,
    bounds,
    entries,
    known_ints,
    ranked,
    require,
    unchanged,
    unknown_shape,
    with_dim,
)
from converter.ops.spec import Kernel, Prepared, define, op
from converter.ops.versions import INT8_INT16

_Reduce = Callable[[Array, tuple[int, ...], bool], Array]

# Longer sums are left to NumPy, which adds in pairs and so rounds less.
_LONGEST_PRODUCT = 2**14


def _reduced_shape(x: Value, axes: Value, keep_dims: bool) -> Shape | None:
    if x.type.dims is None:
        return None
    if (given := known_ints(axes)) is None:
        if keep_dims:
            return tuple(1 if dim == 1 else Sym() for dim in x.shape)
        # Longer lists may name an axis twice.
        return unknown_shape(max(x.rank - 1, 0)) if axes.type.size == 1 else None
    reduced = {normalize_axis(axis, x.rank) for axis in given} if x.rank else set()
    if keep_dims:
        return tuple(1 if axis in reduced else dim for axis, dim in enumerate(x.shape))
    return tuple(dim for axis, dim in enumerate(x.shape) if axis not in reduced)


def _reduction(name: str, reduce: _Reduce, traits: Trait = Trait.NONE, **facts: Any) -> None:
    def infer(x: Value, axes: Value, *, keep_dims: bool) -> Type:
        return Type(x.dtype, _reduced_shape(x, axes, keep_dims))

    def run(x: Array, axes: Array, *, keep_dims: bool) -> Array:
        if not x.ndim:
            return x
        distinct = {normalize_axis(axis, x.ndim) for axis in axes.ravel().tolist()}
        return reduce(x, tuple(sorted(distinct)), keep_dims)

    define(name, infer, run, traits=traits | Trait.REDUCTION, **facts)


def _sum(x: Array, axes: tuple[int, ...], keep_dims: bool) -> Array:
    return np.asarray(x.sum(axes, x.dtype, keepdims=keep_dims))


def _mean(x: Array, axes: tuple[int, ...], keep_dims: bool) -> Array:
    count = math.prod(x.shape[axis] for axis in axes)
    if x.dtype.kind in "iu":
        total = _sum(x.astype(I64), axes, keep_dims)
        return np.asarray(np.sign(total) * (abs(total) // max(count, 1)), x.dtype)
    wide = x.astype(np.promote_types(x.dtype, np.float32), copy=False)
    return np.asarray(_sum(wide, axes, keep_dims) / count, x.dtype)


def _prepare_sum(x: Value, axes: Value, *, keep_dims: bool, node: Node) -> Prepared | None:
    """Over neighboring axes, a product with a vector of ones is several times faster."""
    if x.dtype != F32 or not x.type.dims or not (given := known_ints(axes)):
        return None
    distinct = {normalize_axis(axis, x.rank) for axis in given}
    start, stop = min(distinct), max(distinct) + 1
    kept = (1,) * len(distinct) if keep_dims else ()

    def total(x: Array, axes: Array) -> Array:
        before, after = x.shape[:start], x.shape[stop:]
        outer, count, inner = map(math.prod, (before, x.shape[start:stop], after))
        if count > _LONGEST_PRODUCT:
            result = x.reshape(outer, count, inner).sum(1)
        elif inner == 1:
            result = x.reshape(outer, count) @ np.ones(count, F32)
        else:
            result = np.ones(count, F32) @ x.reshape(outer, count, inner)
        if node.op == "MEAN":
            result /= count
        return np.asarray(result.reshape((*before, *kept, *after)))

    return Prepared(total) if len(distinct) == stop - start else None


def _folded_with(combine: np.ufunc) -> _Reduce:
    return lambda x, axes, keep_dims: combine.reduce(x, axes, x.dtype, keepdims=keep_dims)


def _extreme(combine: np.ufunc) -> _Reduce:
    def reduce(x: Array, axes: tuple[int, ...], keep_dims: bool) -> Array:
        if x.size:
            return np.asarray(combine.reduce(x, axes, keepdims=keep_dims))
        identity = bounds(x.dtype)[combine is np.minimum]
        return np.asarray(combine.reduce(x, axes, keepdims=keep_dims, initial=identity))

    return reduce


_SUMS: dict[str, Any] = {"dtypes": FLOAT | INDEX, "quant": Quant.RESCALES, "prepare": _prepare_sum}
_reduction("SUM", _sum, Trait.ADDS, versions={I8: 2}, **_SUMS)
_reduction("MEAN", _mean, versions=INT8_INT16, **_SUMS)
_reduction(
    "REDUCE_PROD",
    _folded_with(np.multiply),
    Trait.SHAPE_ARITHMETIC,
    dtypes=FLOAT | INDEX,
    versions={I8: 2, I16: 2},
)
_PICKS: dict[str, Any] = {"dtypes": NUMERIC, "versions": INT8_INT16, "quant": Quant.SAME_SCALE}
_reduction("REDUCE_MAX", _extreme(np.maximum), Trait.PICKS_EXTREME, **_PICKS)
_reduction("REDUCE_MIN", _extreme(np.minimum), Trait.PICKS_EXTREME, **_PICKS)
_reduction("REDUCE_ANY", _folded_with(np.logical_or), dtypes=frozenset({BOOL}))
_reduction("REDUCE_ALL", _folded_with(np.logical_and), dtypes=frozenset({BOOL}))


def _position_of_extreme(name: str, find: Kernel, pick: np.ufunc, loser: float) -> None:
    def infer(x: Value, axis: Value, *, output_type: DType) -> Type:
        require(x.type.dims != (), "the input must have at least one axis")
        return Type(output_type, _reduced_shape(x, axis, keep_dims=False))

    def run(x: Array, axis: Array, *, output_type: DType) -> Array:
        # TensorFlow passes over NaN, where NumPy would pick it.
        numbers = pick(x, loser) if x.dtype.kind == "f" else x
        return np.asarray(find(numbers, axis.item()), output_type)

    facts = {"dtypes": FLOAT | {I8, U8, I32, BOOL}, "versions": {I8: 2, BOOL: 3}}
    define(name, infer, run, traits=Trait.RANKS, quant=Quant.RESCALES, int16=False, **facts)


_position_of_extreme("ARG_MAX", np.argmax, np.fmax, -np.inf)
_position_of_extreme("ARG_MIN", np.argmin, np.fmin, np.inf)


@op("CUMSUM", traits=Trait.ADDS, dtypes=FLOAT | INDEX)
class Cumsum:
    infer = staticmethod(unchanged)

    @staticmethod
    def run(x: Array, axis: Array, *, exclusive: bool, reverse: bool) -> Array:
        result = np.zeros(x.shape, x.dtype)
        source, target = (
            each.swapaxes(0, axis.item())[:: -1 if reverse else 1] for each in (x, result)
        )
        if exclusive:
            source, target = source[:-1], target[1:]
        np.cumsum(source, 0, x.dtype, target)
        return result


@op("TOPK_V2", traits=Trait.RANKS, **_PICKS)
class TopK:
    """Of equal elements, the first comes first."""

    @staticmethod
    def infer(x: Value, k: Value) -> list[Type]:
        if x.type.dims is None:
            return [x.type, Type(I32, None)]
        require(x.rank, "the input must have at least one axis")
        count, dim = as_dim(entries(k)[0]), x.shape[-1]
        fits = isinstance(count, Sym) or isinstance(dim, Sym) or count <= dim
        require(fits, f"an axis of size {dim} has no {count} largest elements")
        shape = with_dim(x.shape, x.rank - 1, count)
        return [x.type.with_shape(shape), Type(I32, shape)]

    @staticmethod
    def run(x: Array, k: Array, *, node: Node) -> list[Array]:
        if not 0 <= k.item() <= x.shape[-1]:
            raise ValueError(f"an axis of size {x.shape[-1]} has no {k.item()} largest elements")
        order = np.argsort(-x if x.dtype.kind == "f" else ~x, kind="stable")[..., : k.item()]
        return [np.take_along_axis(x, order, -1), order.astype(node.outputs[1].dtype)]


@op("UNIQUE", dtypes=NUMERIC)
class Unique:
    """The distinct elements in the order in which they first occur, and each element's place."""

    @staticmethod
    def infer(x: Value, *, idx_out_type: DType) -> list[Type]:
        return [x.type.with_shape([Sym()]), Type(idx_out_type, ranked(x, 1))]

    @staticmethod
    def run(x: Array, *, idx_out_type: DType) -> list[Array]:
        _, first, inverse = np.unique(x, return_index=True, return_inverse=True, equal_nan=False)
        order = np.argsort(first)
        return [x[first[order]], np.argsort(order)[inverse].astype(idx_out_type)]


@op("BUCKETIZE", traits=Trait.ELEMENTWISE, dtypes=FLOAT | INDEX | {F64})
class Bucketize:
    @staticmethod
    def infer(x: Value, *, boundaries: Sequence[float]) -> Type:
        require(list(boundaries) == sorted(boundaries), "the boundaries must be sorted")
        return x.type.with_dtype(I32)

    @staticmethod
    def run(x: Array, *, boundaries: Sequence[float]) -> Array:
        edges = np.array(boundaries, np.float32)
        keys = x if x.dtype.kind == "f" else x.astype(np.float32)
        return np.asarray(np.searchsorted(edges, keys, "right"), I32)
