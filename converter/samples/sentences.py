"""Making up strings that a model has a use for."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from converter.ir import Array, Program
from converter.ir.types import I32, STRING, U8

_WORDS = (b"", b"a", b"the", b"hello world", b"42")
_SEPARATORS = (b" ", b" ", b" ", b", ", b"! ", b"\n", " É ".encode())
_MOST_OF_A_VOCABULARY = 16
_MOST_WORDS = 12


def words(program: Program) -> Array:
    """Some that the model's tables hold, and some that they may not."""
    return np.array([*_WORDS, *itertools.chain.from_iterable(_vocabularies(program))], STRING)


def _vocabularies(program: Program) -> Iterator[list[bytes]]:
    """As bytes, a vocabulary is a vector of them, and one of lengths that add up to its size."""
    constants = dict.fromkeys(x for node in program.nodes for x in node.operands if x.constant)
    for x in constants:
        if x.dtype == STRING:
            yield x.array().ravel()[:_MOST_OF_A_VOCABULARY].tolist()
    vectors = [x for x in constants if x.rank == 1 and not x.type.quantization]
    by_size = {x.type.size: x for x in vectors if x.dtype == U8}
    for lengths in (x.array() for x in vectors if x.dtype == I32 and by_size):
        if (data := by_size.get(int(lengths.sum()))) and lengths.min(initial=0) == 0:
            parts = np.split(data.array(), np.cumsum(lengths[:-1]))
            yield [part.tobytes() for part in parts[:: len(parts) // _MOST_OF_A_VOCABULARY + 1]]


def texts(
    random: np.random.Generator, known: Array, shape: tuple[int, ...], *, only_digits: bool
) -> Array:
    """Words and sentences, or numbers for a model that parses its text."""

    def text() -> bytes:
        if only_digits:
            return b"%d" % random.integers(1, 100)
        count = int(random.integers(1, _MOST_WORDS)) if random.random() < 0.5 else 1
        first, *others = random.choice(known, count)
        separators = random.choice(np.array(_SEPARATORS, STRING), len(others))
        return b"".join([first, *itertools.chain(*zip(separators, others, strict=True))])

    return np.array([text() for _ in np.ndindex(shape)], STRING).reshape(shape)
