"""What the families of ops share: sets of dtypes, and checks of operands."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from converter.errors import ConverterError, listing
from converter.ir import Dim, DType, Node, Shape, Sym, Type, Value
from converter.ir.dims import is_size, unify
from converter.ir.types import BOOL, F32, I8, I16, I32, I64, U8, dtype_name

FLOAT = frozenset({F32})
INDEX = frozenset({I32, I64})
NARROW = frozenset({I8, U8, I16})
NUMERIC = FLOAT | INDEX | NARROW
PLAIN = NUMERIC | {BOOL}

# The usual history of an op: it gained int8, and then int16.
INT8_INT16 = {I8: 2, I16: 3}

# The highest rank that kernels took at first.
OLD_RANK = 4

EVERY = slice(None)
FIRST_TWO = slice(0, 2)
NO_DATA = slice(0, 0)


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
    dtypes = dict.fromkeys(operand.dtype for operand in operands if operand is not None)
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


def is_hybrid(x: Value, weights: Value) -> bool:
    return x.dtype == F32 and weights.dtype != F32


def is_per_channel(weights: Value) -> bool:
    return weights.type.quantization is not None and len(weights.type.quantization.scales) > 1


def is_int4(weights: Value) -> bool:
    return weights.type.quantization is not None and weights.type.quantization.bits == 4


def rank_of(node: Node) -> int:
    """The highest rank that is known among the node's tensors."""
    return max((len(value.type.dims or ()) for value in (*node.operands, *node.outputs)), default=0)


def versions_by_rank(by_dtype: Mapping[DType, int], beyond: int) -> Callable[[Node], int]:
    """The versions of an op that gained ranks above 4 in version `beyond`."""

    def version(node: Node) -> int:
        return max(by_dtype.get(node.out.dtype, 1), beyond if rank_of(node) > OLD_RANK else 1)

    return version
