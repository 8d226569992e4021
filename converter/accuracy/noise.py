"""The ratio of signal to noise."""

from __future__ import annotations

import math

import numpy as np

from converter.ir import Array

# Stands for an exact result, since JSON has no infinity.
EXACT_DB = 200.0


class Noise:
    """Adds up the error of one tensor over many calls."""

    def __init__(self) -> None:
        self._signal = self._noise = 0.0
        # Over the calls: the sums of the products of their signal and noise.
        self._moments = np.zeros((2, 2))

    def add(self, expected: Array, actual: Array) -> None:
        """Of labels, indices and the like, the share that differs counts as noise."""
        expected, actual = np.asarray(expected), np.asarray(actual)
        if expected.shape != actual.shape:
            self.add(expected, np.zeros_like(expected))
        elif expected.dtype.kind in "fc":
            finite = np.isfinite(expected)
            wanted = expected[finite].astype(np.result_type(expected, np.float64))
            errors = np.nan_to_num(np.abs(wanted - actual[finite]), nan=1e30, posinf=1e30)
            self._count(float(np.square(np.abs(wanted)).sum()), float(np.square(errors).sum()))
        else:
            self._count(expected.size, int(np.count_nonzero(expected != actual)))

    def _count(self, signal: float, noise: float) -> None:
        self._signal += signal
        self._noise += noise
        self._moments += np.outer((signal, noise), (signal, noise))

    @property
    def doubt_db(self) -> float:
        """The standard error of the SQNR, from how much the calls differ."""
        if not (self._noise and self._signal):
            return 0
        shares = np.array([-1 / self._signal, 1 / self._noise])
        return 10 * math.log10(1 + math.sqrt(max(shares @ self._moments @ shares, 0)))

    @property
    def sqnr_db(self) -> float:
        return decibels(self._signal, self._noise)


def decibels(signal: float, noise: float) -> float:
    if not (noise and signal):
        return -EXACT_DB if noise else EXACT_DB
    return min(max(10 * math.log10(signal / noise), -EXACT_DB), EXACT_DB)
