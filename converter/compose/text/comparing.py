"""Comparing strings, and finding them in a vocabulary. A hash only ever proposes a match."""

from __future__ import annotations

import hashlib
import itertools

import numpy as np

from converter.compose.elementwise import clip
from converter.compose.loops import repeat
from converter.compose.rows import longest, row_sums
from converter.compose.sorting import distinct_rows
from converter.compose.text.spans import (
    Text,
    bytes_of,
    constant,
    picked,
    shortened,
    to_padded,
)
from converter.ir import Array, Value
from converter.ir.types import I32, I64, U32
from converter.rewrite.builder import Builder
from converter.rewrite.control import while_loop

_WEIGHTS_TO_GROUP_BY = 64
# As many as fit an int64 together with their count.
_BYTES_IN_A_KEY = 7


def equal(b: Builder, x: Text, y: Text) -> Value:
    is_as_long = b.EQUAL(x.lengths, y.lengths)
    if 0 in (x.limit, y.limit):
        return is_as_long
    lengths = b.where(is_as_long, x.lengths, 0)
    first, second = (bytes_of(b, shortened(text, lengths)) for text in (x, y))
    differences = row_sums(b, b.cast(b.NOT_EQUAL(first.codes, second.codes), I32), first.splits)
    return b.LOGICAL_AND(is_as_long, b.EQUAL(differences, 0))


def _weights(count: int, seed: int) -> Array:
    """The same everywhere, which NumPy's generators do not promise."""
    return np.frombuffer(hashlib.shake_128(bytes([seed])).digest(4 * count), U32).astype(I64)


def _weighted_sum(b: Builder, text: Text, weights: Array) -> Value:
    """A cheap hash of as many bytes as there are weights."""
    head = bytes_of(b, shortened(text, b.MINIMUM(text.lengths, len(weights))))
    terms = b.MUL(b.cast(b.ADD(head.codes, 1), I64), b.GATHER(weights, head.places))
    return row_sums(b, terms, head.splits)


def position_among(b: Builder, keys: Array, queries: Text) -> Value:
    """Where each string is among the distinct keys, or their count where it is not.

    A perfect hash names the one key that a string can be, whatever the number of keys.
    """
    vocabulary = constant(b, keys)
    for seed in itertools.count():
        weights = _weights(vocabulary.limit or 1, seed)
        key_hashes = _hashes_of_constant(vocabulary, weights)
        if len(np.unique(key_hashes)) == len(keys):
            break
    splits, slots = _perfect_table(key_hashes)
    hashes = _weighted_sum(b, queries, weights)
    buckets = b.cast(b.FLOOR_MOD(hashes, len(keys)), I32)
    start = b.GATHER(splits, buckets)
    size = b.SUB(b.GATHER(splits, b.ADD(buckets, 1)), start)
    candidates = b.GATHER(slots, b.ADD(start, b.cast(b.FLOOR_MOD(hashes, b.cast(size, I64)), I32)))
    return b.where(equal(b, queries, picked(b, vocabulary, candidates)), candidates, len(keys))


def _hashes_of_constant(text: Text, weights: Array) -> Array:
    data, starts, lengths = text.data.array(), text.starts.array(), text.lengths.array()
    places = np.arange(len(data)) - np.repeat(starts, lengths)
    totals = np.append(0, np.cumsum((data.astype(I64) + 1) * weights[places]))
    return np.asarray(totals[starts + lengths] - totals[starts])


def _perfect_table(hashes: Array) -> tuple[Array, Array]:
    """The splits of as many buckets as there are hashes, and the hash's position for each slot.

    A bucket has the fewest slots by whose count its hashes leave distinct remainders.
    """
    count = len(hashes)
    buckets, sizes = hashes % count, np.ones(count, I64)
    crowded = np.arange(count)
    while len(crowded):
        homes = buckets[crowded]
        cells, members = np.unique(
            homes + hashes[crowded] % sizes[homes] * count, return_counts=True
        )
        clashing = cells[members > 1] % count
        sizes[clashing] += 1
        crowded = crowded[np.isin(homes, clashing)]
    splits = np.append(0, np.cumsum(sizes)).astype(I32)
    slots = np.zeros(splits[-1], I32)
    slots[splits[buckets] + hashes % sizes[buckets]] = np.arange(count)
    return splits, slots


def distinct(b: Builder, text: Text) -> tuple[Text, Value]:
    """The distinct strings in order of appearance, and each string's place among them.

    Those that differ from the first of their group form a new one, until none does.
    """

    def grouped(b: Builder, keys: Value) -> list[Value]:
        values, groups = b.emit_all("UNIQUE", keys, idx_out_type=I32)
        firsts = b.UNSORTED_SEGMENT_MIN(b.iota(b.dim(groups, 0)), groups, b.dim(values, 0))
        is_stray = b.LOGICAL_NOT(equal(b, text, picked(b, text, b.GATHER(firsts, groups))))
        return [firsts, groups, b.cast(is_stray, I32)]

    firsts, groups, _ = while_loop(
        b,
        lambda b, _firsts, _groups, strays: b.GREATER(b.SUM(strays, [0]), 0),
        lambda b, _firsts, groups, strays: grouped(b, b.ADD(b.MUL(groups, 2), strays)),
        grouped(b, _weighted_sum(b, text, _weights(_WEIGHTS_TO_GROUP_BY, 0))),
    )
    return picked(b, text, firsts), groups


def ranks(b: Builder, text: Text) -> Value:
    """For each string, how many distinct ones come before it in the order of their bytes."""
    worths = 8 * 256 ** np.arange(_BYTES_IN_A_KEY, dtype=I64)[::-1]

    def refined(b: Builder, step: Value, so_far: Value) -> list[Value]:
        offset = b.MUL(step, _BYTES_IN_A_KEY)
        lengths = clip(b, b.SUB(text.lengths, offset), 0, _BYTES_IN_A_KEY)
        part = to_padded(b, Text(text.data, b.ADD(text.starts, offset), lengths), _BYTES_IN_A_KEY)
        keys = b.ADD(b.SUM(b.MUL(b.cast(part, I64), worths), [1]), b.cast(lengths, I64))
        return [distinct_rows(b, b.stack([b.cast(so_far, I64), keys], 1), 2)[1]]

    steps = b.FLOOR_DIV(b.ADD(longest(b, text.lengths), _BYTES_IN_A_KEY - 1), _BYTES_IN_A_KEY)
    return repeat(b, steps, refined, [b.fill_like(text.lengths, 0)])[0]
