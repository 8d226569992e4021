"""The incomplete gamma and beta functions, which most distributions rest on, and zeta."""

from __future__ import annotations

import math
from collections.abc import Callable

from converter.compose.layout import broadcast_together
from converter.compose.special import digamma, lgamma
from converter.ir import Value
from converter.rewrite.builder import Builder
from converter.rewrite.control import while_loop

# The terms that a fraction needs grow with the root of its parameters.
_MOST_TERMS = 2000
_SETTLED = 3e-7
# Stands in for a denominator of 0.
_TINY = 1e-30
# Zeta adds up this many terms, and estimates the rest by Euler and Maclaurin's formula.
_ZETA_TERMS = 9
_BERNOULLI_OVER_FACTORIAL = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600)

# From n and the whole part of n / 2, the nth numerator and denominator.
Terms = Callable[[Builder, Value, Value], tuple[Value, Value]]


def _continued_fraction(b: Builder, first: Value, terms: Terms) -> Value:
    """`first + a1 / (b1 + a2 / (b2 + ...))` by Lentz's method, until two steps change nothing."""

    def nonzero(b: Builder, x: Value) -> Value:
        return b.where(b.LESS(b.ABS(x), _TINY), _TINY, x)

    def goes_on(b: Builder, n: Value, calm: Value, *_: Value) -> Value:
        is_open = b.REDUCE_ANY(b.LESS(b.reshape(calm, [-1]), 2), [0])
        return b.LOGICAL_AND(is_open, b.LESS(n, _MOST_TERMS))

    def extend(b: Builder, n: Value, calm: Value, total: Value, *ratios: Value) -> list[Value]:
        above, below = terms(b, n, b.FLOOR(b.MUL(n, 0.5)))
        upper, lower = (nonzero(b, b.ADD(below, b.DIV(above, ratio))) for ratio in ratios)
        factor = b.where(b.LESS(calm, 2), b.DIV(upper, lower), 1)
        calm = b.where(b.GREATER(b.ABS(b.SUB(factor, 1)), _SETTLED), 0, b.ADD(calm, 1))
        return [b.ADD(n, 1), calm, b.MUL(total, factor), upper, lower]

    first, zeros = nonzero(b, first), b.fill_like(first, 0)
    start = [b.const(1, first.dtype), zeros, first, first, b.ADD(zeros, 1 / _TINY)]
    return while_loop(b, goes_on, extend, start)[2]


def _is_odd(b: Builder, n: Value, half: Value) -> Value:
    return b.GREATER(n, b.ADD(half, half))


def incomplete_gamma(b: Builder, a: Value, x: Value, *, is_upper: bool) -> Value:
    """Regularized. Each tail has a fraction of its own, which converges fast on its side."""
    a, x = broadcast_together(b, a, x)
    is_far = b.GREATER(x, b.ADD(a, 1))
    first = b.where(is_far, b.ADD(b.SUB(x, a), 1), a)

    def terms(b: Builder, n: Value, half: Value) -> tuple[Value, Value]:
        near = b.MUL(b.where(_is_odd(b, n, half), b.NEG(b.ADD(a, half)), half), x)
        above = b.where(is_far, b.MUL(n, b.SUB(a, n)), near)
        return above, b.ADD(first, b.where(is_far, b.ADD(n, n), n))

    scale = b.EXP(b.SUB(b.SUB(b.MUL(a, b.LOG(x)), x), lgamma(b, a)))
    tail = b.DIV(scale, _continued_fraction(b, first, terms))
    tail = b.where(b.LOGICAL_OR(b.EQUAL(x, 0), b.EQUAL(x, math.inf)), 0, tail)
    result = b.where(b.EQUAL(is_far, is_upper), tail, b.SUB(1, tail))
    return b.where(b.LOGICAL_AND(b.GREATER(a, 0), b.GREATER_EQUAL(x, 0)), result, math.nan)


def incomplete_beta(b: Builder, p: Value, q: Value, x: Value) -> Value:
    """Regularized. The fraction is taken from the end that is nearer to x."""
    is_valid = b.LOGICAL_AND(b.GREATER(b.MINIMUM(p, q), 0), b.LESS_EQUAL(b.ABS(b.SUB(x, 0.5)), 0.5))
    both = b.ADD(p, q)
    is_far = b.GREATER(b.MUL(x, b.ADD(both, 2)), b.ADD(p, 1))
    p, q, x = b.where(is_far, q, p), b.where(is_far, p, q), b.where(is_far, b.SUB(1, x), x)

    def terms(b: Builder, n: Value, half: Value) -> tuple[Value, Value]:
        odd = b.NEG(b.MUL(b.ADD(p, half), b.ADD(both, half)))
        above = b.MUL(b.where(_is_odd(b, n, half), odd, b.MUL(half, b.SUB(q, half))), x)
        return b.DIV(above, b.MUL(b.ADD(p, n), b.ADD(p, b.SUB(n, 1)))), b.const(1, x.dtype)

    powers = b.ADD(b.MUL(p, b.LOG(x)), b.MUL(q, b.LOG(b.SUB(1, x))))
    scale = b.EXP(b.ADD(powers, b.SUB(lgamma(b, both), b.ADD(lgamma(b, p), lgamma(b, q)))))
    tail = b.DIV(scale, b.MUL(p, _continued_fraction(b, b.fill_like(x, 1), terms)))
    return b.where(is_valid, b.where(is_far, b.SUB(1, tail), tail), math.nan)


def zeta(b: Builder, s: Value, q: Value) -> Value:
    """Hurwitz's, for a positive q."""
    far, negated = b.ADD(q, _ZETA_TERMS), b.NEG(s)
    rest, rising = b.ADD(b.DIV(far, b.SUB(s, 1)), 0.5), b.DIV(s, far)
    for at, weight in enumerate(_BERNOULLI_OVER_FACTORIAL):
        rest = b.ADD(rest, b.MUL(rising, weight))
        factors = b.MUL(b.ADD(s, 2 * at + 1), b.ADD(s, 2 * at + 2))
        rising = b.MUL(rising, b.DIV(factors, b.SQUARE(far)))
    total = b.MUL(b.POW(far, negated), rest)
    for step in reversed(range(_ZETA_TERMS)):
        total = b.ADD(total, b.POW(b.ADD(q, step), negated))
    is_valid = b.LOGICAL_AND(b.GREATER(s, 1), b.GREATER(q, 0))
    return b.where(b.EQUAL(s, 1), math.inf, b.where(is_valid, total, math.nan))


def polygamma(b: Builder, order: Value, x: Value) -> Value:
    following = b.ADD(order, 1)
    sign = b.SUB(b.MUL(b.FLOOR_MOD(order, 2), 2), 1)
    higher = b.MUL(b.MUL(sign, b.EXP(lgamma(b, following))), zeta(b, following, x))
    result = b.where(b.EQUAL(order, 0), digamma(b, x), higher)
    return b.where(b.EQUAL(order, b.FLOOR(order)), result, math.nan)
