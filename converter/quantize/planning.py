"""Deciding, before anything is built, what becomes of each node."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, KeysView, Mapping

import numpy as np

from converter.ir import DType, Node, Program, Value
from converter.ir.types import F32, I8
from converter.ops import Trait, is_op
from converter.options import Options
from converter.progress import Advance
from converter.quantize import bias, obstacles, overflow, rearranging, weights
from converter.quantize.balancing import InputRounding
from converter.quantize.boundary import boundary_encodings
from converter.quantize.calibration import Calibration
from converter.quantize.encodings import Encoding
from converter.quantize.exactness import OF_DECISIONS, exact_nodes, quantized_nodes
from converter.quantize.modes import (
    ACTIVATION_TYPES,
    DYNAMIC,
    FLOAT16,
    FLOAT32,
    INT8_PRODUCTS,
    INT16X8,
    WEIGHTS_INT4,
    WEIGHTS_INT8,
)
from converter.quantize.products import as_product, is_product
from converter.quantize.ranges import Ranges
from converter.quantize.recipe import Override, Recipe
from converter.quantize.rewriting import Plan, alone
from converter.quantize.rounding import Rounder
from converter.quantize.scales import Scales, activations, assign_scales, results
from converter.quantize.trained import has_trained_ranges
from converter.quantize.treatments import ChannelMap, Treatment
from converter.quantize.weight_forms import WeightForms, is_lookup, is_table
from converter.quantize.weights import Grid, LayerOperands
from converter.targets import Target

# A very deep layer's weights may lose three bits, so that their sum fits.
_MOST_COARSENING = 8
_TIED = "it shares its table with a layer, which has a scale for each row"


def _tied_layers(node: Node) -> KeysView[Node]:
    """The layers whose weights are this node's table."""
    return dict.fromkeys(weights.layers_of(node.operands[0]) if is_table(node) else ()).keys()


class Planner:
    """Makes a plan from a recipe. What does not depend on the recipe is worked out once."""

    def __init__(
        self,
        program: Program,
        target: Target,
        options: Options,
        calibration: Calibration,
        recipe: Recipe,
    ) -> None:
        self.program = program
        self.target = target
        self.options = options
        self.calibration = calibration
        self._bits = 16 if INT16X8 in recipe.modes else 8
        self._exact = exact_nodes(program)
        self._quantized = quantized_nodes(program)
        is_trained = has_trained_ranges(program)
        self._weight_scales = weights.trained_scales if is_trained else weights.int8_scales
        # Weights that training rounded are right as they are.
        self._rounder = None if is_trained else Rounder(calibration)
        self._forms = WeightForms(calibration, self._rounder, options.per_tensor)
        has_float_ends = options.input_type == options.output_type == FLOAT32
        is_integer_hardware = DYNAMIC not in target.modes
        # Whether the file is for hardware on which a float op is no way out.
        self.needs_integers = options.all_integer or is_integer_hardware or not has_float_ends

    @functools.cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.program, self.calibration, self._bits)

    def plan(self, recipe: Recipe, advance: Advance = lambda: None) -> Plan:
        rules = {
            node: recipe.override_for(node)
            for node in self.program.nodes
            if not is_op(node, Trait.READS_NO_DATA) and node not in self._quantized
            if any(value.dtype == F32 for value in (*node.operands, *node.outputs))
        }
        integer, reasons = self._integer_treatments(rules, advance)
        treatments: dict[Node, Treatment] = {}
        # Tables go last, since one that a layer also has takes that layer's form.
        for node in sorted(rules, key=is_table):
            rule = rules[node]
            treatment = (
                integer.get(node)
                or (self._product(node) if rule.mode == INT8_PRODUCTS else None)
                or self._tied_table(node, rule.mode, treatments, reasons.get(node))
                or self._float_treatment(node, rule.mode, reasons.get(node))
            )
            is_excepted = rule.mode != recipe.mode and not treatment.scales
            treatments[node] = treatment._replace(reason=rule.reason) if is_excepted else treatment
            if treatment.rounded and node not in integer:
                advance()
        treatments = {node: treatments[node] for node in rules}
        if self.options.input_type == self.options.output_type == FLOAT32:
            return Plan(treatments)
        return Plan(
            treatments, boundary_encodings(self.program, self.options, treatments, self.ranges)
        )

    def _integer_treatments(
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
        tied = [
            node for node in wanted if node not in reasons and _tied_layers(node) & wanted.keys()
        ]
        if not self.needs_integers:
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
                del treatments[node]
        return treatments, reasons

    def _obstacle(self, node: Node, dtype: DType) -> str | None:
        if why := obstacles.kernel_obstacle(node, dtype) or self._exact.get(node):
            return why
        for data in weights.stored_weights(node).values():
            if not np.isfinite(self._forms.measured(weights.int8_scales, data, None)):
                return "its weights are not all finite"
        if dtype == I8 and self._forms.coarsening(node) > _MOST_COARSENING:
            return obstacles.LONG_SUM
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

        def overflows(gain: float) -> bool:
            return outputs[0].scale <= overflow.least_result_scale(node, inputs, step, gain)

        # The first bound spares nearly all layers a reading of their weights.
        return overflows(127 * step * overflow.term_count(node)) and overflows(
            2
            * self._forms.measured(weights.absolute_sums, layer.weights.constant, layer.axis).max()
        )

    def _stranded(self, integer: set[Node]) -> Iterator[Node]:
        entries = {signature.graph for signature in self.program.signatures}
        sides = [
            rearranging.NEUTRAL if name == FLOAT32 else rearranging.FOR
            for name in (self.options.input_type, self.options.output_type)
        ]
        for graph in self.program.graphs:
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
                is_plain = layer.weights in tables or overflow.is_deep(overflow.term_count(node))
                if self._rounder and self._rounder.knows(node) and not is_plain:
                    rounding = InputRounding.WHOLE if x.dtype == I8 else InputRounding.NONE
                    grid = Grid(8, axis)
                    rounded = self._rounder.rounded(node, grid, rounding, scales=scales)
                    treatment = treatment.with_weights(node, rounded)
                treatments[node] = treatment
            advance()

    def _product(self, node: Node) -> Treatment | None:
        if not (self._rounder and is_product(node)) or self._obstacle(node, I8):
            return None
        treatment = as_product(node, self.calibration, self.ranges, self._rounder)
        is_allowed = treatment and not (self.options.per_tensor or self._refusal(node, treatment))
        return treatment if is_allowed else None

    def _tied_table(
        self, node: Node, mode: str, treatments: Mapping[Node, Treatment], reason: str | None
    ) -> Treatment | None:
        """A lookup in the integers that a layer has, if they have as many bits as it would get."""
        if mode in (FLOAT32, FLOAT16) or not is_lookup(node) or node in self._exact:
            return None
        for other in filter(None, map(treatments.get, _tied_layers(node))):
            stored = other.rounded.quantization if other.rounded else other.weights.get(1)
            if not stored or len(stored.scales) == 1:
                continue
            if stored.bits and (mode != WEIGHTS_INT4 or not stored.block_size):
                continue
            factors = other.rounded and other.rounded.balance.factors
            after = None if factors is None else ChannelMap(1 / factors)
            form = WEIGHTS_INT4 if stored.bits else WEIGHTS_INT8
            treatment = Treatment(form, reason, {0: stored}, rounded=other.rounded, after=after)
            if not self._refusal(node, treatment):
                return treatment
        return None

    def _float_treatment(self, node: Node, mode: str, reason: str | None) -> Treatment:
        """An op that cannot compute in integers can often still store its weights as such."""
        mode = DYNAMIC if mode in (*ACTIVATION_TYPES, INT8_PRODUCTS) else mode
        if mode == FLOAT32 or not (weights.stored_weights(node) or mode == FLOAT16):
            return Treatment(FLOAT32, reason)
        if self._exact.get(node) in OF_DECISIONS:
            has_constants = weights.stored_weights(node) or self._forms.halves(node).weights
            return Treatment(FLOAT32, reason or (self._exact[node] if has_constants else None))
        why = self._forms.obstacle(node, mode) if weights.stored_weights(node) else None
        for treatment in () if why else self._forms.of(node, mode):
            if treatment.weights and not (why := self._refusal(node, treatment)):
                return treatment._replace(reason=reason)
        return Treatment(FLOAT32, reason or why)

    def _trial(self, node: Node, dtype: DType, axis: int | None) -> str | None:
        """Why the runtime would refuse the integer op, whatever its scales turn out to be."""
        if not self.target.refusals:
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
        return self._refusal(node, treatment)

    def _refusal(self, node: Node, treatment: Treatment) -> str | None:
        if not self.target.refusals:
            return None
        with alone(self.program, node, treatment) as graph:
            causes = (refusal(each) for each in graph.nodes for refusal in self.target.refusals)
            return next(filter(None, causes), None)
