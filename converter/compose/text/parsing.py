"""Numbers from their decimal text. A string that is no such number fails the call."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from converter.compose.elementwise import clip
from converter.compose.rows import row_sums, splits_of
from converter.compose.text.regex.matching import matches_fully
from converter.compose.text.spans import WHITESPACE, Bytes, Text, bytes_of, checked, is_among
from converter.compose.text.words import Word, signed
from converter.ir import DType, Value
from converter.ir.types import F32, I32, I64
from converter.rewrite.builder import Builder

_DIGITS = b"0123456789"
_INTEGER = rb"[+-]?[0-9]+"
_FLOAT = rb"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf(?:inity)?|nan))"
# The digits that a float is computed from, and the powers of ten that may scale them.
_SIGNIFICANT = 18
_SCALES = range(-57, 23)
_INFINITY, _NAN, _LEAST_NORMAL = 0x7F800000, 0x7FC00000, 0x00800000


def _is_malformed(b: Builder, text: Text, syntax: bytes) -> Value:
    blanks = b"[%s]*" % WHITESPACE
    return b.LOGICAL_NOT(matches_fully(b, text, blanks + syntax + blanks))


class _Tally:
    """Counts of chosen bytes within each string."""

    def __init__(self, b: Builder, text: Text) -> None:
        self._b = b
        self.whole: Bytes = bytes_of(b, text)

    def among(self, members: bytes) -> Value:
        return is_among(self._b, self.whole.codes, members)

    def total(self, is_chosen: Value) -> Value:
        return row_sums(self._b, self._b.cast(is_chosen, I32), self.whole.splits)

    def any(self, is_chosen: Value) -> Value:
        return self._b.GREATER(self.total(is_chosen), 0)

    def so_far(self, is_chosen: Value) -> Value:
        """Up to and with each byte."""
        b = self._b
        running = splits_of(b, b.cast(is_chosen, I32))
        earlier = b.GATHER(b.GATHER(running, self.whole.splits), self.whole.rows)
        return b.SUB(b.slice(running, 0, 1, None), earlier)

    def from_first(self, members: bytes) -> Value:
        return self._b.GREATER(self.so_far(self.among(members)), 0)

    def number(self, is_digit: Value, powers: Value, worth: list[int]) -> Value:
        """Each digit times the worth of its power. The last stands for all higher ones."""
        b = self._b
        factors = b.GATHER(np.array(worth, I64), clip(b, powers, 0, len(worth) - 1))
        digits = b.cast(b.where(is_digit, b.SUB(self.whole.codes, _DIGITS[0]), 0), I64)
        return row_sums(b, b.MUL(digits, factors), self.whole.splits)

    def integer(self, is_part: Value, worth: list[int]) -> Value:
        b = self._b
        is_digit = b.LOGICAL_AND(self.among(_DIGITS), is_part)
        powers = b.SUB(b.GATHER(self.total(is_digit), self.whole.rows), self.so_far(is_digit))
        size = self.number(is_digit, powers, worth)
        return b.where(self.any(b.LOGICAL_AND(self.among(b"-"), is_part)), b.NEG(size), size)


def parsed_integers(b: Builder, text: Text, dtype: DType) -> Value:
    """A number that the type cannot hold wraps around."""
    numbers = _Tally(b, text).integer(b.const(True), [signed(10**power) for power in range(20)])
    return b.cast(checked(b, numbers, _is_malformed(b, text, _INTEGER)), dtype)


def parsed_floats(b: Builder, text: Text) -> Value:
    tally = _Tally(b, text)
    in_exponent = tally.from_first(b"eE")
    in_mantissa = b.LOGICAL_NOT(in_exponent)
    is_digit = b.LOGICAL_AND(tally.among(_DIGITS), in_mantissa)
    is_significant = b.LOGICAL_AND(is_digit, tally.from_first(_DIGITS[1:]))
    worth = [0, *(10**power for power in reversed(range(_SIGNIFICANT))), 0]
    mantissa = tally.number(is_significant, tally.so_far(is_significant), worth)
    decimals = tally.total(b.LOGICAL_AND(is_digit, tally.from_first(b".")))
    shift = b.SUB(tally.total(is_significant), b.ADD(decimals, _SIGNIFICANT))
    exponent = tally.integer(in_exponent, [10**power for power in range(10)])
    bits = _float_bits(b, mantissa, b.ADD(exponent, b.cast(shift, I64)))
    for letters, special in ((b"fF", _INFINITY), (b"aA", _NAN)):
        bits = b.where(tally.any(tally.among(letters)), special, bits)
    is_negative = tally.any(b.LOGICAL_AND(tally.among(b"-"), in_mantissa))
    bits = b.where(is_negative, b.ADD(bits, -(2**31)), bits)
    return b.bitcast(checked(b, bits, _is_malformed(b, text, _FLOAT)), F32)


def _float_bits(b: Builder, mantissa: Value, exponent: Value) -> Value:
    """The nearest float32 to mantissa * 10**exponent, by a product with 62 bits of that power."""
    twos = [math.floor(scale * math.log2(10)) - 61 for scale in _SCALES]
    powers = [
        int(Fraction(10) ** n / Fraction(2) ** two) for n, two in zip(_SCALES, twos, strict=True)
    ]
    chosen = b.cast(b.SUB(clip(b, exponent, _SCALES[0], _SCALES[-1]), _SCALES[0]), I32)
    high, low = divmod(Word(b, mantissa), 2**31)
    power_high, power_low = divmod(Word(b, b.GATHER(np.array(powers, I64), chosen)), 2**31)
    # Rounding off the product's error lets a number halfway between two floats go to the even one.
    product = high * power_high + ((high * power_low + low * power_high) >> 31) + 4
    rounded = b.bitcast(b.cast((product - product % 8).value, F32), I32)
    bits = b.ADD(b.cast(rounded, I64), b.GATHER((np.array(twos, I64) + 62) * 2**23, chosen))
    is_zero = b.LOGICAL_OR(b.EQUAL(mantissa, 0), b.LESS(bits, _LEAST_NORMAL))
    return b.cast(b.where(is_zero, 0, b.MINIMUM(bits, _INFINITY)), I32)
