"""Fuzz the parser of regular expressions, and building their automata. An input is a pattern."""

import contextlib

from converter.compose.text.regex.automata import automata_of
from converter.compose.text.regex.syntax import Unsupported, parse
from converter.errors import ConverterError
from fuzz import harness


def seeds():
    patterns = [
        r"^(a|bc)+?d{2,3}$",
        r"(?i)k(?-i:x)(?P<n>y*)\b",
        r"(?mU)\Aa{2,}|\Q.*\E\z",
        r"[^]a-c[:digit:]]\x41\101\x{e9}",
        r"(?s:.)\p{Greek}\pZ\d é?",
    ]
    return [pattern.encode() for pattern in patterns]


def check(data):
    with contextlib.suppress(ConverterError, Unsupported):
        if harness.is_new(pattern := parse(data)):
            automata_of(pattern)


if __name__ == "__main__":
    harness.run(check, seeds(), "compose.text.regex.syntax")
