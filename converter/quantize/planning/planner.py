"""Deciding, before anything is built, what becomes of each node."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from converter.ir import Node, Program
from converter.ir.types import F32
from converter.ops import Trait, is_op
from converter.options import Options
from converter.progress import Advance
from converter.quantize.algorithms.rounding import Rounder
from converter.quantize.applying.rewriting import Plan, refusal
from converter.quantize.applying.speedups import INTEGER_RULES, is_for_xnnpack
from converter.quantize.applying.treatments import Treatment
from converter.quantize.calibration.observations import Calibration
from converter.quantize.calibration.ranges import Ranges
from converter.quantize.modes import (
    ACTIVATION_TYPES,
    DYNAMIC,
    FLOAT16,
    FLOAT32,
    INT8_PRODUCTS,
    INT16X8,
)
from converter.quantize.planning.boundary import boundary_encodings
from converter.quantize.planning.exactness import OF_DECISIONS, exact_nodes, quantized_nodes
from converter.quantize.planning.integers import IntegerPlanner
from converter.quantize.planning.poles import epsilons, positive_layers, zero_keeping_layers
from converter.quantize.planning.tied import tied_table
from converter.quantize.planning.weight_forms import WeightForms
from converter.quantize.recipe import Recipe
from converter.quantize.schemes import weights
from converter.quantize.schemes.trained import has_trained_ranges
from converter.quantize.schemes.weights import is_table
from converter.targets import Target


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
        self._exact = exact_nodes(program)
        self._quantized = quantized_nodes(program)
        self._positive = positive_layers(program)
        spared = self._positive | zero_keeping_layers(program)
        # Weights that training rounded are right as they are.
        rounder = None if has_trained_ranges(program) else Rounder(calibration, spared)
        self._forms = WeightForms(calibration, rounder, options.per_tensor)
        bits = 16 if INT16X8 in recipe.modes else 8
        self._integers = IntegerPlanner(program, target, options, self._forms, self._exact, bits)

    @property
    def ranges(self) -> Ranges:
        return self._integers.ranges

    def plan(self, recipe: Recipe, advance: Advance = lambda: None) -> Plan:
        rules = {
            node: recipe.override_for(node)
            for node in self.program.nodes
            if not is_op(node, Trait.READS_NO_DATA) and node not in self._quantized
            if any(value.dtype == F32 for value in (*node.operands, *node.outputs))
        }
        integer, reasons = self._integers.treatments(rules, advance)
        treatments: dict[Node, Treatment] = {}
        # Tables go last, since one that a layer also has takes that layer's form.
        for node in sorted(rules, key=is_table):
            rule = rules[node]
            treatment = (
                integer.get(node)
                or (self._integers.product(node) if rule.mode == INT8_PRODUCTS else None)
                or self._float_treatment(node, rule.mode, reasons.get(node), treatments)
            )
            if integer and not treatment.scales:
                treatment = treatment._replace(epsilons=epsilons(node, integer, self.ranges))
            is_excepted = rule.mode != recipe.mode and not treatment.scales
            treatments[node] = treatment._replace(reason=rule.reason) if is_excepted else treatment
            if treatment.rounded and node not in integer:
                advance()
        treatments = {node: treatments[node] for node in rules}
        boundary = {}
        if not self.options.input_type == self.options.output_type == FLOAT32:
            boundary = boundary_encodings(self.program, self.options, treatments, self.ranges)
        is_respelled = integer and is_for_xnnpack(self.target, self.options)
        return Plan(treatments, boundary, INTEGER_RULES if is_respelled else ())

    def _float_treatment(
        self, node: Node, mode: str, reason: str | None, others: Mapping[Node, Treatment]
    ) -> Treatment:
        """An op that cannot compute in integers can often still store its weights as such."""
        mode = DYNAMIC if mode in (*ACTIVATION_TYPES, INT8_PRODUCTS) else mode
        if mode == FLOAT32 or not (weights.stored_weights(node) or mode == FLOAT16):
            return Treatment(FLOAT32, reason)
        if self._exact.get(node) in OF_DECISIONS:
            has_constants = weights.stored_weights(node) or self._forms.halves(node).weights
            return Treatment(FLOAT32, reason or (self._exact[node] if has_constants else None))
        if node in self._positive and mode != FLOAT16:
            return Treatment(
                FLOAT32, reason or "a logarithm, root or divisor needs its smallest results"
            )
        why = self._forms.obstacle(node, mode) if weights.stored_weights(node) else None
        forms = itertools.chain(tied_table(node, mode, others), self._forms.of(node, mode))
        for treatment in () if why else forms:
            if treatment.weights and not (
                why := refusal(self.program, self.target, node, treatment)
            ):
                return treatment._replace(reason=reason)
        return Treatment(FLOAT32, reason or why)
