"""Checking operands and reading sizes from them, as the families of ops do to infer types."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from converter.errors import ConverterError, listing
from converter.ir import Dim, DType, Node, Shape, Sym, Type, Value
from converter.ir.dims import is_size, unify
from converter.ir.types import dtype_name


def require(condition: object, cause: str) -> None:
    if not condition:
        raise ConverterError(cause)


def stated(*operands: Value | None, node: Node) -> list[Type]:
    """The inference of an op whose operands do not imply its results."""
    return [output.type for output in node.outputs]


def unchanged(x: Value, *others: Value | None) -> Type:
    """The inference of an op whose result has the type of its first operand."""
    return x.type


def common_dtype(*operands: Value | None) -> DType:
    dtypes = {operand.dtype: None for operand in operands if operand is not None}
    if len(dtypes) != 1:
        names = listing(map(dtype_name, dtypes))
        raise ConverterError(f"the operands must have one type, but have {names}")
    return next(iter(dtypes))


def common_shape(shapes: Iterable[Shape]) -> Shape:
    """The best known of shapes that must be equal."""
    result, *others = shapes
    for shape in others:
        require(len(shape) == len(result), f"ranks {len(result)} and {len(shape)} must be equal")
        result = tuple(map(unify, result, shape))
    return result


def ranked(x: Value, rank: int, role: str = "the input") -> Shape:
    """The shape of a value that must have this rank."""
    if x.type.dims is None:
        return unknown_shape(rank)
    if x.rank != rank:
        raise ConverterError(f"{role} must have rank {rank}, but is {x.type}")
    return x.shape


def unknown_shape(rank: int) -> Shape:
    return tuple(Sym() for _ in range(rank))


def require_integers(*operands: Value) -> None:
    for operand in operands:
        if operand.dtype.kind not in "iu":
            raise ConverterError(f"sizes, axes and indices must be integers, not {operand.type}")


def entries(operand: Value, expected: int | None = None) -> list[Dim | None]:
    """The elements of an integer operand, with None for each that is unknown.

    `expected` stands in for their number, where the operand's type does not give it.
    """
    require_integers(operand)
    if expected is not None and not operand.type.is_static:
        return [None] * expected
    return list(operand.elements().flat)


def known_ints(operand: Value) -> list[int] | None:
    require_integers(operand)
    return operand.ints() if operand.constant else None


def as_dim(entry: Dim | None) -> Dim:
    if isinstance(entry, int) and entry < 0:
        raise ConverterError(f"a size must not be negative, but is {entry}")
    if isinstance(entry, Sym) and not is_size(entry):
        return entry.derive("size")
    return Sym() if entry is None else entry


def as_shape(sizes: Value) -> Shape | None:
    """The shape that an operand spells out, or None if even its length is unknown."""
    return tuple(map(as_dim, entries(sizes))) if sizes.type.is_static else None


def with_dim(shape: Shape, axis: int, *dims: Dim) -> Shape:
    """The shape with these dimensions in place of one."""
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def view_index(*items: object) -> tuple[Any, ...]:
    """An index that gives an array even where it picks one element."""
    return (*items, ...)


def bounds(dtype: DType) -> tuple[float, float]:
    """What no element is below, and what none is above."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return -np.inf, np.inf


def least_sizes(value: Value) -> list[int]:
    """The value's sizes, with every dynamic one as 1."""
    return [abs(size) for size in value.type.sizes or ()]
