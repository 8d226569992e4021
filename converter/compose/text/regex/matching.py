"""Finding and replacing a pattern's matches in all strings at once."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterator

import numpy as np

from converter.compose.indexing import overwrite_rows
from converter.compose.layout import flatten, pad, split
from converter.compose.loops import scan
from converter.compose.rows import coordinates, splits_of, starts_and_lengths
from converter.compose.text import utf8
from converter.compose.text.joining import concatenated, joined
from converter.compose.text.regex.automata import EDGE, Automata, automata_of
from converter.compose.text.regex.syntax import (
    Anchor,
    Group,
    OneOf,
    Pattern,
    Series,
    Unsupported,
    can_be_empty,
    literal,
    parse,
)
from converter.compose.text.spans import Bytes, Text, bytes_of, repeated
from converter.compose.text.splitting import Parts, between, gaps, kept, single_bytes
from converter.errors import ConverterError
from converter.ir import Array, Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder

# An automaton walks this many symbols one by one, in all chunks of the text at once.
_CHUNK = 16
_REWRITE_PIECE = re.compile(rb"\\([0-9])|\\(\\)|([^\\]+)")


@contextlib.contextmanager
def _naming(source: bytes) -> Iterator[None]:
    try:
        yield
    except Unsupported as reason:
        raise ConverterError(
            f"the regular expression '{source.decode()}' does not convert, because {reason}",
            "Write it another way, or as several shorter ones.",
        ) from reason


def matches_fully(b: Builder, text: Text, source: bytes) -> Value:
    with _naming(source):
        automata = automata_of(Series((Anchor("A"), parse(source), Anchor("z"))))
    matches = _search(b, bytes_of(b, text), automata, [0], by_byte=_is_ascii(automata))[0]
    return b.GREATER(starts_and_lengths(b, matches.splits)[1], 0)


def occurrences(b: Builder, whole: Bytes, string: bytes) -> Parts:
    """From the left, and without overlap."""
    if len(string) == 1:
        return single_bytes(b, whole, string)
    with _naming(string):
        return _search(b, whole, automata_of(literal(string)), [0], by_byte=True)[0]


def replaced(b: Builder, text: Text, source: bytes, rewrite: bytes, *, only_first: bool) -> Text:
    r"""`rewrite` names the match as \0, and its groups as \1 to \9."""
    pieces = _REWRITE_PIECE.findall(rewrite)
    whole, wanted = bytes_of(b, text), {0, *(int(number) for number, *_ in pieces if number)}
    with _naming(source):
        groups = _groups(b, whole, parse(source), wanted)
    if only_first:
        groups = {number: _first_of_each_row(b, parts) for number, parts in groups.items()}
    rest = gaps(b, whole, groups[0])
    # Each gap but a string's last is followed by a match.
    rows = coordinates(b, groups[0].splits)[0]
    followed, nothing = b.ADD(b.iota(b.dim(rows, 0)), rows), b.fill_like(rest.text.lengths, 0)
    columns = [rest.text]
    for number, *literals in pieces:
        piece = (
            groups[int(number)].text if number else repeated(b, b"".join(literals), b.dim(rows, 0))
        )
        spans = (overwrite_rows(b, nothing, followed, x) for x in (piece.starts, piece.lengths))
        columns.append(Text(piece.data, next(spans), next(spans)))
    return joined(b, concatenated(b, columns) if pieces else rest.text, rest.splits)


def _first_of_each_row(b: Builder, parts: Parts) -> Parts:
    return kept(b, parts, b.EQUAL(coordinates(b, parts.splits)[1], 0))


def _groups(b: Builder, whole: Bytes, pattern: Pattern, wanted: set[int]) -> dict[int, Parts]:
    """One class of ASCII characters, as Keras's punctuation is, needs no automaton."""
    inner = pattern.item if isinstance(pattern, Group) else pattern
    if isinstance(inner, OneOf) and all(part.stop <= 0x80 for part in inner.ranges):
        members = {code for part in inner.ranges for code in part}
        return dict.fromkeys(wanted, single_bytes(b, whole, members))
    automata = automata_of(pattern)
    return _search(
        b, whole, automata, wanted, by_byte=_is_ascii(automata) and not can_be_empty(pattern)
    )


def _is_ascii(automata: Automata) -> bool:
    return max(automata.classes) <= 0x80


def _search(
    b: Builder, whole: Bytes, automata: Automata, wanted: Collection[int], *, by_byte: bool
) -> dict[int, Parts]:
    """The wanted groups of each match. A group that took no part in it is empty."""
    if by_byte:
        characters = utf8.Characters(whole.codes, b.iota(b.dim(whole.codes, 0)), whole.splits)
    else:
        characters = utf8.decoded(b, whole, is_lenient=True, has_irregular=automata.reads_irregular)
    # The automata read all strings as one, with an edge after each.
    splits = b.ADD(characters.splits, b.iota(b.dim(characters.splits, 0)))
    rows = coordinates(b, splits)[0]
    numbers = b.SUB(b.iota(b.dim(rows, 0)), rows)
    is_edge = b.EQUAL(numbers, b.GATHER(characters.splits, b.ADD(rows, 1)))
    classes = utf8.class_of(b, characters.codes, automata.classes)
    actions = _actions(
        b, automata, b.where(is_edge, EDGE, b.GATHER(pad(b, classes, [(0, 1)]), numbers))
    )
    positions = b.GATHER(
        b.concat([characters.positions, b.slice(whole.splits, 0, -1, None)], 0), numbers
    )

    def sets(mark: int, side: int) -> Value:
        return b.GATHER(np.array([mark in action[side] for action in automata.actions]), actions)

    begins = sets(0, 1)
    begun = splits_of(b, b.cast(begins, I32))
    old, new = b.SUB(b.slice(begun, 0, 0, -1), 1), b.SUB(b.slice(begun, 0, 1, None), 1)
    owners = [old, new]

    def last(mark: int) -> Value:
        ids = b.concat([b.where(sets(mark, side), owners[side], -1) for side in (0, 1)], 0)
        latest = b.UNSORTED_SEGMENT_MAX(b.concat([positions] * 2, 0), ids, b.index(begun, 0, -1))
        return b.MAXIMUM(latest, 0)

    found = b.GATHER(begun, splits)
    return {n: Parts(between(b, whole.data, last(2 * n), last(2 * n + 1)), found) for n in wanted}


def _actions(b: Builder, automata: Automata, classes: Value) -> Value:
    count = b.dim(classes, 0)
    mirror = b.SUB(b.SUB(count, 1), b.iota(count))
    outlooks = b.GATHER(_states(b, automata.backward, b.GATHER(classes, mirror)), mirror)
    before = b.GATHER(automata.kinds, _delayed(b, classes))
    symbols = b.ADD(b.MUL(outlooks, int(automata.kinds.max()) + 1), before)
    states = _delayed(b, _states(b, automata.forward, symbols))
    return b.GATHER(
        automata.action_numbers.ravel(), b.ADD(b.MUL(symbols, automata.forward.shape[1]), states)
    )


def _delayed(b: Builder, x: Value) -> Value:
    return b.slice(pad(b, x, [(1, 0)]), 0, 0, -1)


def _states(b: Builder, table: Array, symbols: Value) -> Value:
    """The state after each symbol, without a step of the runtime for each.

    Each chunk is walked from every state. Chaining the results tells in which one it starts.
    """
    count, every = b.dim(symbols, 0), np.arange(table.shape[1], dtype=I32)
    padded = pad(b, b.MUL(symbols, len(every)), [(0, b.SUB(_CHUNK, b.FLOOR_MOD(count, _CHUNK)))])
    columns = split(b, b.reshape(padded, [-1, _CHUNK]), 1, _CHUNK)

    def walk(states: Value) -> list[Value]:
        return [states := b.GATHER(table.ravel(), b.ADD(column, states)) for column in columns]

    def chain(b: Builder, later: Value, earlier: Value) -> Value:
        return b.ADD(b.GATHER(later, b.ADD(earlier, every), axis=1, batch_dims=1), earlier)

    changes = scan(b, b.SUB(walk(b.const(every))[-1], every), 0, chain, 0, exclusive=True)
    return b.slice(flatten(b, b.concat(walk(b.slice(changes, 1, 0, 1)), 1)), 0, 0, count)
