"""Sharing out a layer's rounding error between its input and its weights.

Dividing an input channel by a factor, and multiplying the weights that read it by the same, leaves
the layer as it was. So does subtracting the input's mean, which the bias then puts back. A wide
channel thus stops coarsening the others, and weights that meet large inputs get finer steps.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from converter.ir import Array
from converter.ir.types import F32
from converter.quantize.calibration.channels import ChannelStatistics
from converter.quantize.calibration.statistics import thinned
from converter.quantize.schemes.weights import Grid
from converter.runtime.quantized.affine import round_rows

# Errors are estimated from about this many weights, and as many inputs.
_TRIED = 2**15
_FEWEST_TRIED_ROWS = 24
# Exponents: of a channel's deviation over its weights' size, and of its excess over the others.
_WEIGHTINGS = (0, 0.25, 0.5)
_STRENGTHS = (0, 0.5, 0.75, 1)
# An extra op must take away this share of the noise, in a layer that is no better than this.
_LEAST_GAIN = 1.2
_GOOD_DB = 42
# A channel is taken to reach this share of what the typical one did, though no sample showed it.
_UNSEEN_SHARE = 0.5


class InputRounding(enum.Enum):
    NONE = enum.auto()
    # Over each row's own range, as a hybrid dense layer does.
    BY_ROW = enum.auto()
    # Over one range.
    WHOLE = enum.auto()


class Balance(NamedTuple):
    """The layer gets `(x - mean) / factors`, or whichever of the two steps there is."""

    factors: Array | None = None
    is_centred: bool = False


class Noises(NamedTuple):
    """Each as a share of the layer's signal."""

    inputs: float
    weights: float


def presumed_extremes(seen: ChannelStatistics, centre: Array | float = 0) -> tuple[Array, Array]:
    low, high = seen.low - centre, seen.high - centre
    return (
        np.minimum(low, min(_UNSEEN_SHARE * np.median(low), 0)),
        np.maximum(high, max(_UNSEEN_SHARE * np.median(high), 0)),
    )


class NoiseModel:
    """Estimates a layer's errors. `matrix` has a column for each input channel."""

    def __init__(
        self,
        matrix: Array,
        seen: ChannelStatistics,
        rounding: InputRounding,
        grid: Grid,
    ) -> None:
        count = max(_TRIED // matrix.shape[1], _FEWEST_TRIED_ROWS)
        self._seen, self._rounding, self._top = seen, rounding, 2 ** (grid.bits - 1) - 0.5
        self._block_size = grid.block_size or matrix.shape[1]
        self._weights = np.abs(thinned(matrix, count), order="C")
        self._energies = np.einsum("rc,rc->c", matrix, matrix) / len(matrix)
        self._examples, self._variance = thinned(seen.examples, count), seen.variance
        self._signal = max(float(self._energies @ self._variance), 1e-30)
        self._extremes = [presumed_extremes(seen, centre) for centre in (0, seen.mean)]

    def candidates(self, may_centre: bool) -> Iterator[Balance]:
        is_rounded = self._rounding is not InputRounding.NONE
        ratios = np.sqrt(_floored(self._variance) / _floored(self._energies))
        for is_centred in (False, True) if may_centre and is_rounded else (False,):
            low, high = self._extremes[is_centred]
            for weighting in _WEIGHTINGS:
                base = (ratios / np.median(ratios)) ** weighting
                peaks = _floored(np.maximum(high, -low) / base)
                excess = excess_over_median(peaks)
                for strength in _STRENGTHS if is_rounded else (0,):
                    factors = (base * excess**strength).astype(F32)
                    yield Balance(factors if weighting or strength else None, is_centred)

    def noises(self, balance: Balance) -> Noises:
        factors = np.ones_like(self._energies) if balance.factors is None else balance.factors
        blocks = (self._weights * factors).reshape(len(self._weights), -1, self._block_size)
        squared_steps = np.square(blocks.max(axis=2) / self._top).mean(axis=0)
        reach = (self._variance / factors**2).reshape(-1, self._block_size).sum(axis=1)
        inputs = self._input_errors(factors, balance.is_centred) @ (self._energies * factors**2)
        return Noises(
            float(inputs) / self._signal, float(squared_steps @ reach) / 12 / self._signal
        )

    def _input_errors(self, factors: Array, is_centred: bool) -> Array:
        if self._rounding is InputRounding.NONE:
            return np.zeros_like(factors)
        rows = (self._examples - (self._seen.mean.astype(F32) if is_centred else 0)) / factors
        if self._rounding is InputRounding.BY_ROW:
            errors = round_rows(rows) - rows
        else:
            low, high = self._extremes[is_centred]
            step = float((high / factors).max() - (low / factors).min()) / 255 or 1
            errors = np.rint(rows / step) * step - rows
        return np.asarray(np.einsum("rc,rc->c", errors, errors) / len(rows))


def best_balance(models: Sequence[NoiseModel], may_centre: bool) -> Balance:
    """One for all the inputs that a set of weights reads."""
    candidates = list(models[0].candidates(may_centre))
    noises = np.array([sum(sum(model.noises(each)) for model in models) for each in candidates])
    if not noises[0] > len(models) * 10 ** (-_GOOD_DB / 10):
        return Balance()
    extra_ops = np.array([(each.factors is not None) + each.is_centred for each in candidates])
    return candidates[np.nanargmin(noises * _LEAST_GAIN**extra_ops)]


def typical(sizes: Array) -> float:
    """The median of the channels that are alive."""
    return float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 1


def excess_over_median(sizes: Array) -> Array:
    return np.asarray(np.maximum(sizes / typical(sizes), 1))


def _floored(sizes: Array) -> Array:
    """A dead channel must not get an extreme factor."""
    return np.asarray(np.maximum(sizes, typical(sizes) / 16))
