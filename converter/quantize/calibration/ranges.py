"""The range that each tensor needs: what it held, less what no reader can tell apart."""

from __future__ import annotations

import copy
import math

import numpy as np

from converter.ir import Array, Node, Program, Value
from converter.ir.types import F32
from converter.ops import SPECS, Quant, Trait, is_op
from converter.quantize.calibration.observations import Calibration
from converter.quantize.calibration.statistics import Statistics
from converter.quantize.schemes.encodings import Range
from converter.quantize.schemes.trained import trained_range

_EMPTY = Range(math.inf, -math.inf)


def selects(node: Node) -> bool:
    """Whether clamping the node's data is the same as clamping its result."""
    return is_op(node, Trait.MOVES_DATA | Trait.PICKS_EXTREME)


class Ranges:
    """Works back from each graph's outputs, asking every op where its operands may be clamped.

    A softmax cannot tell -1e9 from -30, and a max pool never passes its padding on, so such values
    saturate instead of setting a scale.
    """

    def __init__(self, program: Program, calibration: Calibration, bits: int) -> None:
        self._calibration = calibration
        self._statistics = dict(calibration.statistics)
        # Beyond this distance from its peak, an exponential is less than one step.
        self._reach = (bits + 1) * math.log(2)
        self._ranges: dict[Value, Range] = {}
        for graph in program.graphs:
            for node in graph.nodes:
                self._anticipate_masks(node)
            for node in reversed(graph.nodes):
                self._ranges |= {value: self._needed(value) for value in node.outputs}
            self._ranges |= {value: self._needed(value) for value in graph.inputs}
            for node in graph.nodes:
                self._infer_unobserved(node)

    def of(self, value: Value, reader: Node) -> Range:
        """Unbounded where neither samples nor training tell. A constant's depends on its reader."""
        if value.constant is None:
            return self._ranges.get(value, Range())
        if not self._has_mask(value):
            return self._observed(value)
        ordinary, _ = self.statistics(value).split()
        limits = self._tolerated(reader, reader.inputs.index(value))
        kept = Range(ordinary.min(initial=0), ordinary.max(initial=0))
        return self._observed(value).clipped(limits.hull(kept))

    def of_port(self, value: Value, end: Node) -> Range:
        """A mask that no sample set may saturate in an input or output."""
        needed, seen = self.of(value, end), self._calibration.statistics.get(value)
        return (
            needed.clipped(Range(seen.low, seen.high)) if seen and seen.low <= seen.high else needed
        )

    def histogram(self, value: Value, reader: Node) -> tuple[Array, Array]:
        values, shares = self.statistics(value).histogram()
        return np.clip(values, *self.of(value, reader)), shares

    def drowns(self, value: Value, reader: Node) -> bool:
        """Whether a mask that cannot saturate would leave no steps for the other values."""
        if not self._has_mask(value):
            return False
        ordinary, masks = self.statistics(value).split()
        low, high = self.of(value, reader)
        stays = (low <= masks) & (masks <= high)
        return bool(stays.any() and (ordinary.any() or not stays.all()))

    def is_known(self, value: Value) -> bool:
        return self._observed(value) != Range()

    def statistics(self, value: Value) -> Statistics:
        if value not in self._statistics:
            self._statistics[value] = Statistics(value.array() if value.constant else None)
        return self._statistics[value]

    def _has_mask(self, value: Value) -> bool:
        return value.dtype == F32 and self.statistics(value).has_mask

    def _observed(self, value: Value) -> Range:
        statistics = self.statistics(value)
        if statistics.low <= statistics.high:
            return Range(statistics.low, statistics.high)
        is_empty = value.constant or value in self._calibration.statistics
        return Range(0, 0) if is_empty else Range()

    def _needed(self, value: Value) -> Range:
        if value.dtype != F32:
            return Range()
        limits = _EMPTY if value.uses else Range()
        for reader, position in value.uses:
            limits = limits.hull(self._tolerated(reader, position))
        return self._observed(value).clipped(limits)

    def _results(self, node: Node) -> Range:
        """What the node's outputs need. One that nothing reads, as after a split, needs nothing."""
        needed = _EMPTY
        for value in node.outputs:
            if value.dtype == F32 and value.uses:
                needed = needed.hull(self._ranges[value])
        return Range() if needed == _EMPTY else needed

    def _tolerated(self, node: Node, position: int) -> Range:
        """Clamping the operand to this range does not change what the node's readers get."""
        match node.op:
            case "FAKE_QUANT":
                return trained_range(node)
            case "SOFTMAX" if self._calibration.softmax_levels.get(node, math.inf) < math.inf:
                level = self._calibration.softmax_levels[node]
                return Range(low=level - self._reach / node.options["beta"])
            case "LOGISTIC":
                return Range(-self._reach, self._reach)
            case "TANH":
                return Range(-self._reach / 2, self._reach / 2)
            case "RELU":
                return Range(low=0)
            case "HARD_SWISH":
                return Range(low=-3)
            case "GELU":
                return Range(low=-math.sqrt(2 * self._reach) - 0.5)
            case "RELU6":
                return Range(0, 6)
            case "ADD" | "SUB" | "MUL" if self._has_mask(node.operands[position]):
                return self._tolerated_by_arithmetic(node, position)
        return self._results(node) if selects(node) else Range()

    def _tolerated_by_arithmetic(self, node: Node, position: int) -> Range:
        """How far a mask must reach for the result to saturate, whatever the other operand is."""
        result, other = self._results(node), node.operands[1 - position]
        if node.op == "MUL":
            sizes = np.abs(self.statistics(other).histogram()[0])
            reach = max(-result.low, result.high) / min(sizes[sizes > 0], default=1)
            return Range(-reach, reach)
        low, high = self._observed(other)
        # Masks of one sign do not cancel, so the other's own mask is of no account.
        if node.op == "ADD":
            return Range(result.low - max(high, 0), result.high - min(low, 0))
        if position == 0:
            return Range(result.low + min(low, 0), result.high + max(high, 0))
        return Range(min(low, 0) - result.high, max(high, 0) - result.low)

    def _anticipate_masks(self, node: Node) -> None:
        """Count the masks that a node can pass on, for samples that never set them."""
        if not (node.op in ("ADD", "SUB", "MUL") or is_op(node, Trait.MOVES_DATA)):
            return
        if not node.outputs or node.out not in self._calibration.statistics:
            return
        for position, value in enumerate(node.operands):
            if value.type.size != 1 and value.constant and node.op == "GATHER":
                continue
            if not self._has_mask(value):
                continue
            ordinary, masks = self.statistics(value).split()
            if node.op in ("SELECT", "SELECT_V2") and ordinary.any() and not value.constant:
                # The samples held these, and the selection is there to take them out.
                continue
            if node.op == "STRIDED_SLICE" and value.producer and value.producer.op == "LOG_SOFTMAX":
                # It cuts off the element that keeps a row from being empty.
                continue
            if node.op == "MUL":
                is_idle = self._observed(node.out) == (0, 0)
                # Models multiply a positive constant by flags of either sign.
                masks = np.append(masks, -np.abs(masks)) if is_idle else masks[:0]
            elif node.op in ("ADD", "SUB") and not ordinary.size:
                continue
            expected = self._statistics[node.out] = copy.deepcopy(self.statistics(node.out))
            expected.add(-masks if (node.op, position) == ("SUB", 1) else masks)

    def _infer_unobserved(self, node: Node) -> None:
        """Without samples, trained ranges carry through the ops that cannot widen them."""
        spec = SPECS.get(node.op)
        if spec is None or any(value in self._calibration.statistics for value in node.outputs):
            return
        if node.op == "FAKE_QUANT":
            known = trained_range(node)
        elif spec.fixed_range:
            known = Range(*spec.fixed_range)
        elif spec.quant is Quant.SAME_SCALE:
            known = _EMPTY
            for value in spec.data_operands(node):
                known = known.hull(self.of(value, node) if value.dtype == F32 else Range())
        else:
            return
        for value in node.outputs:
            self._ranges[value] = self._ranges[value].clipped(known)
