"""A summary of the values that a tensor took, in constant memory."""

from __future__ import annotations

import math

import numpy as np

from converter.ir import Array
from converter.ir.types import F32

# A bin is a float's sign, exponent and first four mantissa bits. Bins therefore never need to be
# moved, and are as fine around 0.001 as around 1e9.
_SHIFT = 19
_BINS = 2 ** (32 - _SHIFT)
_CENTERS = (np.arange(_BINS, dtype=np.uint32) << _SHIFT | 1 << _SHIFT - 1).view(F32)
_CENTERS[[0, _BINS // 2]] = 0
_CENTERS[np.isnan(_CENTERS)] = np.repeat([np.inf, -np.inf], 16)
# Of a larger tensor, about this many evenly spaced elements are counted.
_MOST_COUNTED = 2**15
# Masks are at least this large (BERT's is -10000), and this many times larger than the data.
LEAST_MASK = 9000
_MASK_GAP = 128


def thinned(array: Array, most: int) -> Array:
    """About `most` entries of the first axis, at a step that does not keep to one channel."""
    count = len(array)
    step = max(count // most, 1)
    while math.gcd(step, count) > 1:
        step += 1
    return array[::step]


class Statistics:
    """The exact extremes, and a histogram. NaN is passed over."""

    def __init__(self, array: Array | None = None) -> None:
        self.low, self.high = math.inf, -math.inf
        self._counts = np.zeros(_BINS, F32)
        if array is not None:
            self.add(array)

    def add(self, array: Array) -> None:
        flat = np.asarray(array, F32).reshape(-1)
        if not flat.size:
            return
        low, high = flat.min(), flat.max()
        if math.isnan(low):
            self.add(flat[~np.isnan(flat)])
            return
        self.low, self.high = min(self.low, float(low)), max(self.high, float(high))
        # The extremes always count, so that thinning errs on the side of clipping less.
        counted = np.append(thinned(flat, _MOST_COUNTED), [low, high])
        self._counts += np.bincount(counted.view(np.uint32) >> _SHIFT, minlength=_BINS)

    def histogram(self) -> tuple[Array, Array]:
        """The values that occur, and the share of each."""
        bins = np.flatnonzero(self._counts)
        values = np.clip(_CENTERS[bins].astype(np.float64), self.low, self.high)
        return values, self._counts[bins] / max(self._counts.sum(), 1)

    def split(self) -> tuple[Array, Array]:
        """The ordinary values, and those so far beyond them that they can only be a mask."""
        values, _ = self.histogram()
        sizes = np.unique(np.append(np.abs(values), 0))
        jumps = (sizes[1:] >= LEAST_MASK) & (sizes[1:] > _MASK_GAP * sizes[:-1])
        is_mask = np.abs(values) >= sizes[1:][jumps].min(initial=np.inf)
        return values[~is_mask], values[is_mask]

    @property
    def has_mask(self) -> bool:
        return max(-self.low, self.high) >= LEAST_MASK and self.split()[1].size > 0
