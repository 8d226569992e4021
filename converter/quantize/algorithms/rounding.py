"""Rounding a layer's weights with what the samples showed of its inputs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from converter.ir import Array, Constant, Node, Quantization, Value
from converter.ir.types import F32, I8
from converter.quantize.algorithms.balancing import Balance, InputRounding, NoiseModel, best_balance
from converter.quantize.algorithms.compensation import compensated, damped
from converter.quantize.calibration.channels import Covariance, input_means
from converter.quantize.calibration.observations import Calibration
from converter.quantize.schemes import overflow, weights
from converter.quantize.schemes.weights import Grid, LayerOperands

# Weights that many layers share are balanced for this many of them.
_MOST_INPUTS = 4
# Compensating is worth its time where the weights cause this much noise: as a share of the
# signal, and of the noise of the input. With one range for the input, the result is rounded too.
_LEAST_NOISE = 1e-5
_LEAST_SHARES = {InputRounding.NONE: 0, InputRounding.BY_ROW: 0.3, InputRounding.WHOLE: 2}
# Elements that are worked on together, so that no temporary is as large as the weights.
_BAND = 2**18


class Rounded(NamedTuple):
    """One set of weights, for all the layers that share it."""

    quantization: Quantization
    integers: Constant
    balance: Balance = Balance()
    # By layer: what its bias gains, for the balance and for the mean error of the weights.
    corrections: Mapping[Node, Array] = {}


class Rounder:
    """Rounds each set of weights once for each form."""

    def __init__(self, calibration: Calibration, spared: Iterable[Node]) -> None:
        """The `spared` layers must keep their zeros and signs, which a corrected bias would not."""
        self._calibration = calibration
        self._spared = {node.operands[1] for node in spared}
        self._known: dict[Hashable, Rounded] = {}

    def knows(self, node: Node) -> bool:
        """Whether the node is a layer with stored weights, whose input some sample reached."""
        layer = LayerOperands.of(node)
        if not (layer and layer.weights.constant and layer.weights.constant.size):
            return False
        if layer.weights in self._spared:
            return False
        if overflow.is_deep(overflow.term_count(node)):
            # Its sum is only shown to fit for weights that are rounded to the nearest step.
            return False
        return any(
            self._means(each) is not None for each in weights.layers_of(layer.weights)
        ) or bool(self._telling_inputs(layer.weights))

    def can_compensate(self, node: Node) -> bool:
        """Whether the samples gave the layer enough rows to correlate its channels."""
        covariance = self._calibration.covariance_of(node.operands[1]) if self.knows(node) else None
        return covariance is not None and covariance.rows >= covariance.groups[0].stop // 2

    def rounded(
        self,
        node: Node,
        grid: Grid,
        rounding: InputRounding,
        scales: Array | None = None,
    ) -> Rounded:
        """With `scales`, the layer is among integer ops, where nothing can balance its input."""
        value = node.operands[1]
        key = (value, grid, rounding, scales is None or scales.tobytes())
        if key not in self._known:
            self._known[key] = self._round(node, grid, rounding, scales)
        return self._known[key]

    def _means(self, node: Node) -> Array | None:
        return input_means(node, self._calibration.channels)

    def _telling_inputs(self, value: Value) -> list[Value]:
        seen = self._calibration.channels
        return [x for x in weights.inputs_of(value) if x in seen and seen[x].is_telling]

    def _round(
        self, node: Node, grid: Grid, rounding: InputRounding, scales: Array | None
    ) -> Rounded:
        value = node.operands[1]
        assert value.constant
        array = np.ascontiguousarray(value.array())
        layers = weights.layers_of(value)
        means = {each: found for each in layers if (found := self._means(each)) is not None}
        if node.op == "DEPTHWISE_CONV_2D":
            return _depthwise(array, grid, scales, means)
        matrix = array.reshape(-1, array.shape[-1])
        seen = [self._calibration.channels[x] for x in self._telling_inputs(value)[:_MOST_INPUTS]]
        models = [NoiseModel(matrix, each, rounding, grid) for each in seen]
        balance = Balance()
        if models and scales is None and grid != Grid(grid.bits):
            is_dense = all(each.op == "FULLY_CONNECTED" and each in means for each in layers)
            balance = best_balance(models, may_centre=is_dense)
        factors = np.ones(matrix.shape[1], F32) if balance.factors is None else balance.factors
        totals = {
            each: _per_unit(matrix @ found.astype(F32), array) for each, found in means.items()
        }
        if balance.factors is not None:
            array = array * factors
            matrix = array.reshape(matrix.shape)
        if scales is None:
            importance = seen[0].variance / factors**2 if seen else None
            scales = weights.scales_for(array, grid, importance)
        steps = _steps(scales, array, grid)
        noise = models[0].noises(balance) if models else None
        covariance = self._calibration.covariance_of(value)
        is_worth = noise and noise.weights > max(
            _LEAST_NOISE, _LEAST_SHARES[rounding] * noise.inputs
        )
        if covariance and is_worth:
            integers = _compensated(matrix, steps, grid, covariance, balance, factors)
        else:
            integers = _nearest(matrix, steps, grid)
        corrections = totals | {
            each: total - _per_unit(_applied(integers, steps, means[each] / factors), array)
            for each, total in ({} if balance.is_centred else totals).items()
        }
        stored = Constant.of(integers.reshape(array.shape))
        return Rounded(grid.quantization(scales), stored, balance, corrections)


def _per_unit(by_row: Array, array: Array) -> Array:
    return np.asarray(by_row.reshape(len(array), -1).sum(axis=1, dtype=np.float64))


def _steps(scales: Array, array: Array, grid: Grid) -> Array:
    """With a row for each unit and tap, and a column for each block."""
    rows = array.size // array.shape[-1]
    if grid.block_size:
        return scales.astype(F32).reshape(rows, -1)
    return np.repeat(scales.astype(F32), rows // scales.size)[:, None]


def _bands(matrix: Array) -> list[slice]:
    count = max(_BAND // matrix.shape[1], 1)
    return [slice(start, start + count) for start in range(0, len(matrix), count)]


def _nearest(matrix: Array, steps: Array, grid: Grid) -> Array:
    integers, top = np.empty(matrix.shape, I8), 2 ** (grid.bits - 1)
    for band in _bands(matrix):
        exact = matrix[band].reshape(*steps[band].shape, -1) / steps[band, :, None]
        integers[band] = (
            np.rint(exact, out=exact).clip(-top, top - 1, exact).reshape(len(exact), -1)
        )
    return integers


def _compensated(
    matrix: Array,
    steps: Array,
    grid: Grid,
    covariance: Covariance,
    balance: Balance,
    factors: Array,
) -> Array:
    integers = np.empty(matrix.shape, I8)
    blocks = np.arange(matrix.shape[1]) // (grid.block_size or matrix.shape[1])
    for index, group in enumerate(covariance.groups):
        mean, spread = covariance.of(index)
        spread /= np.outer(factors[group], factors[group])
        moments = damped(spread, mean / factors[group] * (not balance.is_centred), covariance.rows)
        integers[:, group] = compensated(matrix[:, group], steps, blocks[group], moments, grid.bits)
    return integers


def _applied(integers: Array, steps: Array, vector: Array) -> Array:
    """The product of the rounded matrix with a vector."""
    parts = vector.astype(F32).reshape(steps.shape[1], -1)
    products = (
        np.einsum("rbc,bc->rb", integers[band].astype(F32).reshape(-1, *parts.shape), parts)
        * steps[band]
        for band in _bands(integers)
    )
    return np.concatenate([each.sum(axis=1) for each in products])


def _depthwise(
    array: Array, grid: Grid, scales: Array | None, means: Mapping[Node, Array]
) -> Rounded:
    """Each unit reads one channel, so only its mean error can be made up for."""
    scales = weights.scales_for(array, grid) if scales is None else scales
    integers = np.rint(array / scales.astype(F32)).clip(-127, 127)
    errors = (array - integers * scales).sum(axis=(0, 1, 2))
    corrections = {node: errors * found for node, found in means.items()}
    return Rounded(
        grid.quantization(scales), Constant.of(integers.astype(I8)), Balance(), corrections
    )
