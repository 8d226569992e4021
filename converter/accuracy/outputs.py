"""How near one output is to its reference, by the measures that matter to an app."""

from __future__ import annotations

import numpy as np

from converter.accuracy.columns import Columns
from converter.accuracy.masks import LEAST_MASK, ordinary_values
from converter.accuracy.noise import EXACT_DB, Noise
from converter.ir import Array

# An offset dominates if it is this many standard deviations.
_OFFSET_DEVIATIONS = 3
# Fewer values or rows than this may lie close together, or disagree, by chance.
_ENOUGH = 8
# In standard deviations of a row.
_NEAR_TIE = 0.1


class Accuracy:
    """Adds up one output's errors over many calls. A row is a vector along the last axis."""

    def __init__(self, *, has_classes: bool = False, step: float = 0) -> None:
        """`step` is that of an output that is rounded to integers."""
        self._has_classes, self._step = has_classes, step
        self._plain, self._centred, self._columns = Noise(), Noise(), Columns()
        self._has_shares = True
        self._centred_count = self._agreeing = self._rows = 0
        self._cosines = self._regret = 0.0
        # How many values were compared.
        self.count = 0
        # Whether all were probabilities within a step of even odds, where any file is right.
        self.is_even = step > 0

    def add(self, expected: Array, actual: Array) -> None:
        expected, actual = np.asarray(expected), np.asarray(actual)
        if expected.shape != actual.shape:
            self.count += 1
            self._plain.add(np.ones(max(expected.size, 1)), np.zeros(max(expected.size, 1)))
        elif expected.dtype.kind != "f":
            self.count += expected.size
            self._plain.add(expected, actual)
        else:
            with np.errstate(all="ignore"):
                self._add_floats(expected.astype(np.float64), actual.astype(np.float64))

    def _add_floats(self, expected: Array, actual: Array) -> None:
        ordinary = ordinary_values(expected)
        self.count += int(np.isfinite(expected).sum())
        kept = expected[ordinary]
        self._plain.add(kept, actual[ordinary])
        if not ordinary.all():
            self._add_masks(expected[~ordinary], actual[~ordinary], rms(kept) or 1)
        if not kept.size:
            return
        has_rows = expected.ndim > 0 and expected.shape[-1] > 1
        by_row = has_rows and self._has_classes
        is_probability = kept.min() >= 0 and kept.max() <= 1
        self._has_shares &= bool(is_probability or kept.max() <= 0)
        self._columns.add(*(np.where(ordinary, x, 0) for x in (expected, actual)))
        odds = _even_odds(expected) if is_probability else 0
        self.is_even &= bool(odds and np.abs(kept - odds).max() < self._step)
        if odds:
            # No file can do better than the steps of its output.
            errors = actual[ordinary] - kept
            errors -= errors.clip(-self._step, self._step)
            self._centred.add(kept - odds, kept - odds + errors)
            self._centred_count += _ENOUGH
        elif not is_probability and (by_row or dominant_offset(kept)):
            self._centred.add(*(_centred(x, ordinary, by_row) for x in (expected, actual)))
            self._centred_count += kept.size - (kept.size // expected.shape[-1] if by_row else 1)
        else:
            self._centred.add(kept, actual[ordinary])
        if has_rows:
            self._add_rows(expected, actual, ordinary)

    def _add_masks(self, masks: Array, actual: Array, ordinary_size: float) -> None:
        """A mask is no signal, and its error counts as that share of an ordinary value."""
        is_as_large = np.sign(masks) * actual >= LEAST_MASK
        shares = np.where(np.isinf(masks), ~is_as_large, np.abs(actual / masks - 1))
        shares = np.minimum(np.nan_to_num(shares, nan=1), 1)[~np.isnan(masks)]
        self._plain.add(np.zeros(len(shares)), shares * ordinary_size)

    def _add_rows(self, expected: Array, actual: Array, ordinary: Array) -> None:
        width = expected.shape[-1]
        expected, actual, ordinary = (x.reshape(-1, width) for x in (expected, actual, ordinary))
        wanted, given = (np.where(ordinary, x, 0) for x in (expected, actual))
        is_used = wanted.any(axis=1)
        self._rows += int(is_used.sum())
        if self._has_classes:
            picked = np.take_along_axis(expected, actual.argmax(axis=1, keepdims=True), axis=1)
            regrets = (expected.max(axis=1) - picked[:, 0])[is_used]
            self._agreeing += int((regrets == 0).sum())
            self._regret += float(np.nansum(regrets / wanted[is_used].std(axis=1)))
        else:
            lengths = np.linalg.norm(wanted, axis=1) * np.linalg.norm(given, axis=1)
            cosines = (wanted * given).sum(axis=1) / lengths
            self._cosines += float(np.nan_to_num(cosines[is_used], posinf=0, neginf=0).sum())

    @property
    def sqnr_db(self) -> float:
        """The lowest of the figures with and without a shared offset, and of the small columns."""
        return min(self._weaker.sqnr_db, self.columns_sqnr_db)

    @property
    def columns_sqnr_db(self) -> float:
        """Probabilities are exempt, and so are their logarithms: what is near 0 counts little."""
        return EXACT_DB if self._has_shares else self._columns.sqnr_db

    @property
    def _weaker(self) -> Noise:
        has_offset = self._centred_count >= _ENOUGH
        return min(
            self._plain, self._centred if has_offset else self._plain, key=lambda x: x.sqnr_db
        )

    @property
    def doubt_db(self) -> float:
        """The standard error of that figure."""
        return self._weaker.doubt_db

    @property
    def agreement(self) -> float | None:
        """Of an output with classes, the share of rows whose top class is the reference's."""
        return round(self._agreeing / self._rows, 4) if self._rows and self._has_classes else None

    @property
    def cosine(self) -> float | None:
        """Of any other output with rows, their mean cosine similarity."""
        is_known = self._rows and not self._has_classes
        return round(self._cosines / self._rows, 4) if is_known else None

    def agrees_less_than(self, share: float) -> bool:
        """Near ties do not count, such as the pixels or time steps around a peak."""
        is_telling = self._rows >= _ENOUGH and self._regret > _NEAR_TIE * self._rows * (1 - share)
        return is_telling and (self.agreement or 0) < share


def _centred(array: Array, ordinary: Array, by_row: bool) -> Array:
    axis = -1 if by_row else None
    means = array.sum(axis, keepdims=True, where=ordinary) / ordinary.sum(axis, keepdims=True)
    centred: Array = (array - means)[ordinary]
    return centred


def _even_odds(probabilities: Array) -> float:
    """What a sigmoid or a softmax makes of zeros, if all probabilities lie near that, or else 0."""
    is_softmax = probabilities.ndim and np.allclose(probabilities.sum(axis=-1), 1, atol=1e-3)
    odds = 1 / max(probabilities.shape[-1], 2) if is_softmax else 0.5
    return odds if odds > _OFFSET_DEVIATIONS * rms(probabilities - odds) else 0


def rms(array: Array) -> float:
    return float(np.sqrt(np.mean(np.square(np.abs(array))))) if array.size else 0.0


def dominant_offset(values: Array) -> float:
    """The mean of values that all lie near it, or else 0."""
    if values.size < 2 or values.dtype.kind != "f":
        return 0.0
    mean = float(values.mean())
    return mean if abs(mean) > _OFFSET_DEVIATIONS * values.std() else 0.0
