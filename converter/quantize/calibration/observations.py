"""What samples showed of the float model: its ranges, and answers to compare with."""

from __future__ import annotations

import enum
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from converter.ir import Array, Node, Program, Value
from converter.ir.types import F32
from converter.quantize.calibration.channels import ChannelStatistics, Covariance
from converter.quantize.calibration.statistics import LEAST_MASK, Statistics, thinned
from converter.quantize.schemes.weights import LayerOperands, inputs_of

_MOST_COMPARED = 2**19


class Need(enum.IntEnum):
    """What a mode takes from the samples. Each includes those before it."""

    ANSWERS = enum.auto()
    WEIGHTS = enum.auto()
    RANGES = enum.auto()


# Covariances slow a call by a third. Beside rounded activations, weights gain little from them.
_COVARIANCE_ROWS = {Need.ANSWERS: 0, Need.WEIGHTS: 2**13, Need.RANGES: 2**11}
_WIDEST_COVARIANCE = 2**14


class Example(NamedTuple):
    # The index of the signature.
    signature: int
    # Picks the rows of the excerpts.
    turn: int
    inputs: list[Array]
    # The excerpt of each.
    outputs: list[Array]


def excerpt(output: Array, turn: int) -> Array:
    """Of a huge output, such as a language model's logits, some rows: others for each call."""
    if output.size <= _MOST_COMPARED or output.ndim < 2:
        return output
    rows = output.reshape(-1, output.shape[-1])
    places = thinned(np.arange(len(rows)), max(_MOST_COMPARED // rows.shape[1], 1))
    return np.asarray(rows.take(places + turn, axis=0, mode="wrap"))


class Calibration:
    """What the samples showed. A tensor that no sample reached has no statistics."""

    def __init__(self, program: Program, need: Need, watched: Collection[Value] = ()) -> None:
        # To measure on, and whether they also had a say in ranges or weights.
        self.calls: list[Example] = []
        self.is_held_out = need is Need.ANSWERS
        # Some of those that were not held out, with outputs so small that more calls are needed.
        self.seen_calls: list[Example] = []
        self.statistics: dict[Value, Statistics] = {}
        # Of the tensors that layers read, and those that are `watched`.
        self.channels: dict[Value, ChannelStatistics] = {}
        # For each softmax, the logit at which an element counts as much as a row's largest would,
        # were the whole row at that level: the least over all rows.
        self.softmax_levels: dict[Node, float] = {}
        self.reached: set[Node] = set()
        self._has_ranges = need is Need.RANGES
        most_rows = _COVARIANCE_ROWS[need]
        layers = [each for each in map(LayerOperands.of, program.nodes) if each]
        self._watched = {*watched, *(layer.x for layer in layers if layer.weights.constant)}
        # Weights that read the same tensors, as a query's and a key's do, have the same one.
        self._covariances: dict[frozenset[Value], Covariance] = {}
        self.covariances: dict[Value, list[Covariance]] = {}
        for weights in dict.fromkeys(layer.weights for layer in layers if layer.weights.constant):
            inputs = frozenset(inputs_of(weights))
            width = (weights.type.sizes or ())[-1]
            if inputs and inputs not in self._covariances and 0 < width <= _WIDEST_COVARIANCE:
                self._covariances[inputs] = Covariance(width, most_rows)
                for x in inputs:
                    self.covariances.setdefault(x, []).append(self._covariances[inputs])

    def covariance_of(self, weights: Value) -> Covariance | None:
        return self._covariances.get(frozenset(inputs_of(weights)))

    def observe(self, node: Node, inputs: Sequence[Array | None], outputs: Sequence[Array]) -> None:
        self.reached.add(node)
        for value, array in zip(node.inputs, inputs, strict=True):
            if value and array is not None and not (value.producer or value.constant):
                self.record(value, array)
        for value, array in zip(node.outputs, outputs, strict=True):
            self.record(value, array)
        if node.op == "SOFTMAX" and inputs[0] is not None and self._has_ranges:
            self._record_softmax(node, inputs[0])

    def record(self, value: Value, array: Array) -> None:
        if value.dtype != F32:
            return
        if self._has_ranges:
            if value not in self.statistics:
                self.statistics[value] = Statistics()
            self.statistics[value].add(array)
        width = value.shape[-1] if value in self._watched and value.type.dims else None
        if isinstance(width, int) and array.size:
            if value not in self.channels:
                self.channels[value] = ChannelStatistics(width)
            self.channels[value].add(array)
            for covariance in self.covariances.get(value, ()):
                covariance.add(array)

    def _record_softmax(self, node: Node, logits: Array) -> None:
        peaks = logits.max(axis=-1, initial=-np.inf)
        # A row that is masked entirely comes out even, at whatever level the mask is.
        peak = float(peaks[peaks > -LEAST_MASK].min(initial=np.inf))
        level = peak - math.log(max(logits.shape[-1], 1)) / node.options["beta"]
        self.softmax_levels[node] = min(level, self.softmax_levels.get(node, math.inf))
