"""Taking several short rows as one run, since NumPy pays for each row that it starts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from converter.ir import Array

Apply: TypeAlias = Callable[[Array], Array]

# NumPy is efficient on runs of this many elements. It copies shorter ones into a buffer of
# `BUFFER` elements first, which by default is eight times as long.
RUN = 640
BUFFER = 1024
# For fewer elements, repeating the vector takes longer than it saves.
_FEWEST = 2**15


@functools.lru_cache(1024)
def rows_per_run(rows: int, length: int, run: int = RUN) -> int:
    """The fewest rows that make a run and divide `rows`, or 1 where no few do."""
    least = -(-run // length)
    return next((n for n in range(least, min(rows, 8 * least) + 1) if not rows % n), 1)


def _repeated(vector: Array, size: int) -> Array:
    """As a run that divides so many elements."""
    count = rows_per_run(size // vector.size, vector.size, 4 * RUN)
    return vector.reshape(1, -1).repeat(count, 0).ravel()


def _in_runs(combine: np.ufunc, x: Array, run: Array, in_place: bool) -> Array:
    rows = x.reshape(-1, run.size)
    result: Array = combine(rows, run, rows if in_place else None)
    return result.reshape(x.shape)


def for_channels(combine: np.ufunc, vector: Array, *, in_place: bool = False) -> Apply:
    """`combine(x, vector)` for any x with as many channels. It keeps the repeated vector."""
    run_for = functools.lru_cache(2)(functools.partial(_repeated, vector))

    def apply(x: Array) -> Array:
        if not x.size or x.shape[-1] != vector.size:
            return np.asarray(combine(x, vector.ravel()))
        return _in_runs(combine, x, run_for(x.size), in_place)

    return apply


def arithmetic(combine: np.ufunc, x: Array, y: Array, *, spare: int | None = None) -> Array:
    """`combine(x, y)`, but faster in place, or where `y` is a vector of a few channels."""
    if max(x.size, y.size) < _FEWEST:
        return np.asarray(combine(x, y))
    is_vector = y.ndim <= x.ndim and 1 < y.size == y.shape[-1] == x.shape[-1]
    if is_vector and y.size < RUN and x.flags.c_contiguous:
        return _in_runs(combine, x, _repeated(y, x.size), spare == 0)
    out = None if spare is None else (x, y)[spare]
    fits = out is not None and out.shape == np.broadcast(x, y).shape
    return np.asarray(combine(x, y, out if fits else None))
