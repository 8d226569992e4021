"""Unsigned 64-bit arithmetic on LiteRT's kernels, and reading a text eight bytes at a time.

ADD, SUB and MUL wrap around in int64. Shifts exist only up to 32 bits, so they work on halves.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from converter.compose.indexing import overwrite_rows, true_positions
from converter.compose.loops import doubling, repeat
from converter.compose.rows import longest
from converter.compose.text.spans import Text, picked
from converter.ir import Value
from converter.ir.types import I32, I64, U32
from converter.rewrite.builder import Builder, Size

Number: TypeAlias = "Word | int"
_MOST_UNROLLED_BLOCKS = 4


def signed(number: int) -> int:
    """The int64 with the number's lowest 64 bits."""
    return (number + 2**63) % 2**64 - 2**63


class Word:
    """A vector of uint64, held as int64, with operators so that a hash reads like its formula."""

    def __init__(self, b: Builder, value: Value) -> None:
        self._b = b
        self.value = b.cast(value, I64)

    def _apply(self, op: str, other: Number) -> Word:
        operand = other.value if isinstance(other, Word) else signed(other)
        return Word(self._b, self._b.emit(op, self.value, operand))

    def __add__(self, other: Number) -> Word:
        return self._apply("ADD", other)

    def __sub__(self, other: Number) -> Word:
        return self._apply("SUB", other)

    def __mul__(self, other: Number) -> Word:
        return self._apply("MUL", other)

    def __xor__(self, other: Number) -> Word:
        return self._apply("BITWISE_XOR", other)

    def __mod__(self, divisor: int) -> Word:
        rest = self._apply("FLOOR_MOD", divisor)
        if 2**64 % divisor == 0:
            return rest
        # Read as signed, a word with the top bit is too small by 2**64.
        has_top_bit = Word(self._b, self._b.LESS(self.value, 0))
        return (rest - has_top_bit * (-(2**64) % divisor))._apply("FLOOR_MOD", divisor)

    def __divmod__(self, divisor: int) -> tuple[Word, Word]:
        """A multiple of an odd number is divided by multiplying with that number's inverse."""
        rest, twos = self % divisor, (divisor & -divisor).bit_length() - 1
        return ((self - rest) * pow(divisor >> twos, -1, 2**64)).rotated(twos), rest

    def __rshift__(self, count: int) -> Word:
        b = self._b
        if count < 32:
            return (self - self % (1 << count)).rotated(count)
        return Word(b, b.RIGHT_SHIFT(b.index(b.bitcast(self.value, U32), 1, 1), count - 32))

    def rotated(self, count: int) -> Word:
        """To the right, or for a negative count to the left."""
        b, count = self._b, count % 64
        if not count:
            return self
        if count > 32:
            return self * (1 << 64 - count) + (self >> count)
        swapped = Word(b, b.bitcast(b.REVERSE_V2(b.bitcast(self.value, U32), [1]), I64))
        if count == 32:
            return swapped
        return swapped * (1 << 32 - count) + Word(b, b.RIGHT_SHIFT(b.cast(self.value, U32), count))

    def where(self, condition: Value, otherwise: Word) -> Word:
        return Word(self._b, self._b.where(condition, self.value, otherwise.value))


def filled(b: Builder, count: Size, number: int) -> Word:
    return Word(b, b.fill([count], signed(number), I64))


def read(b: Builder, text: Text, offset: Size, size: int = 8) -> Word:
    """The little-endian number of 1, 4 or 8 bytes at this offset into each string."""
    first = b.ADD(text.starts, offset)
    if size == 1:
        return Word(b, b.GATHER(text.data, first))
    chunks = b.GATHER(text.data, b.ADD(b.expand(first, 1), np.arange(size, dtype=I32)))
    return Word(b, b.bitcast(chunks, I64 if size == 8 else U32))


def read_tail(b: Builder, text: Text) -> Word:
    """The bytes that fill no whole word. The text needs eight bytes of slack."""
    count = b.FLOOR_MOD(text.lengths, 8)
    word = read(b, text, b.SUB(text.lengths, count))
    return Word(b, b.FLOOR_MOD(word.value, b.GATHER(256 ** np.arange(8, dtype=I64), count)))


# (b, the strings from the block on, *state) -> state
Absorb = Callable[..., Sequence[Word]]


def absorbed(
    b: Builder, text: Text, block_size: int, absorb: Absorb, state: Sequence[Word]
) -> list[Word]:
    """The state after each whole block of its string. The text needs one block of slack.

    Strings that have ended are left out each time that the count of blocks has doubled, so one
    long string among many short ones costs no more than the text's length.
    """

    def advance(b: Builder, text: Text, block: Value, values: Sequence[Value]) -> list[Value]:
        offset = b.MUL(block, block_size)
        is_whole = b.GREATER_EQUAL(text.lengths, b.ADD(offset, block_size))
        rest = text._replace(starts=b.ADD(text.starts, b.where(is_whole, offset, 0)))
        results = absorb(b, rest, *(Word(b, value) for value in values))
        return [b.where(is_whole, new.value, old) for new, old in zip(results, values, strict=True)]

    def run(b: Builder, count: Size, *values: Value) -> list[Value]:
        rows = true_positions(b, b.GREATER_EQUAL(text.lengths, b.MUL(count, block_size)))
        going, first = picked(b, text, rows), b.SUB(count, 1)
        results = repeat(
            b,
            b.MINIMUM(count, b.SUB(most, first)),
            lambda b, step, *now: advance(b, going, b.ADD(first, step), now),
            [b.GATHER(value, rows) for value in values],
        )
        return [overwrite_rows(b, old, rows, new) for old, new in zip(values, results, strict=True)]

    values = [word.value for word in state]
    if text.limit is not None and text.limit // block_size <= _MOST_UNROLLED_BLOCKS:
        for block in range(text.limit // block_size):
            values = advance(b, text, b.const(block), values)
    else:
        most = b.FLOOR_DIV(longest(b, text.lengths), block_size)
        values = doubling(b, b.ADD(most, 1), run, values)
    return [Word(b, value) for value in values]
