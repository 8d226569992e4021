"""Deciding which nodes compute in integers, and with which scales."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from converter.ir import DType, Node, Program, Value
from converter.ir.types import I8
from converter.options import Options
from converter.progress import Advance
from converter.quantize.algorithms.balancing import InputRounding
from converter.quantize.applying.rewriting import refusal
from converter.quantize.applying.treatments import Treatment
from converter.quantize.calibration.ranges import Ranges
from converter.quantize.modes import ACTIVATION_TYPES, FLOAT32, needs_integers
from converter.quantize.planning import obstacles, rearranging
from converter.quantize.planning.exactness import only_serving
from converter.quantize.planning.products import as_product, is_product
from converter.quantize.planning.scales import activations, assign_scales, results
from converter.quantize.planning.tied import tied_layers
from converter.quantize.planning.weight_forms import WeightForms
from converter.quantize.recipe import Override
from converter.quantize.schemes import bias, overflow, weights
from converter.quantize.schemes.encodings import Encoding, Scales
from converter.quantize.schemes.trained import has_trained_ranges
from converter.quantize.schemes.weights import Grid, LayerOperands, is_lookup, is_table
from converter.targets import Target
from converter.targets.size_sources import SizeSources

# A very deep layer's weights may lose three bits, so that their sum fits.
_MOST_COARSENING = 8
_TIED = "it shares its table with a layer, which has a scale for each row"


class IntegerPlanner:
    def __init__(
        self,
        program: Program,
        target: Target,
        options: Options,
        forms: WeightForms,
        exact: Mapping[Node, str],
        bits: int,
    ) -> None:
        self._program, self._target, self._options = program, target, options
        self._forms, self._calibration, self._exact = forms, forms.calibration, exact
        self._bits = bits
        is_trained = has_trained_ranges(program)
        self._weight_scales = weights.trained_scales if is_trained else weights.int8_scales

    @functools.cached_property
    def ranges(self) -> Ranges:
        return Ranges(self._program, self._calibration, self._bits)

    @functools.cached_property
    def _sizes(self) -> SizeSources:
        return SizeSources(self._program)

    def treatments(
        self, rules: Mapping[Node, Override], advance: Advance
    ) -> tuple[dict[Node, Treatment], dict[Node, str]]:
        """The nodes that compute in integers, and why others that were meant to do not."""
        wanted = {
            # An embedding's rows are weights, so they have 8 bits in either mode.
            node: I8 if is_table(node) else ACTIVATION_TYPES[rule.mode]
            for node, rule in rules.items()
            if rule.mode in ACTIVATION_TYPES
        }
        if not wanted:
            return {}, {}
        reasons = {node: why for node in wanted if (why := self._obstacle(node, wanted[node]))}
        steep = {node for node, why in reasons.items() if why == obstacles.STEEP}
        arguments = only_serving(wanted, lambda user, _: user in steep) if steep else ()
        reasons = dict.fromkeys(arguments, obstacles.STEEP) | reasons
        tied = [x for x in wanted if x not in reasons and wanted.keys() & tied_layers(x)]
        if not needs_integers(self._target, self._options):
            reasons |= dict.fromkeys(filter(is_lookup, tied), _TIED)
        stranded = self._stranded(wanted.keys() - reasons.keys())
        reasons |= dict.fromkeys(stranded, "it only rearranges data between float ops")
        dtypes = {node: dtype for node, dtype in wanted.items() if node not in reasons}
        tables = {node: self._table_encoding(node) for node in tied if node in dtypes}
        scales = assign_scales(dtypes, self.ranges, tables)
        treatments = {node: Treatment(rules[node].mode, scales=scales[node]) for node in dtypes}
        self._add_weights(treatments, {node.operands[0] for node in tables}, advance)
        for node in dtypes:
            if self._rescaling_overflows(node, treatments[node]):
                reasons[node] = obstacles.FINE_RESULT
            elif overflow.rescaling_vanishes(node, *scales[node]):
                reasons[node] = obstacles.LONG_SUM
            elif overflow.misreads_logits(node, scales[node][0]):
                reasons[node] = obstacles.ODD_STEPS
        treatments = {node: each for node, each in treatments.items() if node not in reasons}
        return treatments, reasons

    def _obstacle(self, node: Node, dtype: DType) -> str | None:
        if why := obstacles.kernel_obstacle(node, dtype) or self._exact.get(node):
            return why
        for data in weights.stored_weights(node).values():
            if not np.isfinite(self._forms.measured(weights.int8_scales, data, None)):
                return "its weights are not all finite"
        if dtype == I8 and self._forms.coarsening(node) > _MOST_COARSENING:
            return obstacles.LONG_SUM
        why = obstacles.size_obstacle(node, dtype, self._sizes)
        why = why or obstacles.table_obstacle(node, dtype, self.ranges)
        why = why or obstacles.step_obstacle(node, dtype, self.ranges)
        if why and not needs_integers(self._target, self._options):
            return why
        return obstacles.range_obstacle(node, self.ranges) or self._trial(node, dtype, None)

    def _rescaling_overflows(self, node: Node, treatment: Treatment) -> bool:
        assert treatment.scales
        inputs, outputs = treatment.scales
        if not outputs:
            return False
        layer, stored = weights.LayerOperands.of(node), treatment.weights.get(1)
        if not (layer and layer.weights.constant and stored):
            return outputs[0].scale <= overflow.least_result_scale(node, inputs)
        step = max(stored.scales)
        offsets = bias.stored_bias(layer) if treatment.bias is None else treatment.bias
        offset = np.abs(offsets).max(initial=0)

        def overflows(gain: float) -> bool:
            least = overflow.least_result_scale(node, inputs, step, gain)
            return bool(outputs[0].scale <= least + offset / overflow.MOST_SUM)

        # This bound spares nearly all layers a reading of their weights.
        if not overflows(127 * step * overflow.term_count(node)):
            return False
        sums = self._forms.measured(weights.absolute_sums, layer.weights.constant, layer.axis)
        return overflows(2 * sums.max())

    def _stranded(self, integer: set[Node]) -> Iterator[Node]:
        entries = {signature.graph for signature in self._program.signatures}
        sides = [
            rearranging.NEUTRAL if name == FLOAT32 else rearranging.FOR
            for name in (self._options.input_type, self._options.output_type)
        ]
        for graph in self._program.graphs:
            inputs, outputs = sides if graph in entries else [rearranging.AGAINST] * 2
            yield from rearranging.stranded(graph, integer, inputs, outputs)

    def _table_encoding(self, node: Node) -> Encoding:
        scale = self._forms.measured(self._weight_scales, weights.stored_weights(node)[0], None)
        return Encoding(I8, weights.symmetric(scale))

    def _add_weights(
        self, treatments: dict[Node, Treatment], tables: set[Value], advance: Advance
    ) -> None:
        """Layers that share weights get the same scales, so that the weights stay shared.

        An integer lookup takes only one scale, so the layers that share its table get one too.
        """
        sharers = defaultdict(list)
        for node, treatment in treatments.items():
            layer = LayerOperands.of(node)
            if layer and layer.weights.constant and treatment.scales:
                x = next(iter(treatment.scales.inputs.values()))
                axes = [None] if layer.weights in tables else self._forms.axes(node)
                axis = next((each for each in axes if not self._trial(node, x.dtype, each)), None)
                sharers[layer.weights.constant, axis].append((node, layer, x))
        for (data, axis), users in sharers.items():
            scales = self._forms.measured(self._weight_scales, data, axis)
            for node, layer, x in users:
                least = bias.least_weight_scales(bias.stored_bias(layer), x)
                if x.dtype == I8:
                    least = np.maximum(least, self._forms.least_scales(node))
                scales = np.maximum(scales, least if scales.size > 1 else least.max())
            for node, layer, x in users:
                treatment = treatments[node]._replace(weights={1: weights.symmetric(scales, axis)})
                rounder = self._forms.rounder
                if rounder and rounder.knows(node) and layer.weights not in tables:
                    rounding = InputRounding.WHOLE if x.dtype == I8 else InputRounding.NONE
                    rounded = rounder.rounded(node, Grid(8, axis), rounding, scales=scales)
                    treatment = treatment.with_weights(node, rounded)
                treatments[node] = treatment
            advance()

    def product(self, node: Node) -> Treatment | None:
        if not (self._forms.rounder and is_product(node)) or self._obstacle(node, I8):
            return None
        treatment = as_product(node, self._calibration, self.ranges, self._forms.rounder)
        is_allowed = treatment and not (
            self._options.per_tensor or refusal(self._program, self._target, node, treatment)
        )
        return treatment if is_allowed else None

    def _trial(self, node: Node, dtype: DType, axis: int | None) -> str | None:
        """Why the runtime would refuse the integer op, whatever its scales turn out to be."""
        if not self._target.refusals:
            return None
        any_scale = Encoding.affine(dtype, 1)
        inputs = dict.fromkeys(activations(node), any_scale)
        treatment = Treatment("", scales=Scales(inputs, dict.fromkeys(results(node), any_scale)))
        layer = weights.LayerOperands.of(node)
        if layer and layer.weights.constant:
            count = 1 if axis is None else layer.weights.constant.shape[axis]
            treatment = treatment._replace(weights={1: weights.symmetric(np.ones(count), axis)})
        elif layer:
            inputs[1] = Encoding.affine(I8, 1)
        return refusal(self._program, self._target, node, treatment)
