"""From bytes to code points and back."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from converter.compose.elementwise import is_within
from converter.compose.indexing import true_positions
from converter.compose.layout import pad
from converter.compose.rows import kept_splits
from converter.compose.text.spans import Bytes, Text, from_matrix
from converter.ir import Array, Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder

REPLACEMENT = 0xFFFD
CODE_POINTS = 0x110000
SURROGATES = range(0xD800, 0xE000)
# What decoding gives, if asked, for a sequence of the right form that is too long or too large.
IRREGULAR = CODE_POINTS
# What decoding gives for bytes that form no character.
MALFORMED = CODE_POINTS + 1

# By a sequence's length: the least code point, and the bits that mark its first byte.
_LEAST = np.array([0, 0, 0x80, 0x800, 0x10000], I32)
_MARKS = np.array([0, 0, 0xC0, 0xE0, 0xF0], I32)
# The first bytes after which the second has a narrower range.
_SECOND_BYTES = {0xE0: (0xA0, 0xBF), 0xED: (0x80, 0x9F), 0xF0: (0x90, 0xBF), 0xF4: (0x80, 0x8F)}


class Characters(NamedTuple):
    codes: Value
    # Where each starts among the bytes of the whole text.
    positions: Value
    splits: Value


def _sizes_by_first_byte() -> Array:
    return np.repeat(
        np.array([1, 0, 2, 3, 4, 0], I32), np.diff([0, 0x80, 0xC2, 0xE0, 0xF0, 0xF5, 0x100])
    )


def decoded(
    b: Builder, whole: Bytes, *, is_lenient: bool = False, has_irregular: bool = False
) -> Characters:
    """The longest start of a valid sequence counts as one fault, as Unicode recommends.

    Leniently, as RE2 reads, a surrogate is a character and each byte of a fault counts apart.
    """
    sizes = b.GATHER(_sizes_by_first_byte(), whole.codes)
    # No sequence goes on into the next string.
    onward = pad(b, b.where(b.EQUAL(whole.places, 0), 0, whole.codes), [(0, 3)])
    narrower = {} if has_irregular else _SECOND_BYTES | ({0xED: (0x80, 0xBF)} if is_lenient else {})
    ranges = np.array([narrower.get(first, (0x80, 0xBF)) for first in range(256)], I32)
    bounds: list[Value | int] = [b.GATHER(column, whole.codes) for column in ranges.T]
    codes, goes_on = b.SUB(whole.codes, b.GATHER(_MARKS, sizes)), list[Value]()
    for distance in (1, 2, 3):
        byte = b.slice(onward, 0, distance, distance - 3 or None)
        tests = [
            b.GREATER(sizes, distance),
            b.GREATER_EQUAL(byte, bounds[0]),
            b.LESS_EQUAL(byte, bounds[1]),
        ]
        goes_on.append(functools.reduce(b.LOGICAL_AND, [*tests, *goes_on[-1:]]))
        codes = b.where(goes_on[-1], b.ADD(b.MUL(codes, 64), b.SUB(byte, 0x80)), codes)
        bounds = [0x80, 0xBF]
    taken = [b.cast(each, I32) for each in goes_on]
    is_whole = b.EQUAL(functools.reduce(b.ADD, taken), b.SUB(sizes, 1))
    if is_lenient:
        taken = [b.where(is_whole, each, 0) for each in taken]
    if has_irregular:
        codes = b.where(
            b.LESS(codes, b.GATHER(_LEAST, sizes)), IRREGULAR, b.MINIMUM(codes, IRREGULAR)
        )
    claims = [b.slice(pad(b, each, [(at, 0)]), 0, 0, -at) for at, each in enumerate(taken, 1)]
    is_first = b.EQUAL(functools.reduce(b.ADD, claims), 0)
    positions = true_positions(b, is_first)
    codes = b.GATHER(b.where(is_whole, codes, MALFORMED), positions)
    return Characters(codes, positions, kept_splits(b, is_first, whole.splits))


def is_character(b: Builder, codes: Value) -> Value:
    is_surrogate = is_within(b, b.SUB(codes, SURROGATES.start), len(SURROGATES))
    return b.LOGICAL_AND(is_within(b, codes, CODE_POINTS), b.LOGICAL_NOT(is_surrogate))


def encoded(b: Builder, codes: Value) -> Text:
    """A string for each valid code point."""
    sizes = b.BUCKETIZE(codes, boundaries=tuple(map(float, _LEAST[1:])))
    # Each sequence ends in the last of four columns.
    is_first = np.arange(4) == 4 - np.arange(5)[:, None]
    shifted = b.RIGHT_SHIFT(b.expand(codes, 1), [18, 12, 6, 0])
    bits = b.FLOOR_MOD(shifted, b.GATHER(np.where(is_first, 128, 64).astype(I32), sizes))
    marks = b.GATHER(np.where(is_first, _MARKS[:, None], 0x80).astype(I32), sizes)
    return from_matrix(b, b.ADD(bits, marks), b.SUB(4, sizes), sizes)


def class_of(b: Builder, codes: Value, classes: Mapping[int, int]) -> Value:
    """`classes` has an entry for the first code point of each range, in ascending order."""
    firsts, values = list(classes), np.array(list(classes.values()), I32)
    if len(firsts) == 1:
        return b.fill(b.shape(codes), values[0], I32)
    return b.GATHER(values, b.BUCKETIZE(codes, boundaries=tuple(map(float, firsts[1:]))))
