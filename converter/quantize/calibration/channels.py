"""What the samples showed of each index of a tensor's last axis, in constant memory."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np

from converter.ir import Array, Node, Value
from converter.ir.types import F32
from converter.quantize.calibration.statistics import Statistics, thinned
from converter.quantize.schemes.weights import LayerOperands

# With fewer rows, a channel that looks narrow may only not have been excited.
_FEWEST_ROWS = 64
# A mean over fewer rows says more about the samples than about the data.
_FEWEST_FOR_MEAN = 32
# Of a call's rows, about this many count towards moments.
_MOST_COUNTED = 256
# About this many elements are kept of each call, and this many in all.
_KEPT_OF_CALL, _MOST_KEPT = 2**13, 2**17
# Channels are correlated within groups of up to this many, since the cost is cubic.
_WIDEST_GROUP = 1024
# The rows of a covariance are spread over about this many calls, or more.
_FEWEST_CALLS = 16


class ChannelStatistics:
    """The extremes, the first two moments, and some whole rows."""

    def __init__(self, channels: int) -> None:
        self.low: Array = np.full(channels, np.inf, F32)
        self.high: Array = np.full(channels, -np.inf, F32)
        self.mean: Array = np.zeros(channels)
        self.energy: Array = np.zeros(channels)
        self.rows = 0
        self._kept: list[Array] = []
        self._calls, self._stride = 0, 1

    def add(self, array: Array) -> None:
        if not array.size:
            return
        rows = array.reshape(-1, len(self.low))
        self.low = np.fmin(self.low, rows.min(axis=0))
        self.high = np.fmax(self.high, rows.max(axis=0))
        some = thinned(rows, _MOST_COUNTED)
        self.rows += len(rows)
        share = len(rows) / self.rows
        self.mean += share * (some.mean(axis=0) - self.mean)
        self.energy += share * (np.einsum("rc,rc->c", some, some) / len(some) - self.energy)
        if not self._calls % self._stride:
            self._keep(rows)
        self._calls += 1

    def _keep(self, rows: Array) -> None:
        """Each call starts at another row, or the first token would stand for too much."""
        count = min(max(_KEPT_OF_CALL // rows.shape[1], 1), len(rows))
        places = thinned(np.arange(len(rows)), count)[:count] + len(self._kept) + self._calls
        self._kept.append(rows.take(places, axis=0, mode="wrap"))
        if len(self._kept) * _KEPT_OF_CALL > _MOST_KEPT and self.examples.size > _MOST_KEPT:
            self._kept, self._stride = self._kept[::2], self._stride * 2

    @property
    def examples(self) -> Array:
        return np.concatenate(self._kept)

    @property
    def variance(self) -> Array:
        return np.asarray(np.maximum(self.energy - self.mean**2, 1e-6 * self.energy))

    @property
    def is_telling(self) -> bool:
        return self.rows >= _FEWEST_ROWS and bool(np.isfinite(self.energy).all())

    def scale(self, factors: Array) -> None:
        """As if each channel had been multiplied by its factor, which is positive."""
        factors = factors.astype(F32)
        self.low, self.high = self.low * factors, self.high * factors
        self.mean, self.energy = self.mean * factors, self.energy * factors**2
        self._kept = [rows * factors for rows in self._kept]

    def pooled(self) -> Statistics:
        statistics = Statistics(np.array([self.low.min(), self.high.max()]))
        for rows in self._kept:
            statistics.add(rows)
        return statistics


class Covariance:
    """Of the channels that one set of weights reads, within groups of neighbours."""

    def __init__(self, channels: int, most_rows: int) -> None:
        edges = np.linspace(0, channels, -(-channels // _WIDEST_GROUP) + 1).astype(int)
        self.groups = [slice(start, stop) for start, stop in itertools.pairwise(edges.tolist())]
        self.rows = self._summed = 0
        self._channels, self._most_rows = channels, most_rows
        # Sums are taken around the first rows' mean, or a large one would cancel their digits.
        self._origin: Array = np.zeros(channels, F32)
        self._sum: Array = np.zeros(channels)
        self._products: list[Array] = []
        self._pending: list[Array] = []

    def add(self, array: Array) -> None:
        if array.size and self.rows < self._most_rows:
            rows = array.reshape(-1, self._channels)
            self._pending.append(thinned(rows, self._most_rows // _FEWEST_CALLS).copy())
            self.rows += len(self._pending[-1])
        # A product of a few rows takes as long as one of many.
        if self.rows - self._summed >= _MOST_COUNTED:
            self._flush()

    def _flush(self) -> None:
        if not self._pending:
            return
        rows, self._pending = np.concatenate(self._pending), []
        if not self._summed:
            self._origin = rows.mean(axis=0)
            self._products = [np.zeros((each.stop - each.start,) * 2, F32) for each in self.groups]
        rows -= self._origin
        self._summed = self.rows
        self._sum += rows.sum(axis=0)
        for group, products in zip(self.groups, self._products, strict=True):
            products += rows[:, group].T.copy() @ rows[:, group]

    def scale(self, factors: Array) -> None:
        self._flush()
        factors = factors.astype(F32)
        self._origin, self._sum = self._origin * factors, self._sum * factors
        for group, products in zip(self.groups, self._products, strict=False):
            products *= np.outer(factors[group], factors[group])

    def of(self, index: int) -> tuple[Array, Array]:
        """The mean and the covariance matrix of one group."""
        self._flush()
        group = self.groups[index]
        offset = (self._sum[group] / self.rows).astype(F32)
        spread = self._products[index] / self.rows - np.outer(offset, offset)
        return self._origin[group] + offset, spread


def input_means(node: Node, seen: Mapping[Value, ChannelStatistics]) -> Array | None:
    """What each weight is multiplied by on average, where that is known and a bias can use it."""
    layer = LayerOperands.of(node)
    if layer is None or (layer.bias and not layer.bias.constant):
        return None
    channels, kernel = seen.get(layer.x), layer.weights.shape
    if channels is None or channels.rows < _FEWEST_FOR_MEAN or len(channels.mean) != kernel[-1]:
        return None
    if not np.isfinite(channels.energy).all():
        return None
    if node.op == "FULLY_CONNECTED":
        return channels.mean
    # Padding makes up much of what a wide window sees, and a transposed one skips most weights.
    sizes = zip(layer.x.type.sizes or (), layer.weights.type.sizes or (), strict=True)
    is_padded = any(0 <= size < taps for size, taps in list(sizes)[1:3])
    is_dilated = any(node.options.get(f"dilation_{side}_factor", 1) > 1 for side in "hw")
    return None if is_padded or is_dilated or node.op == "TRANSPOSE_CONV" else channels.mean
