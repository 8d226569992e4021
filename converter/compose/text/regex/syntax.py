"""Parsing a pattern. RE2 checks it, and says which characters each of its classes holds."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import re2

from converter.compose.text.utf8 import CODE_POINTS, IRREGULAR
from converter.errors import ConverterError


class OneOf(NamedTuple):
    """One character, from these ranges of code points."""

    ranges: tuple[range, ...]


class Anchor(NamedTuple):
    # `A` and `z` for the ends of the text, `^` and `$` for those of a line, `b` for a word's.
    kind: str


class Series(NamedTuple):
    items: tuple[Pattern, ...]


class Choice(NamedTuple):
    """The first option that leads to a match."""

    options: tuple[Pattern, ...]


class Repeat(NamedTuple):
    item: Pattern
    least: int
    most: int | None
    is_greedy: bool


class Group(NamedTuple):
    item: Pattern
    number: int


Pattern: TypeAlias = "OneOf | Anchor | Series | Choice | Repeat | Group"

_ESCAPE = r"\\[pPx]\{[^}]*\}|\\[pP].|\\x..|\\[0-7]{1,3}|\\."
_CHARACTER = re.compile(rf"\[\^?\]?(?:\[:\^?[a-z]+:\]|{_ESCAPE}|[^]])*\]|{_ESCAPE}|.", re.DOTALL)
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)
_ANCHOR = re.compile(r"\^|\$|\\[AzbBC]")
_FLAGS = re.compile(r"\(\?([imsU]*)-?([imsU]*)([:)])")
_GROUP = re.compile(r"\((?:\?P?<\w+>)?")
# With more digits, RE2 takes the braces and the number as plain text.
_COUNT = r"0|[1-9][0-9]{0,8}"
_REPEAT = re.compile(rf"(?:([*+?])|\{{({_COUNT})(,({_COUNT})?)?\}})(\?)?")
_BAR, _CLOSE = re.compile(r"\|"), re.compile(r"\)")
_SHORT_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


class Unsupported(Exception):
    """Says what about a pattern does not convert."""


def literal(string: bytes) -> Pattern:
    """A pattern of bytes, rather than of characters."""
    return Series(tuple(OneOf((range(byte, byte + 1),)) for byte in string))


def parse(source: bytes) -> Pattern:
    _compiled(source)
    text = _QUOTED.sub(lambda m: m[0] if m[1] is None else re2.escape(m[1]), source.decode())
    return _Parser(text).choice("")


def can_be_empty(pattern: Pattern) -> bool:
    match pattern:
        case Series(items):
            return all(map(can_be_empty, items))
        case Choice(options):
            return any(map(can_be_empty, options))
        case Repeat(item, least):
            return not least or can_be_empty(item)
        case Group(item):
            return can_be_empty(item)
    return isinstance(pattern, Anchor)


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._position, self._groups = text, 0, 0

    def _take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        if found := token.match(self._text, self._position):
            self._position = found.end()
        return found

    def choice(self, flags: str) -> Pattern:
        """Up to the end of the group."""
        options: list[list[Pattern]] = [[]]
        while self._position < len(self._text) and not self._take(_CLOSE):
            if self._take(_BAR):
                options.append([])
            elif found := self._take(_REPEAT):
                options[-1][-1] = _repeat(options[-1][-1], found, flags)
            elif found := self._take(_FLAGS):
                changed = "".join(sorted({*flags, *found[1]} - {*found[2]}))
                if found[3] == ":":
                    options[-1].append(self.choice(changed))
                else:
                    flags = changed
            else:
                options[-1].append(self._item(flags))
        series = [items[0] if len(items) == 1 else Series(tuple(items)) for items in options]
        return series[0] if len(series) == 1 else Choice(tuple(series))

    def _item(self, flags: str) -> Pattern:
        if self._take(_GROUP):
            self._groups = number = self._groups + 1
            return Group(self.choice(flags), number)
        if found := self._take(_ANCHOR):
            kind = found[0][-1]
            if kind in "BC":
                raise Unsupported(f"\\{kind} matches inside of characters")
            return Anchor(kind if "m" in flags else {"^": "A", "$": "z"}.get(kind, kind))
        found = self._take(_CHARACTER)
        assert found
        return _members(found[0], flags)


def _repeat(item: Pattern, found: re.Match[str], flags: str) -> Pattern:
    sign, first, comma, last, lazy = found.groups()
    if sign:
        least, most = _SHORT_REPEATS[sign]
    else:
        least, most = int(first), int(last) if last else None if comma else int(first)
    if most is None and can_be_empty(item):
        raise Unsupported(f"its {found[0]} repeats what may be empty")
    return Repeat(item, least, most, bool(lazy) == ("U" in flags))


def _compiled(source: bytes) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(source, options)
    except re2.error as error:
        raise ConverterError(f"its regular expression {source!r} is not valid: {error}") from error


@functools.cache
def _every_character() -> tuple[bytes, Any]:
    """In order, and then an irregular sequence. With the position at which each starts."""
    codes = np.arange(CODE_POINTS, dtype="<u4")
    text = codes.tobytes().decode("utf-32-le", "surrogatepass").encode("utf-8", "surrogatepass")
    text += b"\xe0\x80\x80"
    return text, np.flatnonzero(np.frombuffer(text, np.uint8) & 0xC0 != 0x80)


@functools.cache
def _members(token: str, flags: str) -> OneOf:
    if len(token) == 1 and token != "." and "i" not in flags:
        return OneOf((range(ord(token), ord(token) + 1),))
    text, starts = _every_character()
    assert len(starts) == IRREGULAR + 1
    runs = _compiled(f"(?{flags.replace('U', '')}:{token})+".encode()).finditer(text)
    return OneOf(tuple(range(*np.searchsorted(starts, run.span()).tolist()) for run in runs))
