"""Repeating a step: unrolled where the count is known and small, and else as a WHILE."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from converter.compose.elementwise import is_finite
from converter.compose.layout import pad_axis
from converter.compose.sizes import as_size
from converter.ir import Value
from converter.ir.types import F32
from converter.rewrite.builder import Builder, Size
from converter.rewrite.control import while_loop

_MOST_UNROLLED = 4

Combine = Callable[[Builder, Value, Value], Value]


def repeat(
    b: Builder,
    count: Size,
    body: Callable[..., list[Value]],
    state: list[Value],
    *,
    most_unrolled: int = _MOST_UNROLLED,
) -> list[Value]:
    """Run `state = body(b, step, *state)` for the steps 0, 1, ... that are below `count`."""
    if isinstance(count, int) and count <= most_unrolled:
        for step in range(count):
            state = body(b, b.const(step), *state)
        return state
    return while_loop(
        b,
        lambda b, step, *_: b.LESS(step, count),
        lambda b, step, *rest: [b.ADD(step, 1), *body(b, step, *rest)],
        [b.const(0), *state],
    )[1:]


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


def scan(
    b: Builder,
    x: Value,
    axis: int,
    combine: Combine,
    neutral: float,
    exclusive: bool = False,
    reverse: bool = False,
) -> Value:
    """Running totals in log(n) steps, each of which doubles the span that every element covers."""

    def shifted(b: Builder, x: Value, step: Size) -> Value:
        before, after = (0, step) if reverse else (step, 0)
        start = [after if each == axis else 0 for each in range(x.rank)]
        return b.SLICE(pad_axis(b, x, axis, before, after, neutral), b.vector(start), b.shape(x))

    def extend(b: Builder, step: Size, x: Value) -> list[Value]:
        return [combine(b, x, shifted(b, x, step))]

    return doubling(b, b.dim(x, axis), extend, [shifted(b, x, 1) if exclusive else x])[0]


def running_product(
    b: Builder, x: Value, axis: int, exclusive: bool = False, reverse: bool = False
) -> Value:
    if x.dtype.kind == "f":
        # Once a product is 0 or infinite it stays so. The scan also multiplies the later factors
        # among themselves, which could give the opposite, so only their signs are kept.
        limit = math.log(np.finfo(np.promote_types(x.dtype, F32)).max)
        is_extreme = b.GREATER(b.ABS(b.CUMSUM(b.LOG(b.ABS(x)), axis, reverse=reverse)), limit + 1)
        earlier = b.CUMSUM(b.cast(is_extreme, F32), axis, exclusive=True, reverse=reverse)
        x = b.where(b.LOGICAL_AND(b.GREATER(earlier, 0), is_finite(b, x)), b.SIGN(x), x)
    return scan(b, x, axis, lambda b, *pair: b.MUL(*pair), 1, exclusive, reverse)
