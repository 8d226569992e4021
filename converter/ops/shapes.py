"""Ops that read a shape, change only the shape, or make a tensor from one."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Dim, DType, Node, Shape, Sym, Type, Value
from converter.ir.dims import broadcast, is_size, normalize_axis, product, unify
from converter.ir.types import BOOL, C64, F16, I8, I16, I32, I64, STRING, U8, U32
from converter.ops.facts import EVERY, FIRST_TWO, FLOAT, INDEX, MOVES, PLAIN, Quant, Trait
from converter.ops.inference import (
    as_dim,
    as_shape,
    common_dtype,
    entries,
    known_ints,
    ranked,
    require,
    unknown_shape,
)
from converter.ops.spec import op

_RESHAPES = {"traits": Trait.RESHAPES | Trait.MOVES_DATA, "quant": Quant.SAME_SCALE}


@op("SHAPE", traits=Trait.READS_NO_DATA, quant=Quant.SAME_SCALE)
class ShapeOf:
    @staticmethod
    def infer(x: Value, *, out_type: DType) -> Type:
        return Type(out_type, (Sym() if x.type.dims is None else x.rank,))

    @staticmethod
    def run(x: Array, *, out_type: DType) -> Array:
        return np.array(x.shape, out_type)

    @staticmethod
    def contents(x: Value) -> Array:
        return np.array(x.shape, object)


@op("RANK", traits=Trait.READS_NO_DATA, quant=Quant.SAME_SCALE)
class Rank:
    @staticmethod
    def infer(x: Value) -> Type:
        return Type(I32, ())

    @staticmethod
    def run(x: Array) -> Array:
        return np.array(x.ndim, I32)

    @staticmethod
    def contents(x: Value) -> Array | None:
        return None if x.type.dims is None else np.array(x.rank, object)


@op("RESHAPE", **_RESHAPES)
class Reshape:
    """Old files give the target as an option, in which (0,) means a scalar."""

    @staticmethod
    def infer(x: Value, sizes: Value | None = None, *, new_shape: Sequence[int] | None) -> Type:
        if sizes is None or (new_shape and len(sizes.type.dims or ()) != 1):
            return x.type.with_shape(_reshaped(x.type, _legacy_target(new_shape)))
        return x.type.with_shape(
            _reshaped(x.type, entries(sizes)) if sizes.type.is_static else None
        )

    @staticmethod
    def run(x: Array, sizes: Array | None = None, *, new_shape: Sequence[int] | None) -> Array:
        is_legacy = sizes is None or (new_shape and sizes.ndim != 1)
        target = _legacy_target(new_shape) if sizes is None or is_legacy else sizes.ravel().tolist()
        if not x.size and -1 in target and 0 in target:
            target[target.index(-1)] = _stretch_of_empty(x.shape, target)
        return x.reshape(target)


def _legacy_target(new_shape: Sequence[int] | None) -> list[int]:
    target = list(new_shape or ())
    return [] if target == [0] else target


def _stretch_of_empty(shape: Sequence[int], target: Sequence[int]) -> int:
    """What -1 stands for beside a 0: the quotient of the other dimensions."""
    return math.prod(n for n in shape if n) // math.prod(n for n in target if n > 0)


def _reshaped(source: Type, target: Sequence[Dim | None]) -> Shape:
    require(target.count(-1) <= 1, "only one size of a reshape may be -1")
    dims = [Sym() if entry == -1 else as_dim(entry) for entry in target]
    if source.dims is None:
        return tuple(dims)
    total = product(source.dims)
    free = [axis for axis, entry in enumerate(target) if entry in (None, -1)]
    if not free and isinstance(total, int):
        free = [axis for axis, dim in enumerate(dims) if isinstance(dim, Sym)]
    if len(free) == 1:
        (axis,) = free
        if rest := product(dims[:axis] + dims[axis + 1 :]):
            dims[axis] = total // rest
    size = product(dims)
    if isinstance(size, int) and isinstance(total, int) and size != total:
        wanted = ",".join(str(n) if isinstance(n, int) else "?" for n in target)
        raise ConverterError(f"{source} cannot be reshaped to [{wanted}]")
    return tuple(dims)


@op("EXPAND_DIMS", **_RESHAPES)
class ExpandDims:
    @staticmethod
    def infer(x: Value, axis: Value) -> Type:
        if x.type.dims is None:
            return x.type
        if (axes := known_ints(axis)) is None:
            return x.type.with_shape(unknown_shape(x.rank + 1))
        require(len(axes) == 1, "exactly one axis must be given")
        at = normalize_axis(axes[0], x.rank + 1)
        return x.type.with_shape((*x.shape[:at], 1, *x.shape[at:]))

    @staticmethod
    def run(x: Array, axis: Array) -> Array:
        return np.expand_dims(x, axis.item())


@op("SQUEEZE", versions={STRING: 2}, **_RESHAPES)
class Squeeze:
    """Without axes, drops every axis of size 1."""

    @staticmethod
    def infer(x: Value, *, squeeze_dims: Sequence[int] | None) -> Type:
        if x.type.dims is None or not (squeeze_dims or x.type.is_static):
            return x.type.with_shape(None)
        if not squeeze_dims:
            return x.type.with_shape(dim for dim in x.shape if dim != 1)
        axes = {normalize_axis(axis, x.rank) for axis in squeeze_dims}
        for axis in axes:
            unify(x.shape[axis], 1)
        return x.type.with_shape(dim for axis, dim in enumerate(x.shape) if axis not in axes)

    @staticmethod
    def run(x: Array, *, squeeze_dims: Sequence[int] | None) -> Array:
        return x.squeeze(tuple({axis % x.ndim for axis in squeeze_dims}) if squeeze_dims else None)


@op(
    "FILL",
    data=slice(1, 2),
    dtypes=PLAIN - {U8} | {F16, STRING},
    versions={BOOL: 2, STRING: 2, I8: 3, I16: 3, F16: 4},
    **MOVES,
)
class Fill:
    @staticmethod
    def infer(sizes: Value, element: Value) -> Type:
        ranked(element, 0, "the value to fill with")
        return element.type.with_shape(as_shape(sizes))

    @staticmethod
    def run(sizes: Array, element: Array) -> Array:
        return np.full(sizes.tolist(), element, element.dtype)


@op("BROADCAST_TO", dtypes=PLAIN | {U32, C64}, max_rank=8, **MOVES)
class BroadcastTo:
    @staticmethod
    def infer(x: Value, sizes: Value) -> Type:
        target = as_shape(sizes)
        if target is None or x.type.dims is None:
            return x.type.with_shape(target)
        added = len(target) - x.rank
        require(added >= 0, f"{x.type} cannot be broadcast to rank {len(target)}")
        return x.type.with_shape(
            wanted if dim == 1 or isinstance(dim, Sym) else unify(dim, wanted)
            for dim, wanted in zip((1,) * added + x.shape, target, strict=True)
        )

    @staticmethod
    def run(x: Array, sizes: Array) -> Array:
        return np.broadcast_to(x, sizes.tolist())

    @staticmethod
    def versions(node: Node) -> int:
        return 3 if node.out.dtype in (I8, I16) else 2


@op("BROADCAST_ARGS", data=FIRST_TWO, dtypes=INDEX)
class BroadcastArgs:
    @staticmethod
    def infer(first: Value, second: Value) -> Type:
        lengths = [*ranked(first, 1), *ranked(second, 1)]
        known = [length for length in lengths if isinstance(length, int)]
        return Type(common_dtype(first, second), (max(known) if len(known) == 2 else Sym(),))

    @staticmethod
    def run(first: Array, second: Array) -> Array:
        return np.array(np.broadcast_shapes(first.tolist(), second.tolist()), first.dtype)

    @staticmethod
    def contents(first: Value, second: Value) -> Array:
        return np.array(broadcast(as_shape(first) or (), as_shape(second) or ()), object)


@op("RANGE", data=EVERY, dtypes=FLOAT | INDEX, versions={I64: 2})
class Arange:
    @staticmethod
    def infer(start: Value, limit: Value, step: Value) -> Type:
        dtype = common_dtype(start, limit, step)
        if start.constant and limit.constant and step.constant:
            return Type(dtype, (_range_length(start.array(), limit.array(), step.array()),))
        if dtype in INDEX:
            (first,), (last,), (stride,) = entries(start), entries(limit), entries(step)
            if first is not None and isinstance(last, Sym) and stride is not None:
                is_count = stride == 1 and is_size(count := last - first)
                return Type(dtype, (count if is_count else last.derive("range", first, stride),))
        return Type(dtype, (Sym(),))

    @staticmethod
    def run(start: Array, limit: Array, step: Array) -> Array:
        # LiteRT adds the step again and again, which rounds differently from multiplying it.
        steps = np.full(_range_length(start, limit, step), step)
        steps[:1] = start
        return np.cumsum(steps, dtype=start.dtype)


def _range_length(start: Array, limit: Array, step: Array) -> int:
    first, last, stride = start.item(), limit.item(), step.item()
    is_valid = stride and (last - first) * stride >= 0 and math.isfinite(last - first)
    require(is_valid, f"a step of {stride} does not lead from {first} to {last}")
    if start.dtype.kind == "f":
        return math.ceil(float(((limit - start) / step).item()))
    return len(range(first, last, stride))
