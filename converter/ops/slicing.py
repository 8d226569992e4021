"""Ops that read or write a regular part of a tensor."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from types import EllipsisType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Dim, Node, Sym, Type, Value
from converter.ir.dims import is_size
from converter.ir.types import BOOL, F16, I8, I16, I64, STRING, U8, U32
from converter.ops.facts import FIRST_TWO, MOVES, PLAIN
from converter.ops.inference import as_dim, common_dtype, entries, ranked, require, view_index
from converter.ops.spec import Prepared, op
from converter.ops.versions import versions_by_rank

# An end this large is past every axis.
_FAR = 2**31 - 1


@op(
    "SLICE",
    dtypes=PLAIN | {U32, STRING},
    max_rank=5,
    versions=versions_by_rank({I8: 2, STRING: 3, I16: 4, U32: 6}, 5),
    **MOVES,
)
class Slice:
    """A size of -1 reaches to the end."""

    @staticmethod
    def infer(x: Value, begin: Value, size: Value) -> Type:
        rank = len(entries(size)) if size.type.is_static else x.rank
        starts, sizes = entries(begin, rank), entries(size, rank)
        require(len(starts) == rank, "a slice needs as many starts as sizes")
        return x.type.with_shape(map(_slice_dim, ranked(x, rank), starts, sizes))

    @staticmethod
    def run(x: Array, begin: Array, size: Array) -> Array:
        index = []
        for dim, start, count in zip(x.shape, begin.tolist(), size.tolist(), strict=True):
            stop = dim if count == -1 else start + count
            if not 0 <= start <= stop <= dim:
                raise ValueError(f"the slice {start}:{stop} is outside an axis of size {dim}")
            index.append(slice(start, stop))
        return np.asarray(x[view_index(*index)])


def _slice_dim(dim: Dim, start: Dim | None, size: Dim | None) -> Dim:
    if size == -1:
        return Sym() if start is None else as_dim(dim - start)
    if isinstance(dim, int) and isinstance(start, int) and isinstance(size, int):
        require(0 <= start <= dim - size, f"{size} elements from {start} exceed an axis of {dim}")
    return as_dim(size)


class _Single(NamedTuple):
    """An index that drops its axis."""

    position: Dim


_Item: TypeAlias = "slice | _Single | EllipsisType | None"


def _items(
    begin: Sequence[Dim], end: Sequence[Dim], strides: Sequence[Dim], options: Mapping[str, int]
) -> Iterator[_Item]:
    """The operands and masks of a strided slice as a Python index, with one ellipsis."""
    for place, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        bit = 1 << place
        if options["ellipsis_mask"] & bit:
            yield ...
        elif options["new_axis_mask"] & bit:
            yield None
        elif options["shrink_axis_mask"] & bit:
            yield _Single(0 if options["begin_mask"] & bit else start)
        else:
            if options["offset"]:
                stop = start + stop
            yield slice(
                None if options["begin_mask"] & bit else start,
                None if options["end_mask"] & bit else stop,
                step,
            )
    if not options["ellipsis_mask"] & ((1 << len(begin)) - 1):
        yield ...


def _index(begin: Array, end: Array, strides: Array, node: Node) -> tuple[Any, ...]:
    items = _items(begin.tolist(), end.tolist(), strides.tolist(), node.options)
    return tuple(item.position if isinstance(item, _Single) else item for item in items)


def _within(dim: Dim, bound: Dim) -> Dim | None:
    """A bound as counted from the front, where the axis is known to reach that far."""
    position = dim + bound if isinstance(bound, int) and bound < 0 else bound
    return position if is_size(position) and is_size(dim - position) else None


def _strided_dim(dim: Dim, part: slice) -> Dim:
    start, stop, step = part.start, part.stop, part.step
    require(step != 0, "a stride must not be 0")
    if isinstance(step, int) and step > 0:
        start = None if start == 0 else start
        stop = None if stop == dim or (isinstance(stop, int) and stop >= _FAR) else stop
    if start is None and stop is None and step in (1, -1):
        return dim
    if step == 1:
        first, last = _within(dim, start or 0), dim if stop is None else _within(dim, stop)
        if first is not None and last is not None and is_size(last - first):
            return last - first
    for term in (dim, start, stop, step):
        if isinstance(term, Sym):
            return term.derive("slice", dim, start, stop, step)
    assert isinstance(dim, int)
    return len(range(dim)[start:stop:step])


@op("STRIDED_SLICE", dtypes=PLAIN | {U32, STRING}, max_rank=5, **MOVES)
class StridedSlice:
    @staticmethod
    def infer(x: Value, begin: Value, end: Value, strides: Value, *, node: Node) -> Type:
        if x.type.dims is None:
            return x.type
        # Here a Sym only names a bound, which may be negative.
        bounds = [
            [Sym() if entry is None else entry for entry in entries(operand)]
            for operand in (begin, end, strides)
        ]
        require(len(set(map(len, bounds))) == 1, "a slice needs as many ends and strides as starts")
        items = list(_items(bounds[0], bounds[1], bounds[2], node.options))
        skipped = x.rank - sum(isinstance(item, slice | _Single) for item in items)
        require(skipped >= 0, f"the slice has more indices than {x.type} has axes")
        require(items.count(...) == 1, "a slice may have only one ellipsis")
        dims, shape = iter(x.shape), list[Dim]()
        for item in items:
            if isinstance(item, slice):
                shape.append(_strided_dim(next(dims), item))
            elif isinstance(item, _Single):
                _check_position(item.position, next(dims))
            else:
                shape += [1] if item is None else [next(dims) for _ in range(skipped)]
        return x.type.with_shape(shape)

    @staticmethod
    def run(x: Array, begin: Array, end: Array, strides: Array, *, node: Node) -> Array:
        return np.asarray(x[_index(begin, end, strides, node)], x.dtype)

    @staticmethod
    def prepare(
        x: Value, begin: Value, end: Value, strides: Value, *, node: Node
    ) -> Prepared | None:
        if not (begin.constant and end.constant and strides.constant):
            return None
        index = _index(begin.array(), end.array(), strides.array(), node)
        return Prepared(lambda x, *bounds: x[index])

    @staticmethod
    def versions(node: Node) -> int:
        if node.options["offset"]:
            return 8
        has_masks = node.options["ellipsis_mask"] or node.options["new_axis_mask"]
        by_type = versions_by_rank({I8: 2, BOOL: 3, STRING: 5, U32: 7}, 4)
        return max(by_type(node), 6 if has_masks else 1)


def _check_position(position: Dim, dim: Dim) -> None:
    if isinstance(position, int) and isinstance(dim, int) and not -dim <= position < dim:
        raise ConverterError(f"index {position} is outside an axis of size {dim}")


@op("DYNAMIC_UPDATE_SLICE", data=FIRST_TWO, dtypes=PLAIN - {U8} | {F16}, max_rank=8, **MOVES)
class DynamicUpdateSlice:
    """The start is moved as far as needed for the update to fit."""

    @staticmethod
    def infer(x: Value, update: Value, start: Value) -> Type:
        common_dtype(x, update)
        if x.type.dims is not None:
            ranked(update, x.rank, "the update")
        return x.type

    @staticmethod
    def run(x: Array, update: Array, start: Array) -> Array:
        index = []
        for dim, size, wanted in zip(x.shape, update.shape, start.tolist(), strict=True):
            first = max(min(wanted, dim - size), 0)
            index.append(slice(first, first + size))
        result = x.copy()
        result[tuple(index)] = update
        return result

    @staticmethod
    def versions(node: Node) -> int:
        by_type = {F16: 3, I16: 4}.get(node.out.dtype, 1)
        return max(by_type, 2 if node.operands[2].dtype == I64 else 1)
