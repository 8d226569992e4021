"""Numbers as decimal text, as C's printf writes them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from converter.compose.elementwise import clip
from converter.compose.layout import pad_axis
from converter.compose.text.spans import Text, constant, from_matrix, picked, selected
from converter.compose.text.words import Word
from converter.ir import Value
from converter.ir.types import F32, I32, I64
from converter.rewrite.builder import Builder

# With more, a float's scaled mantissa would overflow.
MOST_DECIMALS = 11
_LIMB_DIGITS = 9
_LIMB = 10**_LIMB_DIGITS
_FLOAT_LIMBS = 6
# A float is its mantissa times 2 ** (its exponent field - this).
_BIAS = 150


class Style(NamedTuple):
    width: int = 0
    # One of printf's flags, or none.
    flag: str = ""


def printed_integers(b: Builder, x: Value, style: Style) -> Text:
    count = len(str(np.iinfo(x.dtype).max))
    is_signed = x.dtype.kind == "i"
    x = b.bitcast(x, I64) if x.dtype.itemsize == 8 else b.cast(x, I64)
    is_negative = b.LOGICAL_AND(b.LESS(x, 0), b.const(is_signed))
    size = Word(b, b.where(is_negative, b.NEG(x), x))
    if not is_signed and style.flag in "+ ":
        style = style._replace(flag="")
    return _laid_out(b, _digits(b, [size], count), 0, is_negative, style)


def printed_floats(b: Builder, x: Value, decimals: int, style: Style) -> Text:
    """Exact, with halves rounded to even."""
    bits = b.bitcast(b.cast(x, F32), I32)
    is_negative = b.LESS(bits, 0)
    field, fraction = b.FLOOR_MOD(b.RIGHT_SHIFT(bits, 23), 256), b.FLOOR_MOD(bits, 2**23)
    mantissa = Word(b, b.ADD(fraction, 2**23)) * 5**decimals
    # The digits are those of this mantissa times a power of two.
    shifts = np.arange(256) - _BIAS + decimals
    small = _halved(b, mantissa, b.GATHER(np.clip(-shifts, 0, 62).astype(I32), field))
    is_small = b.LESS(field, _BIAS - decimals)
    factor = small.where(is_small, Word(b, b.ADD(fraction, 2**23)))
    scales = [1 if shift < 0 else 5**decimals * 2**shift for shift in shifts.tolist()]
    limbs = [np.array([n // _LIMB**at % _LIMB for n in scales], I64) for at in range(_FLOAT_LIMBS)]
    terms = [factor * Word(b, b.GATHER(limb, field)) for limb in limbs]
    finite = _laid_out(
        b, _digits(b, terms, _FLOAT_LIMBS * _LIMB_DIGITS), decimals, is_negative, style
    )
    names = [_special(sign, name, style) for name in ("inf", "nan") for sign in ("", "-")]
    chosen = b.ADD(b.MUL(clip(b, fraction, 0, 1), 2), b.cast(is_negative, I32))
    return selected(b, b.LESS(field, 255), finite, picked(b, constant(b, names), chosen))


def _special(sign: str, name: str, style: Style) -> bytes:
    text = (sign or (style.flag if style.flag in "+ " else "")) + name
    return (text.ljust if style.flag == "-" else text.rjust)(style.width).encode()


def _halved(b: Builder, x: Word, times: Value) -> Word:
    unit = b.GATHER(2 ** np.arange(63, dtype=I64), times)
    rest = Word(b, b.FLOOR_MOD(x.value, unit))
    x -= rest
    for bit in range(6):
        x = x.rotated(2**bit).where(b.EQUAL(b.FLOOR_MOD(b.RIGHT_SHIFT(times, bit), 2), 1), x)
    return x + Word(b, b.GREATER((rest * 2 + x % 2).value, unit))


def _digits(b: Builder, terms: Sequence[Word], count: int) -> Value:
    """The last `count` digits of a sum whose terms are each worth a limb more than the last."""
    limbs, carry = [], terms[0]
    for at in range(1, -(-count // _LIMB_DIGITS) + 1):
        carry, limb = divmod(carry, _LIMB)
        limbs.append(b.cast(limb.value, I32))
        carry = carry + terms[at] if at < len(terms) else carry
    which, powers = np.divmod(np.arange(count, dtype=I32)[::-1], _LIMB_DIGITS)
    return b.FLOOR_MOD(b.FLOOR_DIV(b.GATHER(b.stack(limbs, 1), which, axis=1), 10**powers), 10)


def _laid_out(b: Builder, digits: Value, decimals: int, is_negative: Value, style: Style) -> Text:
    width, flag = style
    significant = b.SUM(b.MINIMUM(b.CUMSUM(digits, 1), 1), [1])
    shown, codes = b.MAXIMUM(significant, decimals + 1), b.ADD(digits, ord("0"))
    if decimals:
        whole = pad_axis(b, b.slice(codes, 1, 0, -decimals), 1, 0, 1, ord("."))
        shown, codes = b.ADD(shown, 1), b.concat([whole, b.slice(codes, 1, -decimals, None)], 1)
    signs = b.cast(b.LOGICAL_OR(is_negative, b.const(flag in ("+", " "))), I32)
    if flag == "0":
        shown = b.MAXIMUM(shown, b.SUB(width, signs))
    codes = pad_axis(b, codes, 1, width + 1, 0, ord("0"))
    end = b.dim(codes, 1)
    # How far ahead of the first digit each column is.
    ahead = b.SUB(b.expand(b.SUB(end, shown), 1), b.iota(end))
    sign = b.where(is_negative, b.const(ord("-")), ord("+" if flag == "+" else " "))
    codes = b.where(
        b.GREATER(ahead, 0), b.where(b.EQUAL(ahead, 1), b.expand(sign, 1), ord(" ")), codes
    )
    used = b.ADD(shown, signs)
    lengths = b.MAXIMUM(used, width)
    if flag == "-":
        return from_matrix(b, pad_axis(b, codes, 1, 0, width, ord(" ")), b.SUB(end, used), lengths)
    return from_matrix(b, codes, b.SUB(end, lengths), lengths)
