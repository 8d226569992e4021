"""The forms that the weights of a node can take while it computes in float."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping

import numpy as np

from converter.ir import Array, Constant, Node
from converter.ir.types import F16, F32
from converter.ops import SPECS
from converter.quantize.algorithms.balancing import Balance, InputRounding
from converter.quantize.algorithms.gains import presumed_factors
from converter.quantize.algorithms.rounding import Rounded, Rounder
from converter.quantize.applying.treatments import Treatment
from converter.quantize.calibration.channels import input_means
from converter.quantize.calibration.observations import Calibration
from converter.quantize.modes import DYNAMIC, FLOAT16, WEIGHTS_INT4, WEIGHTS_INT8
from converter.quantize.schemes import overflow, weights
from converter.quantize.schemes.stored_integers import comes_from_bytes
from converter.quantize.schemes.weights import Grid, is_lookup

# Fewer weights save less than their scales and an extra op cost.
_FEWEST_WEIGHTS = 256
# A smaller layer gains next to nothing from 4 bits or from a hybrid kernel, but loses as much.
_LARGE = 1024
# Without XNNPACK, a dense layer with fewer units has no kernel for blocks.
_FEWEST_BLOCKED_UNITS = 4
_LEAST_LONG_DEPTH = 384
_HALF = np.finfo(F16)


class WeightForms:
    """Lists the forms for a node's weights, best first, and reads each weight once for a form."""

    def __init__(self, calibration: Calibration, rounder: Rounder | None, per_tensor: bool) -> None:
        self.calibration = calibration
        self.rounder = rounder
        self._per_tensor = per_tensor
        self._known: dict[Hashable, Array] = {}

    def measured(self, measure: Callable[..., Array], data: Constant, *how: Hashable) -> Array:
        key = (measure, data.key, how)
        if key not in self._known:
            self._known[key] = measure(data.load(), *how)
        return self._known[key]

    def axes(self, node: Node) -> list[int | None]:
        """The axis that has a scale for each index, and then None for a single scale."""
        axis = 0 if is_lookup(node) else SPECS[node.op].channel_axis
        if node.op == "BATCH_MATMUL" and not node.operands[0].constant:
            axis = node.operands[1].rank - (2 if node.options["adj_y"] else 1)
        return [None] if axis is None or self._per_tensor else [axis, None]

    def least_scales(self, node: Node) -> Array:
        """The finest weights, by channel, whose products with int8 inputs add up in int32."""
        layer = weights.LayerOperands.of(node)
        if not (layer and layer.weights.constant and overflow.is_deep(overflow.term_count(node))):
            return np.zeros(1)
        sums = self.measured(weights.absolute_sums, layer.weights.constant, layer.axis)
        return overflow.least_weight_scales(sums, overflow.term_count(node))

    def coarsening(self, node: Node) -> float:
        """How many times coarser than need be that makes them."""
        least, layer = self.least_scales(node), weights.LayerOperands.of(node)
        if not (least.any() and layer and layer.weights.constant):
            return 0
        finest = self.measured(weights.int8_scales, layer.weights.constant, layer.axis)
        return float((least / finest).max())

    def obstacle(self, node: Node, mode: str) -> str | None:
        """Why the node's weights must stay as they are."""
        stored = weights.stored_weights(node).values()
        if max(data.size for data in stored) < _FEWEST_WEIGHTS:
            return "its weights are too few to gain from it"
        largest = [self.measured(weights.int8_scales, data, None) * 127 for data in stored]
        if not np.isfinite(largest).all():
            return "its weights are not all finite"
        if mode == FLOAT16 and not (
            any(map(comes_from_bytes, stored)) or self.halves(node).weights
        ):
            return "its weights are beyond the range of float16"
        return None

    def halves(self, node: Node) -> Treatment:
        """Any large constant will do, since the op itself does not change."""
        positions = [
            position
            for position, value in enumerate(node.inputs)
            if value and value.constant and value.dtype == F32
            if value.constant.size >= _FEWEST_WEIGHTS and self.measured(_fits_half, value.constant)
            if not comes_from_bytes(value.constant)
        ]
        return Treatment(FLOAT16, weights=dict.fromkeys(positions))

    def of(self, node: Node, mode: str) -> Iterator[Treatment]:
        stored = weights.stored_weights(node)
        if mode == FLOAT16:
            yield self.halves(node)
            return
        is_large = max(data.size for data in stored.values()) >= _LARGE
        if mode == WEIGHTS_INT4 and is_large:
            yield from self._int4(node, stored)
        has_kernel = SPECS[node.op].hybrid
        is_hybrid = mode == DYNAMIC and is_large and has_kernel and has_kernel(node)
        is_hybrid = is_hybrid and self.coarsening(node) <= 1
        for form in [DYNAMIC, WEIGHTS_INT8] if is_hybrid else [WEIGHTS_INT8]:
            for axis in self.axes(node):
                treatment = self._on_grid(node, form, Grid(8, axis), is_hybrid=form == DYNAMIC)
                if not (treatment.is_hybrid and self._lanes_overflow(node, treatment)):
                    yield treatment

    def _lanes_overflow(self, node: Node, treatment: Treatment) -> bool:
        for position, data in weights.stored_weights(node).items():
            count, stored = data.size // data.shape[0], treatment.weights[position]
            if stored and count * 127 / 8 > (limit := overflow.most_lane_sum(count)):
                if treatment.rounded:
                    peaks = self.measured(overflow.lane_peaks, treatment.rounded.integers)
                else:
                    peaks = self.measured(overflow.lane_peaks, data) / stored.scales
                if peaks.max() > limit:
                    return True
        return False

    def _on_grid(self, node: Node, mode: str, grid: Grid, *, is_hybrid: bool = False) -> Treatment:
        treatment = Treatment(mode, is_hybrid=is_hybrid)
        if self.rounder and self.rounder.knows(node):
            rounding = InputRounding.BY_ROW if node.op == "FULLY_CONNECTED" else InputRounding.WHOLE
            rounded = self.rounder.rounded(
                node, grid, rounding if is_hybrid else InputRounding.NONE
            )
            return treatment.with_weights(
                node, rounded, input_means(node, self.calibration.channels)
            )
        if is_hybrid and grid.axis == 0 and (factors := presumed_factors(node)) is not None:
            data = weights.scaled(weights.stored_weights(node)[1], factors)
            stored = grid.quantization(self.measured(weights.scales_for, data, grid))
            rounded = Rounded(stored, weights.rounded(data, stored), Balance(factors))
            return treatment.with_weights(node, rounded)
        scales = {
            position: grid.quantization(self.measured(weights.scales_for, data, grid))
            for position, data in weights.stored_weights(node).items()
        }
        return treatment._replace(weights=scales)

    def _int4(self, node: Node, stored: Mapping[int, Constant]) -> Iterator[Treatment]:
        """Depthwise filters and recurrent weights are few and sensitive, so they get 8 bits."""
        is_matrix = node.op == "FULLY_CONNECTED" or is_lookup(node)
        if not (is_matrix or node.op in ("CONV_2D", "TRANSPOSE_CONV")):
            return
        (data,) = stored.values()
        # A lookup starts each row at a whole byte.
        if node.op == "GATHER" and data.shape[-1] % 2:
            return
        has_blocks = node.op == "GATHER" or data.shape[0] >= _FEWEST_BLOCKED_UNITS
        is_even = not (self._per_tensor or data.shape[-1] % weights.BLOCK_SIZE)
        if is_matrix and has_blocks and is_even:
            blocks = Grid(4, block_size=self._block_size(node, data.shape[-1]))
            yield self._on_grid(node, WEIGHTS_INT4, blocks, is_hybrid=True)
        axis = self.axes(node)[0]
        if axis is not None or node.op != "GATHER":
            yield self._on_grid(node, WEIGHTS_INT4, Grid(4, axis))

    def _block_size(self, node: Node, depth: int) -> int:
        """Longer blocks save size and time, and compensation makes up for their coarser steps."""
        is_long = depth >= _LEAST_LONG_DEPTH and not depth % (2 * weights.BLOCK_SIZE)
        is_compensated = self.rounder and self.rounder.can_compensate(node)
        return weights.BLOCK_SIZE * (2 if is_long and is_compensated else 1)


def _fits_half(data: Array) -> Array:
    """Neither overflows, nor lies wholly among the numbers that float16 holds only coarsely."""
    largest = weights.magnitudes(data.reshape(1, -1))[0]
    return np.asarray(largest == 0 or _HALF.smallest_normal <= largest <= _HALF.max)
