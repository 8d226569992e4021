"""Telling an output's ordinary values from a mask, which says nothing about the model."""

from __future__ import annotations

import numpy as np

from converter.ir import Array

# A mask is at least this large, and this many times larger than any value that is not one.
LEAST_MASK = 1000
_LEAST_NEGATIVE_MASK = 100
_GAP = 30
# A mask that fades leaves this share of the values at no more than this part of its depth.
_UNMASKED_SHARE, _UNMASKED_PART = 1 / 8, 1e-3


def ordinary_values(array: Array) -> Array:
    """Which values are finite, and no mask."""
    sizes = np.abs(array)
    is_finite = np.asarray(np.isfinite(sizes))
    finite = array[is_finite]
    limit = min(_limit_below_gap(finite), _limit_below_fading(finite))
    return np.asarray(is_finite & (sizes <= limit))


def _limit_below_gap(values: Array) -> float:
    """The largest ordinary size, where huge values lie far from all the others."""
    sizes = np.abs(values)
    is_huge = (sizes >= LEAST_MASK) | (values.real <= -_LEAST_NEGATIVE_MASK)
    if not is_huge.any():
        return np.inf
    largest = sizes.max(initial=0, where=~is_huge)
    ladder = np.append(largest, np.unique(sizes[sizes > largest]))
    (gaps,) = np.nonzero((ladder[:-1] > 0) & (ladder[1:] / _GAP > ladder[:-1]))
    if not len(gaps):
        return np.inf
    limit = float(ladder[gaps[0]])
    # Masks may add up, or be of several orders of size. Data that is merely large is spread out.
    multiples = ladder[gaps[0] + 1 :] / ladder[gaps[0] + 1]
    are_levels = (np.abs(multiples - multiples.round()) < 1 / _GAP) | (multiples > _GAP)
    return limit if are_levels.all() or values.real.max() <= limit else np.inf


def _limit_below_fading(values: Array) -> float:
    """The largest ordinary size, where weights between 0 and 1 scale a negative mask."""
    depth, peak = -float(values.real.min(initial=0)), float(values.real.max(initial=0))
    if depth < LEAST_MASK or depth < _GAP * peak:
        return np.inf
    is_unmasked = (values != 0) & (np.abs(values) <= depth * _UNMASKED_PART)
    return max(peak, depth * _UNMASKED_PART) if is_unmasked.mean() >= _UNMASKED_SHARE else np.inf
