"""Short compositions of builtins that several families of lowerings need."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from converter.errors import ConverterError
from converter.ir import DType, Value
from converter.ir.dims import normalize_axis
from converter.ir.types import I32, STRING
from converter.rewrite.builder import Builder, Size
from converter.rewrite.control import while_loop
from converter.rewrite.emitter import Operand

_INT32 = np.iinfo(np.int32)


def builtin(op: str) -> Callable[..., Value]:
    """The lowering of an op that is this builtin, operand for operand."""

    def lower(b: Builder, *operands: Value) -> Value:
        return b.emit(op, *operands)

    return lower


def zero(dtype: DType) -> Operand:
    return b"" if dtype == STRING else 0


def axis_of(axis: Value, rank: int) -> int:
    """A constant axis, counted from the front."""
    return normalize_axis(axis.ints("the axis")[0], rank)


def length(vector: Value) -> int:
    """The number of elements of a list of sizes, axes or indices."""
    return int(vector.elements().size)


def as_size(b: Builder, scalar: Size) -> Size:
    """An integer with one element as a plain int where it is known, and else as an int32 scalar."""
    if not isinstance(scalar, Value):
        return scalar
    if scalar.constant:
        # Slices state "to the end" as the largest int64.
        return min(max(scalar.ints()[0], _INT32.min + 1), _INT32.max)
    return b.cast(b.reshape(scalar, []), I32)


def as_sizes(b: Builder, sizes: Value) -> list[Size]:
    """Each element of a small integer tensor, in row-major order."""
    if sizes.constant:
        return [as_size(b, b.const(element)) for element in sizes.array().flat]
    if sizes.producer and sizes.producer.op == "PACK" and sizes.rank == 1:
        return [as_size(b, part) for part in sizes.producer.operands]
    flat = b.reshape(sizes, [length(sizes)])
    return [as_size(b, b.index(flat, 0, position)) for position in range(length(sizes))]


def element_count(b: Builder, x: Value) -> Size:
    if x.type.dims is None:
        return b.REDUCE_PROD(b.shape(x), [0])
    return b.product(b.dims(x))


def flatten(b: Builder, x: Value) -> Value:
    return b.reshape(x, [-1])


def merge_leading(b: Builder, x: Value, count: int) -> Value:
    """Make one axis of the first `count`, which may be none."""
    dims = b.dims(x)
    return b.reshape(x, [b.product(dims[:count]), *dims[count:]])


def align_leading(b: Builder, x: Value, rank: int) -> Value:
    """Append axes of size 1, so that `x` broadcasts against the first axes of a tensor."""
    return b.reshape(x, [*b.dims(x), *[1] * (rank - x.rank)])


def pad(
    b: Builder, x: Value, widths: Sequence[Sequence[Size]], filler: Operand | None = None
) -> Value:
    """Pad each axis by its (before, after)."""
    sizes = [size for pair in widths for size in pair]
    if all(size == 0 for size in sizes):
        return x
    paddings = b.reshape(b.vector(sizes), [x.rank, 2])
    return b.PAD(x, paddings) if filler is None else b.PADV2(x, paddings, b.const(filler, x.dtype))


def clip(b: Builder, x: Value, lowest: Operand, highest: Operand) -> Value:
    return b.MAXIMUM(b.MINIMUM(x, highest), lowest)


def is_within(b: Builder, x: Value, stop: Operand) -> Value:
    """Whether 0 <= x < stop."""
    return b.LOGICAL_AND(b.GREATER_EQUAL(x, 0), b.LESS(x, stop))


def true_positions(b: Builder, mask: Value) -> Value:
    """The int32 positions at which a vector is true."""
    return b.cast(flatten(b, b.WHERE(mask)), I32)


def require_real(*operands: Value) -> None:
    if any(operand.dtype.kind == "c" for operand in operands):
        raise ConverterError(
            "it converts for real numbers, but has a complex operand",
            "Compute the real and imaginary parts separately in the model.",
        )


def doubling(
    b: Builder, limit: Size, body: Callable[..., list[Value]], state: list[Value]
) -> list[Value]:
    """Run `state = body(b, step, *state)` for the steps 1, 2, 4, ... that are below `limit`."""
    count = as_size(b, limit)
    if isinstance(count, int):
        for power in range(max(count - 1, 0).bit_length()):
            state = body(b, 1 << power, *state)
        return state
    return while_loop(
        b,
        lambda b, step, *_: b.LESS(step, count),
        lambda b, step, *rest: [b.ADD(step, step), *body(b, step, *rest)],
        [b.const(1), *state],
    )[1:]
