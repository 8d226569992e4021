"""Upper and lower case."""

from __future__ import annotations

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
from converter.ir import Value
from converter.ir.types import I32, U8
from converter.rewrite.builder import Builder

_SIGMA, _FINAL_SIGMA = "\N{GREEK CAPITAL LETTER SIGMA}", "\N{GREEK SMALL LETTER FINAL SIGMA}"
# What `CASE_ROLES` holds.
_CASED, _IGNORED = 1, 2


def ascii_case(b: Builder, text: Text, change: Callable[[bytes], bytes]) -> Text:
    table = np.frombuffer(change(bytes(range(256))), U8)
    return from_lengths(b, b.GATHER(table, bytes_of(b, text).codes), text.lengths, text.limit)


def unicode_case(b: Builder, text: Text, *, is_lower: bool) -> Text:
    """A character may become several, and bytes that form none become U+FFFD.

    As for ICU, a string ends at its first zero.
    """
    from converter._schema.tensorflow_unicode import CASE_ROLES, LOWER, UPPER

    whole, changes = bytes_of(b, text), LOWER if is_lower else UPPER
    zeros = b.where(b.EQUAL(whole.codes, 0), whole.rows, -1)
    ends = b.UNSORTED_SEGMENT_MIN(whole.places, zeros, b.dim(text.lengths, 0))
    characters = utf8.decoded(b, bytes_of(b, shortened(text, b.MINIMUM(text.lengths, ends))))
    codes = b.where(b.EQUAL(characters.codes, utf8.MALFORMED), utf8.REPLACEMENT, characters.codes)
    numbers = {0: 0}
    for number, code in enumerate(changes, 1):
        numbers |= {code: number, code + 1: 0}
    chosen = utf8.class_of(b, codes, numbers)
    if is_lower:
        ends_word = _ends_word(b, utf8.class_of(b, codes, CASE_ROLES), characters.splits)
        is_final = b.LOGICAL_AND(b.EQUAL(codes, ord(_SIGMA)), ends_word)
        chosen = b.where(is_final, 0, chosen)
        codes = b.where(is_final, ord(_FINAL_SIGMA), codes)
    forms = constant(b, [b"", *changes.values()])
    pieces = selected(b, b.EQUAL(chosen, 0), utf8.encoded(b, codes), picked(b, forms, chosen))
    return joined(b, pieces, characters.splits)


def _ends_word(b: Builder, roles: Value, splits: Value) -> Value:
    """Whether a letter has one with a case ahead of it, and none after it."""
    rows = coordinates(b, splits)[0]
    counts = b.NOT_EQUAL(roles, _IGNORED)
    rows_of_cased = b.GATHER(b.where(b.EQUAL(roles, _CASED), rows, -1), true_positions(b, counts))
    neighbours = pad(b, rows_of_cased, [(1, 2)], -1)
    ahead = b.slice(splits_of(b, b.cast(counts, I32)), 0, 0, -1)
    before, after = b.GATHER(neighbours, ahead), b.GATHER(neighbours, b.ADD(ahead, 2))
    return b.LOGICAL_AND(b.EQUAL(before, rows), b.NOT_EQUAL(after, rows))
