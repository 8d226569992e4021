"""Taking several short rows as one run, since NumPy pays for each row that it starts."""

from __future__ import annotations

import functools

import numpy as np

from converter.ir import Array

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


def by_channel(combine: np.ufunc, x: Array, y: Array, *, in_place: bool = False) -> Array:
    """`combine(x, y)`, but faster where `y` has one element for each of a few channels."""
    is_vector = x.size >= _FEWEST and y.ndim <= x.ndim and 1 < y.size == y.shape[-1] == x.shape[-1]
    if not (is_vector and y.size < RUN and x.flags.c_contiguous):
        return np.asarray(combine(x, y, x if in_place else None))
    run = y.reshape(1, -1).repeat(rows_per_run(x.size // y.size, y.size, 4 * RUN), 0).ravel()
    rows = x.reshape(-1, run.size)
    return np.asarray(combine(rows, run, rows if in_place else None)).reshape(x.shape)
