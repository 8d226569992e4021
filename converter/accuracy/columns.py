"""The error of an output's small columns, such as scores beside coordinates in pixels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from converter.accuracy.noise import EXACT_DB, decibels
from converter.ir import Array

# Small columns are this many times smaller than all others, and this share of the columns.
_GAP = 10
_LEAST_SHARE = 1 / 20
# Chance makes k values g times smaller once in g**k tries. Beyond this power of ten, it did not.
_BEYOND_CHANCE = 8
# Float's own rounding may be all that is in a column below this part of the others, or this size.
_ROUNDING_PART, _ROUNDING_SIZE = 1e-5, 1e-2


class Columns:
    """Adds up errors for each index of the last axis, and of the one before if that is shorter."""

    def __init__(self) -> None:
        # By the axis and its size: each column's signal, noise and count of values other than 0.
        self._sums: dict[tuple[int, int], Array] = defaultdict(lambda: np.zeros(()))

    def add(self, expected: Array, actual: Array) -> None:
        shape = expected.shape
        is_first_smaller = len(shape) > 2 and shape[-2] < shape[-1]
        errors = np.nan_to_num(actual - expected, nan=1e30).clip(-1e30, 1e30)
        terms = (np.square(expected), np.square(errors), expected != 0)
        for axis in range(len(shape))[-1 - is_first_smaller :]:
            others = tuple(each for each in range(len(shape)) if each != axis)
            sums = np.array([each.sum(axis=others) for each in terms])
            self._sums[axis, shape[axis]] = self._sums[axis, shape[axis]] + sums

    @property
    def sqnr_db(self) -> float:
        """Of the worst group of small columns, if there is any."""
        return min((x for sums in self._sums.values() for x in _below_gaps(sums)), default=EXACT_DB)


def _below_gaps(sums: Array) -> Iterator[float]:
    sizes = np.sqrt(sums[0] / np.maximum(sums[2], 1))
    order = np.argsort(sizes)
    order = order[sizes[order] > min(sizes.max(initial=0) * _ROUNDING_PART, _ROUNDING_SIZE)]
    ratios = sizes[order[1:]] / sizes[order[:-1]]
    for gap in np.flatnonzero(ratios >= _GAP):
        signal, noise, count = sums[:, order[: gap + 1]].sum(axis=1)
        if count * np.log10(ratios[gap]) >= _BEYOND_CHANCE and gap + 1 >= _LEAST_SHARE * len(order):
            yield decibels(signal, noise)
