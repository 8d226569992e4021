"""The elementary functions that LiteRT lacks, in forms that stay accurate near zero."""

from __future__ import annotations

import math
from collections.abc import Callable

from converter.compose.complexes import require_real
from converter.compose.elementwise import with_sign_of, zero_where_zero
from converter.ir import Value
from converter.ir.types import F16, F32
from converter.rewrite.builder import Builder

_LN2 = math.log(2)
# Above this, x² + 1 is x² in float32 and may soon overflow.
_HUGE = 2.0**28
# atan(x) / x in x², from -1 to 1. A minimax fit, to 2e-8.
_ATAN = (
    *(0.999999985, -0.333330733, 0.199926188, -0.142036399, 0.106409164),
    *(-0.0750425704, 0.0426910694, -0.0160683454, 0.00284981667),
)


def real_function(formula: Callable[..., Value]) -> Callable[..., Value]:
    """A formula of several steps, which are too many for float16 to be rounded at."""

    def apply(b: Builder, *operands: Value) -> Value:
        require_real(*operands)
        wide = [b.cast(x, F32) if x.dtype == F16 else x for x in operands]
        return b.cast(formula(b, *wide), operands[0].dtype)

    return apply


def log1p(b: Builder, x: Value) -> Value:
    series = b.MUL(x, b.polynomial(x, [1, -1 / 2, 1 / 3, -1 / 4, 1 / 5]))
    return b.where(b.LESS(b.ABS(x), 1 / 16), series, b.LOG(b.ADD(x, 1)))


def xlog1py(b: Builder, x: Value, y: Value) -> Value:
    return zero_where_zero(b, x, b.MUL(x, log1p(b, y)))


def expm1(b: Builder, x: Value) -> Value:
    series = b.MUL(x, b.polynomial(x, [1, 1 / 2, 1 / 6, 1 / 24]))
    return b.where(b.LESS(b.ABS(x), 1 / 16), series, b.SUB(b.EXP(x), 1))


def tan(b: Builder, x: Value) -> Value:
    return b.DIV(b.SIN(x), b.COS(x))


def _small_atan(b: Builder, x: Value, times: int = 1) -> Value:
    """From -1 to 1. LiteRT's ATAN2 takes ten times as long."""
    return b.MUL(x, b.polynomial(b.SQUARE(x), [times * each for each in _ATAN]))


def asin(b: Builder, x: Value) -> Value:
    """From the tangent of half the angle."""
    cosine = b.SQRT(b.MUL(b.SUB(1, x), b.ADD(x, 1)))
    return _small_atan(b, b.DIV(x, b.ADD(cosine, 1)), 2)


def acos(b: Builder, x: Value) -> Value:
    """From the tangent of a quarter of the angle."""
    return _small_atan(b, b.DIV(b.SQRT(b.SUB(1, x)), b.ADD(b.SQRT(b.ADD(x, 1)), math.sqrt(2))), 4)


def atan(b: Builder, x: Value) -> Value:
    is_steep = b.GREATER(b.ABS(x), 1)
    angle = _small_atan(b, b.where(is_steep, b.DIV(-1, x), x))
    return b.where(is_steep, b.ADD(angle, b.MUL(b.SIGN(x), math.pi / 2)), angle)


def cosh(b: Builder, x: Value) -> Value:
    return b.ADD(b.EXP(b.SUB(x, _LN2)), b.EXP(b.SUB(-_LN2, x)))


def sinh(b: Builder, x: Value) -> Value:
    return b.MUL(b.TANH(x), cosh(b, x))


def _log_of_double_if_huge(b: Builder, x: Value, otherwise: Value) -> Value:
    return b.where(b.GREATER(x, _HUGE), b.ADD(b.LOG(x), _LN2), otherwise)


def asinh(b: Builder, x: Value) -> Value:
    size, square = b.ABS(x), b.SQUARE(x)
    excess = b.DIV(square, b.ADD(b.SQRT(b.ADD(square, 1)), 1))
    return with_sign_of(b, x, _log_of_double_if_huge(b, size, log1p(b, b.ADD(size, excess))))


def acosh(b: Builder, x: Value) -> Value:
    above = b.SUB(x, 1)
    root = b.MUL(b.SQRT(above), b.SQRT(b.ADD(x, 1)))
    return _log_of_double_if_huge(b, x, log1p(b, b.ADD(above, root)))


def atanh(b: Builder, x: Value) -> Value:
    size = b.ABS(x)
    return with_sign_of(b, x, b.MUL(log1p(b, b.DIV(b.MUL(size, 2), b.SUB(1, size))), 0.5))


def log_add_exp(b: Builder, x: Value, y: Value) -> Value:
    larger = b.MAXIMUM(x, y)
    # Equal infinities have no difference.
    gap = b.where(b.EQUAL(x, y), 0, b.SUB(b.MINIMUM(x, y), larger))
    return b.ADD(larger, b.LOG(b.ADD(b.EXP(gap), 1)))
