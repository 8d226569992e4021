"""The exceptions that a mode makes by itself, where taking it literally would ruin a model.

Each is a rule of the recipe, so that a written recipe gives the same file without the trials.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable
from typing import NamedTuple

from converter.accuracy.noise import EXACT_DB
from converter.ir import Node, Program
from converter.ops import SPECS
from converter.progress import Advance
from converter.quantize.applying.rewriting import Plan
from converter.quantize.measuring import layer_errors, trial
from converter.quantize.modes import (
    DYNAMIC,
    FLOAT32,
    INT8,
    INT8_PRODUCTS,
    INT16X8,
    WEIGHTS_INT4,
    needs_integers,
)
from converter.quantize.planning.planner import Planner
from converter.quantize.planning.products import is_product
from converter.quantize.recipe import Override, Recipe, layer_of
from converter.quantize.schemes.overflow import holds_shares
from converter.quantize.schemes.trained import has_trained_ranges
from converter.quantize.schemes.weights import is_table, stored_weights

# Below this, an int8 model is tried with float ops around its layers, and they must gain this.
_FAIR_DB = 15
_LEAST_GAIN_DB = 3
# A few calls settle a figure that is this far from the one that matters.
_FEW_CALLS, _CLEAR_DB = 3, 8
# The share of the multiply-adds that an int8 model keeps in static int8.
_LEAST_INTEGER_SHARE = 0.91
# An int4 model gives layers 8 bits until it reaches this, or these many bits for each weight.
_INT4_DB = 14
_BIT_BUDGETS = (4.7, 5.1, 5.8, 6.8)
_CONVOLUTIONS = ("CONV_2D", "TRANSPOSE_CONV")
_WIDE = "one range cannot hold its outliers"


class Protected(NamedTuple):
    recipe: Recipe
    # What was done, for the report.
    note: str | None = None


def without_samples(program: Program, recipe: Recipe) -> Recipe:
    """Spares what is known to be fragile."""
    if recipe.mode != WEIGHTS_INT4:
        return recipe
    why, present = "convolutions need samples to do with 4 bits", {x.op for x in program.nodes}
    convolutions = (Override(DYNAMIC, op=op, reason=why) for op in _CONVOLUTIONS if op in present)
    return recipe.preceded(*_wider_tied_heads(program), *convolutions)


def with_samples(planner: Planner, recipe: Recipe, advance: Advance) -> Protected:
    if recipe.mode == INT8 and not needs_integers(planner.target, planner.options):
        return _around_outliers(planner, recipe, advance)
    if recipe.mode == WEIGHTS_INT4:
        return _with_fragile_tensors_wider(planner, recipe, advance)
    return Protected(recipe)


def int16_advice(planner: Planner, recipe: Recipe, sqnr: float, advance: Advance) -> str | None:
    """For a file that must stay in integers, and is poor in 8 bits."""
    is_bound = recipe.mode == INT8 and needs_integers(planner.target, planner.options)
    if not (is_bound and sqnr < _FAIR_DB and INT16X8 in planner.target.modes):
        return None
    wider = recipe._replace(mode=INT16X8)
    options = dataclasses.replace(planner.options, input_type=FLOAT32, output_type=FLOAT32)
    other = Planner(planner.program, planner.target, options, planner.calibration, wider)
    better = _measured(other, other.plan(wider, advance), sqnr + _LEAST_GAIN_DB, advance)
    if better < sqnr + _LEAST_GAIN_DB:
        return None
    return f"--quantize int16x8 is all integers too, and gives about {better:.0f} dB"


def _only(nodes: Iterable[Node], mode: str, reason: str) -> list[Override]:
    return [Override.only(layer, mode, reason) for layer in dict.fromkeys(map(layer_of, nodes))]


def _wider_tied_heads(program: Program) -> list[Override]:
    layers = filter(is_product, program.nodes)
    heads = (node for node in layers if any(map(is_table, node.operands[1].users)))
    return _only(heads, DYNAMIC, "a head that shares an embedding needs 8 bits")


def _measured(planner: Planner, plan: Plan, threshold: float, advance: Advance) -> float:
    """The worst output's SQNR, only as exactly as it takes to compare it with the threshold."""
    calls, few = planner.calibration.calls, _FEW_CALLS * len(planner.program.signatures)
    with trial(planner, plan, advance) as measure:
        for some in (calls[:few], calls[few:]):
            sqnr = min((each.sqnr_db for each in measure(some).values()), default=EXACT_DB)
            if abs(sqnr - threshold) > _CLEAR_DB:
                break
    return sqnr


def _around_outliers(planner: Planner, recipe: Recipe, advance: Advance) -> Protected:
    if has_trained_ranges(planner.program) or not any(map(is_product, planner.program.nodes)):
        return Protected(recipe)
    plain = _measured(planner, planner.plan(recipe, advance), _FAIR_DB, advance)
    if plain >= _FAIR_DB:
        return Protected(recipe)
    overrides = [Override(INT8_PRODUCTS, reason=_WIDE), *_attention(planner.program)]
    wider = recipe.preceded(*overrides)
    plan, needed = planner.plan(wider, advance), plain + _LEAST_GAIN_DB
    integer = (node for node, treatment in plan.treatments.items() if treatment.scales)
    share = _cost(integer) / max(_cost(planner.program.nodes), 1)
    if not share or _measured(planner, plan, needed, advance) < needed:
        return Protected(recipe)
    return Protected(
        wider,
        f"plain int8 gave {plain:.1f} dB, so only the matrix products are int8 ({share:.0%} of the "
        "multiply-adds), with a range for each channel; --all-integer forbids this",
    )


def _cost(nodes: Iterable[Node]) -> int:
    return sum(cost(node) for node in nodes if node.op in SPECS and (cost := SPECS[node.op].cost))


def _attention(program: Program) -> list[Override]:
    """Products of two activations lose more, so they are int8 only if they are much of the work.

    Those that read a softmax come last, since most of its shares are smaller than one step.
    """
    products = [node for node in program.nodes if node.op == "BATCH_MATMUL"]
    first = [node for node in products if not holds_shares(node.operands[0])]
    layers, total = _cost(filter(is_product, program.nodes)), _cost(program.nodes)
    enough = (x for x in ([], first) if layers + _cost(x) >= _LEAST_INTEGER_SHARE * total)
    return _only(next(enough, products), INT8, _WIDE)


def _with_fragile_tensors_wider(planner: Planner, recipe: Recipe, advance: Advance) -> Protected:
    program = planner.program
    convolutions = (node for node in program.nodes if node.op in _CONVOLUTIONS)
    recipe = recipe.preceded(
        *_only(convolutions, DYNAMIC, "it has no fast kernel for 4 bits"),
        *_wider_tied_heads(program),
    )
    plan = planner.plan(recipe, advance)
    first = sqnr = _measured(planner, plan, _INT4_DB, advance)
    if first >= _INT4_DB:
        return Protected(recipe)
    ranked, bits = _by_noise_for_size(planner, plan)
    result, raised = recipe, 0
    for budget in _BIT_BUDGETS:
        count = sum(each <= budget for each in bits)
        if count > raised and sqnr < _INT4_DB:
            wider = recipe.preceded(*_only(ranked[:count], DYNAMIC, "4 bits lose too much in it"))
            better = _measured(planner, planner.plan(wider, advance), _INT4_DB, advance)
            if better > sqnr + 0.5:
                result, raised, sqnr = wider, count, better
    note = f"4 bits gave {first:.1f} dB, so the {raised} layers that lose most have 8"
    return Protected(result, note if raised else None)


def _by_noise_for_size(planner: Planner, plan: Plan) -> tuple[list[Node], list[float]]:
    """The int4 layers, and the model's bits for each weight were those up to each to have 8."""
    errors = layer_errors(planner, plan)
    sizes, is_narrow = {}, {}
    for node, treatment in plan.treatments.items():
        for data in stored_weights(node).values():
            sizes[data] = data.size
            is_narrow[data] = node if treatment.mode == WEIGHTS_INT4 else None
    narrow = [(node, sizes[data]) for data, node in is_narrow.items() if node]
    narrow.sort(key=lambda each: 10 ** (errors.get(layer_of(each[0]), 99) / 10) * each[1])
    total = sum(sizes.values())
    # Scales take half a bit for each int4 weight.
    start = 8 * total - 3.5 * sum(size for _, size in narrow)
    growth = itertools.accumulate(3.5 * size for _, size in narrow)
    return [node for node, _ in narrow], [(start + each) / total for each in growth]
