"""A pattern as two deterministic automata, which together find just the matches that RE2 does.

The first reads a string backward, and learns at each character which of the pattern's steps can
still lead to a match. The second reads that forward, and takes the preferred one of those steps.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from converter.compose.text.regex.syntax import (
    Anchor,
    Choice,
    Group,
    OneOf,
    Pattern,
    Repeat,
    Series,
    Unsupported,
)
from converter.compose.text.utf8 import IRREGULAR
from converter.ir import Array
from converter.ir.types import I32

# The class of what lies beyond either end of a string.
EDGE = 0
# Time grows with the count of states, and the file with its square.
_MOST_STATES = 1000
# What an anchor can tell of a character.
_BEYOND, _NEWLINE, _LETTER, _OTHER = range(4)
_WORD = tuple(range(ord(first), ord(last) + 1) for first, last in ("09", "AZ", "__", "az"))
_MATCHED = 0


class Action(NamedTuple):
    """What happens just ahead of a character. Group n starts at mark 2n, and ends at 2n + 1."""

    # Those of the match that is under way, and those of one that starts here.
    old_marks: frozenset[int] = frozenset()
    new_marks: frozenset[int] = frozenset()


class Automata(NamedTuple):
    """Each starts in state 0, and its table has a row for each symbol."""

    # The first code point of each range that the pattern tells apart, and the range's class.
    classes: dict[int, int]
    backward: Array
    # The forward symbol is `backward state * (kinds.max() + 1) + kinds[the class ahead]`.
    kinds: Array
    forward: Array
    # For each entry of `forward`, a position among the actions.
    action_numbers: Array
    actions: list[Action]
    # Whether a class such as `.` takes a sequence that is too long or too large as a character.
    reads_irregular: bool


class _Step(NamedTuple):
    """Reads a character, tests an anchor, sets a mark, or only offers ways on, the best first."""

    following: list[int]
    test: OneOf | Anchor | None = None
    mark: int | None = None


class _Steps:
    """The pattern as a nondeterministic automaton."""

    def __init__(self, pattern: Pattern) -> None:
        self.steps = [_Step([])]
        self.first = self._build(Group(pattern, 0), _MATCHED)
        self.readers = {at: s.test for at, s in enumerate(self.steps) if isinstance(s.test, OneOf)}
        self.has_anchors = any(isinstance(step.test, Anchor) for step in self.steps)
        self.ways = functools.cache(self._ways)
        self.leading_to = functools.cache(self._leading_to)

    def _add(self, step: _Step) -> int:
        _check_size(len(self.steps) // 3)
        self.steps.append(step)
        return len(self.steps) - 1

    def _build(self, pattern: Pattern, then: int) -> int:
        match pattern:
            case Series(items):
                return functools.reduce(lambda at, item: self._build(item, at), items[::-1], then)
            case Choice(options):
                return self._add(_Step([self._build(option, then) for option in options]))
            case Group(item, number):
                inner = self._build(item, self._add(_Step([then], mark=2 * number + 1)))
                return self._add(_Step([inner], mark=2 * number))
            case Repeat(item, least, most, is_greedy):
                at = then
                for _ in range(1 if most is None else most - least):
                    fork = self._add(_Step([]))
                    ways = [self._build(item, fork if most is None else at), then]
                    self.steps[fork].following.extend(ways if is_greedy else ways[::-1])
                    at = fork
                return self._build(Series((item,) * least), at)
        return self._add(_Step([then], pattern))

    def _ways(self, start: int, before: int, after: int) -> dict[int, frozenset[int]]:
        """The readers or the match that `start` leads to, best first, with the marks passed."""
        found: dict[int, frozenset[int]] = {}
        pending: list[tuple[int, frozenset[int]]] = [(start, frozenset())]
        while pending:
            at, marks = pending.pop()
            following, test, mark = self.steps[at]
            if at in found or (isinstance(test, Anchor) and not _holds(test, before, after)):
                continue
            found[at] = marks
            if at not in self.readers:
                marks |= set() if mark is None else {mark}
                pending += [(each, marks) for each in reversed(following)]
        return {at: marks for at, marks in found.items() if at == _MATCHED or at in self.readers}

    def _leading_to(self, before: int, after: int) -> dict[int, list[int]]:
        """For each reader, and for the match, the readers that have a way to it."""
        found = defaultdict(list)
        for reader in self.readers:
            for end in self.ways(self.after(reader), before, after):
                found[end].append(reader)
        return found

    def best(self, start: int, before: int, ahead: _Outlook) -> tuple[int, frozenset[int]] | None:
        ways = self.ways(start, before, ahead.kind).items()
        return next((way for way in ways if way[0] == _MATCHED or way[0] in ahead.viable), None)

    def after(self, reader: int) -> int:
        return self.steps[reader].following[0]


class _Outlook(NamedTuple):
    """A character's kind, and its readers. As a state, only those that go on to match."""

    kind: int
    viable: frozenset[int]


def _holds(anchor: Anchor, before: int, after: int) -> bool:
    return {
        "A": before == _BEYOND,
        "z": after == _BEYOND,
        "^": before in (_BEYOND, _NEWLINE),
        "$": after in (_BEYOND, _NEWLINE),
        "b": (before == _LETTER) != (after == _LETTER),
    }[anchor.kind]


def _check_size(states: int) -> None:
    if states > _MOST_STATES:
        raise Unsupported(f"it needs more than {_MOST_STATES} states")


def automata_of(pattern: Pattern) -> Automata:
    steps = _Steps(pattern)
    _check_size(len(steps.readers))
    classes, alphabet = _alphabet(steps)
    outlooks, backward = _backward(steps, alphabet)
    kinds = np.array([symbol.kind for symbol in alphabet], I32)
    states = {reader: state for state, reader in enumerate([_MATCHED, *steps.readers])}
    actions: dict[Action, int] = {}
    symbols = list(itertools.product(outlooks, range(kinds.max() + 1)))
    forward, numbers = np.zeros((2, len(symbols), len(states)), I32)
    for row, (outlook, before) in enumerate(symbols):
        for last, reader, action in _moves(steps, before, outlook):
            at = row, slice(None) if last == _MATCHED else states[last]
            forward[at], numbers[at] = states[reader], actions.setdefault(action, len(actions))
    irregular = any(IRREGULAR in part for test in steps.readers.values() for part in test.ranges)
    return Automata(classes, backward, kinds, forward, numbers, list(actions), irregular)


def _alphabet(steps: _Steps) -> tuple[dict[int, int], list[_Outlook]]:
    """The ranges of characters that the pattern tells apart, and their classes."""
    special = {_NEWLINE: (range(10, 11),), _LETTER: _WORD} if steps.has_anchors else {}
    sets = {*(test.ranges for test in steps.readers.values()), *special.values()}
    firsts = np.unique(
        [0, *(end for each in sets for part in each for end in (part.start, part.stop))]
    )
    holds = {
        each: np.searchsorted(
            [end for part in each for end in (part.start, part.stop)], firsts, "right"
        )
        % 2
        for each in sets
    }
    alphabet, classes = {_Outlook(_BEYOND, frozenset()): EDGE}, {}
    for at, first in enumerate(firsts.tolist()):
        kinds = [kind for kind, each in special.items() if holds[each][at]]
        kind = (*kinds, _OTHER)[0] if special else _BEYOND
        takers = frozenset(r for r, test in steps.readers.items() if holds[test.ranges][at])
        classes[first] = alphabet.setdefault(_Outlook(kind, takers), len(alphabet))
    return classes, list(alphabet)


def _backward(steps: _Steps, alphabet: list[_Outlook]) -> tuple[list[_Outlook], Array]:
    outlooks, numbers, table = [alphabet[EDGE]], {alphabet[EDGE]: 0}, []
    for ahead in outlooks:
        _check_size(len(outlooks))
        for kind, takers in alphabet:
            viable = frozenset(r for r in takers if steps.best(steps.after(r), kind, ahead))
            if (outlook := _Outlook(kind, viable)) not in numbers:
                numbers[outlook] = len(outlooks)
                outlooks.append(outlook)
            table.append(numbers[outlook])
    return outlooks, np.array(table, I32).reshape(len(outlooks), -1).T


def _moves(steps: _Steps, before: int, ahead: _Outlook) -> Iterator[tuple[int, int, Action]]:
    """The reader of the last character, the next reader, and the action.

    The first move is that between matches. It also holds for each reader that has no way on.
    """
    first, new_marks = steps.best(steps.first, before, ahead) or (_MATCHED, frozenset())
    yield _MATCHED, first, Action(new_marks=new_marks)
    leading = steps.leading_to(before, ahead.kind)
    for last in sorted({x for end in (_MATCHED, *ahead.viable) for x in leading.get(end, ())}):
        way = steps.best(steps.after(last), before, ahead)
        assert way
        if way[0] != _MATCHED or first == _MATCHED:
            # An empty match does not count where another has just ended.
            yield last, way[0], Action(way[1])
        else:
            yield last, first, Action(way[1], new_marks)
