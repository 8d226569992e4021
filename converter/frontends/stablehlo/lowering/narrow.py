"""Results of a type that is narrower than the one that we compute it in."""

from __future__ import annotations

import math

from converter.frontends.stablehlo.format.elements import Element, Float8
from converter.ir import Value
from converter.ir.types import F32, I32
from converter.rewrite.builder import Builder


def narrowed(b: Builder, x: Value, element: Element) -> Value:
    """Small integers overflow and 8-bit floats round. bfloat16 keeps its extra digits."""
    if element.is_narrow_integer:
        return b.RIGHT_SHIFT(b.MUL(x, 2 ** (8 - element.bits)), 8 - element.bits)
    return _rounded(b, x, element.float8) if element.float8 else x


def _rounded(b: Builder, x: Value, format: Float8) -> Value:
    exponent = b.RIGHT_SHIFT(b.bitcast(b.ABS(x), I32), 23)
    exponent = b.MINIMUM(b.MAXIMUM(exponent, 128 - format.bias), 254)
    step = b.bitcast(b.MUL(b.SUB(exponent, format.mantissa_bits), 2**23), F32)
    nearest = b.MUL(b.ROUND(b.DIV(x, step)), step)
    infinity = b.where(b.GREATER(x, 0), b.const(math.inf), b.where(b.LESS(x, 0), -math.inf, x))
    fits = b.LESS_EQUAL(b.ABS(nearest), format.largest)
    return b.where(fits, nearest, infinity if format.has_infinity else math.nan)
