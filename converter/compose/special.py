"""The special functions of statistics and signal processing."""

from __future__ import annotations

import math
from collections.abc import Sequence

from converter.compose.elementwise import with_sign_of
from converter.ir import Value
from converter.rewrite.builder import Builder

# The numerators and denominators of Wichura's algorithm AS 241.
_CENTRE = (
    (3.3871327179, 50.434271938, 159.29113202, 59.109374720),
    (1, 17.895169469, 78.757757664, 67.187563600),
)
_NEAR_TAIL = (
    (1.4234372777, 2.7568153900, 1.3067284816, 0.17023821103),
    (1, 0.73700164250, 0.12021132975),
)
_FAR_TAIL = (
    (6.6579051150, 3.0812263860, 0.42868294337, 0.017337203997),
    (1, 0.24197894225, 0.012258202635),
)
# Asymptotic series reach float32 accuracy from about here.
_SHIFT = 4


def _rational(b: Builder, x: Value, coefficients: Sequence[Sequence[float]]) -> Value:
    return b.DIV(*(b.polynomial(x, each) for each in coefficients))


def _normal_quantile(b: Builder, centred: Value, tail: Value) -> Value:
    """Of p, given as p - 1/2 and as min(p, 1 - p), each of which is exact where it is used."""
    centre = b.MUL(centred, _rational(b, b.SUB(0.425**2, b.SQUARE(centred)), _CENTRE))
    depth = b.SQRT(b.NEG(b.LOG(tail)))
    near, far = (
        _rational(b, b.SUB(depth, 1.6), _NEAR_TAIL),
        _rational(b, b.SUB(depth, 5), _FAR_TAIL),
    )
    size = b.where(b.EQUAL(tail, 0), math.inf, b.where(b.LESS(depth, 5), near, far))
    return b.where(b.LESS_EQUAL(b.ABS(centred), 0.425), centre, with_sign_of(b, centred, size))


def ndtri(b: Builder, p: Value) -> Value:
    return _normal_quantile(b, b.SUB(p, 0.5), b.MINIMUM(p, b.SUB(1, p)))


def erfinv(b: Builder, x: Value) -> Value:
    quantile = _normal_quantile(b, b.MUL(x, 0.5), b.MUL(b.SUB(1, b.ABS(x)), 0.5))
    return b.MUL(quantile, math.sqrt(0.5))


def _reflected(b: Builder, x: Value) -> tuple[Value, Value, Value]:
    """Whether x is negative, 1 - x where it is and else x, and x's angle past an integer."""
    is_negative = b.LESS(x, 0)
    angle = b.MUL(b.SUB(x, b.ROUND(x)), math.pi)
    return is_negative, b.where(is_negative, b.SUB(1, x), x), angle


def lgamma(b: Builder, x: Value) -> Value:
    is_negative, z, angle = _reflected(b, x)
    is_small = b.LESS(z, _SHIFT)
    rising = b.MUL(z, b.polynomial(z, [6, 11, 6, 1]))
    z = b.where(is_small, b.ADD(z, _SHIFT), z)
    series = b.DIV(b.polynomial(b.DIV(1, b.SQUARE(z)), [1 / 12, -1 / 360, 1 / 1260]), z)
    stirling = b.MUL(b.SUB(z, 0.5), b.SUB(b.LOG(z), 1))
    result = b.ADD(stirling, b.ADD(series, (math.log(2 * math.pi) - 1) / 2))
    result = b.where(is_small, b.SUB(result, b.LOG(rising)), result)
    mirrored = b.SUB(b.SUB(math.log(math.pi), b.LOG(b.ABS(b.SIN(angle)))), result)
    return b.where(b.EQUAL(x, -math.inf), math.inf, b.where(is_negative, mirrored, result))


def digamma(b: Builder, x: Value) -> Value:
    is_negative, z, angle = _reflected(b, x)
    far = b.ADD(z, _SHIFT)
    inverse = b.DIV(1, far)
    series = b.polynomial(b.SQUARE(inverse), [0, 1 / 12, -1 / 120, 1 / 252, -1 / 240])
    result = b.SUB(b.LOG(far), b.ADD(b.MUL(inverse, 0.5), series))
    for step in range(_SHIFT):
        result = b.SUB(result, b.DIV(1, b.ADD(z, step)))
    mirrored = b.SUB(result, b.DIV(b.MUL(b.COS(angle), math.pi), b.SIN(angle)))
    is_pole = b.LOGICAL_AND(b.LESS_EQUAL(x, 0), b.EQUAL(angle, 0))
    return b.where(is_pole, math.nan, b.where(is_negative, mirrored, result))


# Abramowitz and Stegun 9.8.1 to 9.8.4: in (x / 3.75)² below 3.75, and in 3.75 / x above it.
_I0 = (
    (1, 3.5156229, 3.0899424, 1.2067492, 0.2659732, 0.0360768, 0.0045813),
    (
        *(0.39894228, 0.01328592, 0.00225319, -0.00157565, 0.00916281),
        *(-0.02057706, 0.02635537, -0.01647633, 0.00392377),
    ),
)
_I1 = (
    (0.5, 0.87890594, 0.51498869, 0.15084934, 0.02658733, 0.00301532, 0.00032411),
    (
        *(0.39894228, -0.03988024, -0.00362018, 0.00163801, -0.01031555),
        *(0.02282967, -0.02895312, 0.01787654, -0.00420059),
    ),
)


def _scaled_bessel(b: Builder, x: Value, order: int) -> Value:
    below, above = (_I0, _I1)[order]
    size = b.ABS(x)
    near = b.MUL(b.polynomial(b.SQUARE(b.DIV(size, 3.75)), below), b.EXP(b.NEG(size)))
    far = b.DIV(b.polynomial(b.DIV(3.75, size), above), b.SQRT(size))
    if order:
        near, far = b.MUL(near, x), with_sign_of(b, x, far)
    return b.where(b.LESS(size, 3.75), near, far)


def bessel_i0e(b: Builder, x: Value) -> Value:
    return _scaled_bessel(b, x, 0)


def bessel_i1e(b: Builder, x: Value) -> Value:
    return _scaled_bessel(b, x, 1)


def bessel_i0(b: Builder, x: Value) -> Value:
    return b.MUL(bessel_i0e(b, x), b.EXP(b.ABS(x)))


def bessel_i1(b: Builder, x: Value) -> Value:
    return b.MUL(bessel_i1e(b, x), b.EXP(b.ABS(x)))


# atanh(erf(x)) / u in u², where u = tanh(x / 4). A minimax fit, to 2e-7 of erf's size.
_ERF = [4.51351752, 8.08154118, 7.29466397, -3.90771526, 6.42750274, 10.8555271]
# log(erfc(x) / t) + x² in t = 2 / (2 + x), to 1.2e-7 (Numerical Recipes, section 6.2).
_ERFC_TAIL = [
    *(-1.26551223, 1.00002368, 0.37409196, 0.09678418, -0.18628806),
    *(0.27886807, -1.13520398, 1.48851587, -0.82215223, 0.17087277),
]


def erfc(b: Builder, x: Value) -> Value:
    t = b.DIV(2, b.ADD(b.ABS(x), 2))
    tail = b.MUL(t, b.EXP(b.SUB(b.polynomial(t, _ERFC_TAIL), b.SQUARE(x))))
    return b.where(b.LESS(x, 0), b.SUB(2, tail), tail)


def erf(b: Builder, x: Value) -> Value:
    """XNNPACK takes every step. The first tanh bounds the rest and, unlike a clip, keeps NaN."""
    u = b.TANH(b.MUL(x, 0.25))
    return b.TANH(b.MUL(u, b.polynomial(b.SQUARE(u), _ERF)))
