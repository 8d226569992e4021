"""Making longer strings of shorter ones."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from converter.compose.layout import flatten
from converter.compose.rows import coordinates, row_sums, splits_of, starts_and_lengths
from converter.compose.text.spans import (
    Text,
    appended,
    bytes_of,
    constant,
    from_lengths,
    on_common_data,
    picked,
    repeated,
    shortened,
)
from converter.ir import Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder


def concatenated(b: Builder, texts: Sequence[Text], separator: bytes = b"") -> Text:
    """Texts of equally many strings, joined element by element."""
    between = [repeated(b, separator, b.dim(texts[0].lengths, 0))] if separator else []
    parts = on_common_data(b, [part for text in texts for part in (*between, text)][len(between) :])
    starts = flatten(b, b.stack([part.starts for part in parts], 1))
    lengths = flatten(b, b.stack([part.lengths for part in parts], 1))
    data = bytes_of(b, Text(parts[0].data, starts, lengths)).data
    return from_lengths(b, data, functools.reduce(b.ADD, (part.lengths for part in parts)))


def joined(b: Builder, text: Text, splits: Value, separator: bytes = b"") -> Text:
    """One string for each row of strings."""
    if separator:
        is_later = b.GREATER(coordinates(b, splits)[1], 0)
        between = repeated(b, separator, b.dim(text.lengths, 0))
        text = concatenated(b, [shortened(between, b.where(is_later, between.lengths, 0)), text])
    return from_lengths(b, bytes_of(b, text).data, row_sums(b, text.lengths, splits))


def ngrams(
    b: Builder,
    words: Text,
    splits: Value,
    widths: Sequence[int],
    *,
    separator: bytes,
    fillers: tuple[bytes, bytes],
    margin: int,
    keeps_short: bool,
) -> tuple[Text, Value]:
    """Each row's runs of words, width by width, and the splits of those.

    A run reaches up to `margin` fillers past each end. With `keeps_short`, a row that is too
    short for any run yields one of all its words.
    """
    starts, lengths = starts_and_lengths(b, splits)
    margins = [min(margin, width - 1) for width in widths]
    has_words = b.cast(b.GREATER(b.dim(words.lengths, 0), 0), I32)
    counts = [
        b.MUL(b.MAXIMUM(b.ADD(lengths, 2 * reach - width + 1), 0), has_words)
        for width, reach in zip(widths, margins, strict=True)
    ]
    sizes = [b.fill_like(lengths, width) for width in widths]
    if keeps_short:
        has_none = b.EQUAL(functools.reduce(b.ADD, counts, b.fill_like(lengths, 0)), 0)
        counts.append(b.cast(b.LOGICAL_AND(has_none, b.GREATER(lengths, 0)), I32))
        sizes.append(b.ADD(lengths, 2 * margin))
        margins.append(margin)
    # A series is the runs of one width in one row.
    series, numbers = coordinates(b, splits_of(b, flatten(b, b.stack(counts, 1))))
    firsts = b.SUB(numbers, b.GATHER(np.array(margins, I32), b.FLOOR_MOD(series, len(counts))))
    run_splits = splits_of(b, b.GATHER(flatten(b, b.stack(sizes, 1)), series))
    runs, offsets = coordinates(b, run_splits)
    rows = b.GATHER(b.FLOOR_DIV(series, len(counts)), runs)
    places = b.ADD(b.GATHER(firsts, runs), offsets)
    inside = b.ADD(b.GATHER(b.ADD(starts, len(fillers)), rows), places)
    chosen = b.where(
        b.LESS(places, 0), 0, b.where(b.LESS(places, b.GATHER(lengths, rows)), inside, 1)
    )
    pieces = picked(b, appended(b, [constant(b, fillers), words]), chosen)
    return joined(b, pieces, run_splits, separator), splits_of(b, functools.reduce(b.ADD, counts))
