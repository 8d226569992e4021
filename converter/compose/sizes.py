"""Arithmetic on sizes, which stay plain numbers unless they depend on a dynamic dimension."""

from __future__ import annotations

import numpy as np

from converter.errors import ConverterError
from converter.ir import Value
from converter.ir.dims import normalize_axis
from converter.ir.types import F32, I32
from converter.rewrite.builder import Builder, Size

_INT32 = np.iinfo(np.int32)


def axis_of(axis: Value, rank: int) -> int:
    """A constant axis, counted from the front."""
    return normalize_axis(axis.ints("the axis")[0], rank)


def length(vector: Value) -> int:
    """The number of elements of a list of sizes, axes or indices."""
    return int(vector.elements().size)


def fits_int32(x: Value) -> bool:
    """Whether int32 is certain to hold every element."""
    if np.can_cast(x.dtype, I32):
        return True
    if x.constant:
        return bool(np.all(x.array() == x.array().astype(I32)))
    if x.contents is not None and all(each is not None for each in x.contents.flat):
        return all(not isinstance(each, int) or abs(each) < 2**31 for each in x.contents.flat)
    source = x.producer
    if source and source.op == "CAST":
        return bool(np.can_cast(source.operands[0].dtype, I32))
    return source is not None and source.op in ("ARG_MAX", "ARG_MIN", "WHERE")


def saturate(b: Builder, x: Value) -> Value:
    """As int32, where what is far out of range stays out of range. A cast would wrap it around."""
    if not fits_int32(x):
        x = b.MINIMUM(x, _INT32.max)
        x = x if x.dtype.kind == "u" else b.MAXIMUM(x, -_INT32.max)
    return b.cast(x, I32)


def as_size(b: Builder, scalar: Size) -> Size:
    """An integer with one element as a plain int where it is known, and else as an int32 scalar."""
    if not isinstance(scalar, Value):
        return scalar
    if scalar.constant:
        # Slices state "to the end" as the largest int64.
        return min(max(scalar.ints()[0], _INT32.min + 1), _INT32.max)
    return saturate(b, b.reshape(scalar, []))


def as_sizes(b: Builder, sizes: Value) -> list[Size]:
    """Each element of a small integer tensor, in row-major order."""
    if sizes.constant:
        return [as_size(b, b.const(element)) for element in sizes.array().flat]
    if sizes.producer and sizes.producer.op == "PACK" and sizes.rank == 1:
        return [as_size(b, part) for part in sizes.producer.operands]
    flat = b.reshape(sizes, [length(sizes)])
    return [as_size(b, b.index(flat, 0, position)) for position in range(length(sizes))]


def size_of(b: Builder, shape: Value) -> Size:
    """The number of elements in a tensor of this shape."""
    if shape.type.is_static:
        return b.product(as_sizes(b, shape))
    return b.REDUCE_PROD(b.vector(shape), [0])


def element_count(b: Builder, x: Value) -> Size:
    if x.type.dims is None:
        return b.REDUCE_PROD(b.shape(x), [0])
    return b.product(b.dims(x))


def plus(b: Builder, first: Size, second: Size) -> Size:
    if isinstance(first, int) and isinstance(second, int):
        return first + second
    return first if second == 0 else as_size(b, b.ADD(first, second))


def minus(b: Builder, first: Size, second: Size) -> Size:
    if isinstance(second, int):
        return plus(b, first, -second)
    return as_size(b, b.SUB(first, second))


def as_float(b: Builder, size: Size) -> Value:
    return b.cast(b.const(size), F32)


def entries(b: Builder, sizes: Value, count: int) -> list[Size]:
    """The elements of a vector of sizes, whose length the op implies."""
    return as_sizes(b, b.reshape(sizes, [count]))


def known(size: Size, role: str) -> int:
    """A size that the lowering cannot do without."""
    if isinstance(size, Value):
        raise ConverterError(
            f"{role} must be known, but is computed at run time",
            "Pin the input's shape with --input-shape or --batch-size.",
        )
    return size


def as_pairs(b: Builder, table: Value) -> list[tuple[Size, Size]]:
    sizes = as_sizes(b, table)
    return list(zip(sizes[::2], sizes[1::2], strict=True))
