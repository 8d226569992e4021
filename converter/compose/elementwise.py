"""Short formulas that work element by element."""

from __future__ import annotations

import numpy as np

from converter.compose.layout import align_leading
from converter.ir import DType, Value
from converter.ir.types import F32, I32, STRING
from converter.rewrite.builder import Builder
from converter.rewrite.emitter import Operand


def zero(dtype: DType) -> Operand:
    return b"" if dtype == STRING else 0


def clip(b: Builder, x: Value, lowest: Operand, highest: Operand) -> Value:
    return b.MAXIMUM(b.MINIMUM(x, highest), lowest)


def is_within(b: Builder, x: Value, stop: Operand) -> Value:
    """Whether 0 <= x < stop."""
    return b.LOGICAL_AND(b.GREATER_EQUAL(x, 0), b.LESS(x, stop))


def with_sign_of(b: Builder, x: Value, size: Value) -> Value:
    return b.where(b.LESS(x, 0), b.NEG(size), size)


def round_half_away(b: Builder, x: Value) -> Value:
    """Round as C does, where ROUND sends ties to the even neighbor."""
    # Adding a whole half would also carry the float just below it up to 1.
    almost_half = 0.5 - np.finfo(np.float32).epsneg / 2
    return b.MUL(b.SIGN(x), b.FLOOR(b.ADD(b.ABS(x), almost_half)))


def zero_where_zero(b: Builder, guard: Value, result: Value) -> Value:
    return b.where(b.EQUAL(guard, 0), 0, result)


def is_finite(b: Builder, x: Value) -> Value:
    return b.LESS(b.ABS(x), float("inf"))


def floor_div(b: Builder, x: Value, y: Value) -> Value:
    # LiteRT's own kernel divides floats as doubles, which puts 1 // 0.1 at 9 rather than 10.
    return b.FLOOR(b.DIV(x, y)) if x.dtype.kind == "f" else b.FLOOR_DIV(x, y)


def truncate_div(b: Builder, x: Value, y: Value) -> Value:
    quotient = b.DIV(x, y)
    if x.dtype.kind != "f":
        return quotient
    return b.where(b.LESS(quotient, 0), b.CEIL(quotient), b.FLOOR(quotient))


def truncate_mod(b: Builder, x: Value, y: Value) -> Value:
    if x.dtype.kind == "f":
        return b.MUL(b.SIGN(x), b.FLOOR_MOD(b.ABS(x), b.ABS(y)))
    rest = b.FLOOR_MOD(x, y)
    signs_differ = b.NOT_EQUAL(b.LESS(x, 0), b.LESS(y, 0))
    return b.where(b.LOGICAL_AND(signs_differ, b.NOT_EQUAL(rest, 0)), b.SUB(rest, y), rest)


def round_to_bfloat16(b: Builder, x: Value, truncate: bool) -> Value:
    """A float32 with the low half of its bits cleared."""
    bits = b.bitcast(x, I32)
    if not truncate:
        is_odd = b.FLOOR_MOD(b.RIGHT_SHIFT(bits, 16), 2)
        bits = b.ADD(bits, b.ADD(is_odd, 0x7FFF))
    rounded = b.bitcast(b.MUL(b.RIGHT_SHIFT(bits, 16), 2**16), F32)
    # A NaN's bits may be all in the low half, or carry into the sign.
    return b.where(b.EQUAL(x, x), rounded, np.nan)


def select_rows(b: Builder, condition: Value, if_true: Value, if_false: Value) -> Value:
    """A vector of conditions matches the first axis, where `b.where` takes it for the last."""
    if condition.rank == 1:
        condition = align_leading(b, condition, if_true.rank)
    return b.where(condition, if_true, if_false)
