"""The error function, which stays whole until GELUs are fused, and which LiteRT lacks."""

from __future__ import annotations

import math

from converter.ir import Value
from converter.rewrite.builder import Builder

# erf(x) / x as a series in x², which suffices below 0.5.
_NEAR_ZERO = [
    2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(6)
]
# log(erfc(x) / t) + x² in t = 2 / (2 + x), to 1.2e-7 (Numerical Recipes, section 6.2).
_TAIL = [
    *(-1.26551223, 1.00002368, 0.37409196, 0.09678418, -0.18628806),
    *(0.27886807, -1.13520398, 1.48851587, -0.82215223, 0.17087277),
]


def _tail(b: Builder, x: Value) -> Value:
    """erfc(|x|)"""
    t = b.DIV(2, b.ADD(b.ABS(x), 2))
    return b.MUL(t, b.EXP(b.SUB(b.polynomial(t, _TAIL), b.SQUARE(x))))


def erfc(b: Builder, x: Value) -> Value:
    tail = _tail(b, x)
    return b.where(b.LESS(x, 0), b.SUB(2, tail), tail)


def erf(b: Builder, x: Value) -> Value:
    size = b.SUB(1, _tail(b, x))
    far = b.where(b.LESS(x, 0), b.NEG(size), size)
    return b.where(b.LESS(b.ABS(x), 0.5), b.MUL(x, b.polynomial(b.SQUARE(x), _NEAR_ZERO)), far)
