"""Arithmetic on sizes, which stay plain numbers unless they depend on a dynamic dimension."""

from __future__ import annotations

from collections.abc import Callable

from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.tensors.idioms import as_size, as_sizes, pad
from converter.ir import Value
from converter.ir.types import F32
from converter.rewrite.builder import Builder, Size
from converter.rewrite.control import while_loop

_MOST_UNROLLED = 4


def plus(b: Builder, first: Size, second: Size) -> Size:
    if isinstance(first, int) and isinstance(second, int):
        return first + second
    return first if second == 0 else as_size(b, b.ADD(first, second))


def real(b: Builder, size: Size) -> Value:
    return b.cast(b.const(size), F32)


def round_half_away(b: Builder, x: Value) -> Value:
    """Round as C does, where ROUND sends ties to the even neighbor."""
    return b.MUL(b.SIGN(x), b.FLOOR(b.ADD(b.ABS(x), 0.5)))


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


def pad_axis(b: Builder, x: Value, axis: int, before: Size, after: Size) -> Value:
    widths = [(before, after) if each == axis % x.rank else (0, 0) for each in range(x.rank)]
    return pad(b, x, widths)


def repeat(
    b: Builder, count: Size, body: Callable[..., list[Value]], state: list[Value]
) -> list[Value]:
    """Run `state = body(b, step, *state)` for the steps 0, 1, ... that are below `count`."""
    if isinstance(count, int) and count <= _MOST_UNROLLED:
        for step in range(count):
            state = body(b, b.const(step), *state)
        return state
    return while_loop(
        b,
        lambda b, step, *_: b.LESS(step, count),
        lambda b, step, *rest: [b.ADD(step, 1), *body(b, step, *rest)],
        [b.const(0), *state],
    )[1:]
