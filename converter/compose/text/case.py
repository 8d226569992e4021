"""Upper and lower case."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from converter.compose.indexing import true_positions
from converter.compose.layout import pad
from converter.compose.rows import coordinates, splits_of
from converter.compose.text import utf8
from converter.compose.text.joining import joined
from converter.compose.text.spans import (
    Text,
    bytes_of,
    constant,
    from_lengths,
    picked,
    selected,
    shortened,
)
from converter.ir import Array, Value
from converter.ir.types import I32, U8
from converter.rewrite.builder import Builder

_SIGMA, _FINAL_SIGMA = "\N{GREEK CAPITAL LETTER SIGMA}", "\N{GREEK SMALL LETTER FINAL SIGMA}"
# The planes that have letters with a case, or marks that leave a word's case as it is.
_RELEVANT = (*range(0x20000), *range(0xE0000, 0xE1000))
_OTHER, _CASED, _IGNORED = range(3)


def ascii_case(b: Builder, text: Text, change: Callable[[bytes], bytes]) -> Text:
    table = np.frombuffer(change(bytes(range(256))), U8)
    return from_lengths(b, b.GATHER(table, bytes_of(b, text).codes), text.lengths, text.limit)


def unicode_case(b: Builder, text: Text, change: Callable[[str], str]) -> Text:
    """A character may become several, and bytes that form none become U+FFFD.

    As for ICU, a string ends at its first zero.
    """
    whole = bytes_of(b, text)
    zeros = b.where(b.EQUAL(whole.codes, 0), whole.rows, -1)
    ends = b.UNSORTED_SEGMENT_MIN(whole.places, zeros, b.dim(text.lengths, 0))
    characters = utf8.decoded(b, bytes_of(b, shortened(text, b.MINIMUM(text.lengths, ends))))
    codes = b.where(b.EQUAL(characters.codes, utf8.MALFORMED), utf8.REPLACEMENT, characters.codes)
    changed = [chr(code) for code in _RELEVANT if change(chr(code)) != chr(code)]
    numbers = np.zeros(utf8.CODE_POINTS, I32)
    numbers[list(map(ord, changed))] = np.arange(1, len(changed) + 1)
    chosen = _looked_up(b, codes, numbers)
    if change(_SIGMA) != _SIGMA:
        is_final = b.LOGICAL_AND(
            b.EQUAL(codes, ord(_SIGMA)), _ends_word(b, codes, characters.splits)
        )
        chosen = b.where(is_final, 0, chosen)
        codes = b.where(is_final, ord(_FINAL_SIGMA), codes)
    forms = constant(b, [b"", *(change(character).encode() for character in changed)])
    pieces = selected(b, b.EQUAL(chosen, 0), utf8.encoded(b, codes), picked(b, forms, chosen))
    return joined(b, pieces, characters.splits)


def _looked_up(b: Builder, codes: Value, table: Array) -> Value:
    firsts = np.flatnonzero(np.diff(table, prepend=-1))
    return utf8.class_of(b, codes, firsts, table[firsts])


@functools.cache
def _roles() -> Array:
    """Python does not tell which characters a final sigma looks past, but lowers by that rule."""
    roles = np.full(utf8.CODE_POINTS, _OTHER, I32)
    for code in _RELEVANT:
        if (chr(code) + _SIGMA).lower().endswith(_FINAL_SIGMA):
            roles[code] = _CASED
        elif ("A" + chr(code) + _SIGMA).lower().endswith(_FINAL_SIGMA):
            roles[code] = _IGNORED
    return roles


def _ends_word(b: Builder, codes: Value, splits: Value) -> Value:
    """Whether a letter has one with a case ahead of it, and none after it."""
    roles, rows = _looked_up(b, codes, _roles()), coordinates(b, splits)[0]
    counts = b.NOT_EQUAL(roles, _IGNORED)
    rows_of_cased = b.GATHER(b.where(b.EQUAL(roles, _CASED), rows, -1), true_positions(b, counts))
    neighbours = pad(b, rows_of_cased, [(1, 2)], -1)
    ahead = b.slice(splits_of(b, b.cast(counts, I32)), 0, 0, -1)
    before, after = b.GATHER(neighbours, ahead), b.GATHER(neighbours, b.ADD(ahead, 2))
    return b.LOGICAL_AND(b.EQUAL(before, rows), b.NOT_EQUAL(after, rows))
