"""How far one array may be from another."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from converter.accuracy.masks import ordinary_values
from converter.accuracy.noise import Noise, decibels
from converter.accuracy.outputs import Accuracy, dominant_offset, rms
from converter.ir import Array


class Bound(NamedTuple):
    """Each element is held to a tolerance, or all together to an SQNR and an agreement."""

    tolerance: float | None = None
    min_sqnr_db: float | None = None
    min_agreement: float = 0
    # How much of an offset that all values share counts as their size.
    offset_share: float = 1

    def holds(self, expected: Array, actual: Array) -> bool:
        if self.min_sqnr_db is None:
            return not self.count_wrong(expected, actual)
        accuracy = Accuracy()
        accuracy.add(expected, actual)
        return not self.is_too_noisy(accuracy)

    def is_too_noisy(self, accuracy: Accuracy) -> bool:
        """A tolerance is loose for columns far below the RMS, so they are held to its root."""
        if self.min_sqnr_db is None:
            return accuracy.columns_sqnr_db < decibels(1, self.tolerance or 0)
        return accuracy.sqnr_db < self.min_sqnr_db

    def count_wrong(self, expected: Array, actual: Array) -> int:
        """A float may be off by the tolerance times the sum of its size and the array's RMS."""
        if expected.dtype.kind not in "fc":
            return int(np.count_nonzero(expected != actual))
        expected, actual = _widened(expected), _widened(actual)
        ordinary = expected[ordinary_values(expected)]
        offset = (1 - self.offset_share) * dominant_offset(ordinary)
        size = rms(ordinary - offset)
        if ordinary.size < np.isfinite(expected).sum():
            # What looks like a mask may be a peak, beside which all else is rounding noise.
            size = max(size, 1)
        tolerance = self.tolerance or 0
        is_close = np.isclose(actual - offset, expected - offset, tolerance, tolerance * size, True)
        return int(np.count_nonzero(~is_close))

    def __str__(self) -> str:
        if self.min_sqnr_db is None:
            return f"tolerance {self.tolerance:g}"
        return f"SQNR of at least {self.min_sqnr_db:g} dB"


def largest_error(expected: Array, actual: Array) -> float:
    differs = np.asarray(expected != actual)
    if expected.dtype.kind not in "iufc":
        return float(differs.any())
    differs = differs & ~(np.isnan(expected) & np.isnan(actual))
    gaps = np.abs(_widened(expected[differs]) - _widened(actual[differs]))
    return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))


def error_and_sqnr(expected: Array, actual: Array) -> tuple[float, float]:
    noise = Noise()
    noise.add(expected, actual)
    return largest_error(expected, actual), round(noise.sqnr_db, 2)


def _widened(array: Array) -> Array:
    return np.asarray(array, np.result_type(array, np.float64))
