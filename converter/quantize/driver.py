"""Quantizing a program: calibrate, plan, measure, apply."""

from __future__ import annotations

import math

from converter.errors import ConverterError, UsageError, listing
from converter.ir import Program
from converter.options import AUTOMATIC_MODE, Options
from converter.progress import Progress
from converter.quantize import protection
from converter.quantize.algorithms.rules import rules_for
from converter.quantize.algorithms.smoothing import rescalable_values, smooth
from converter.quantize.applying.loops import carry_integers
from converter.quantize.applying.rewriting import Plan, rewrite
from converter.quantize.calibration.observations import Calibration, Need
from converter.quantize.calibration.run import calibrate
from converter.quantize.measuring import file_accuracy, layer_errors
from converter.quantize.modes import (
    ACTIVATION_TYPES,
    DYNAMIC,
    FLOAT16,
    FLOAT32,
    INT8,
    INT8_PRODUCTS,
    INT16X8,
    WEIGHTS_INT4,
)
from converter.quantize.planning.obstacles import NO_RANGE
from converter.quantize.planning.planner import Planner
from converter.quantize.planning.products import is_product
from converter.quantize.recipe import Override, Recipe, layer_of, read_recipe
from converter.quantize.report import FloatOp, LayerError, OutputError, QuantizationReport
from converter.quantize.schemes.trained import has_trained_ranges
from converter.quantize.search import search
from converter.rewrite.driver import apply_rules
from converter.targets import Target

# Below this, an output is more noise than a user can have meant to ship.
_POOR_DB = 10
_BOUNDARY_MODES = {"int8": INT8, "uint8": INT8, "int16": INT16X8}


def quantize(
    program: Program, target: Target, options: Options, progress: Progress
) -> QuantizationReport:
    asked = _recipe(program, target, options)
    # A recipe is followed to the letter.
    protects = not options.recipe
    if protects and not options.calibration:
        asked = protection.without_samples(program, asked)
    if not (options.per_tensor or options.no_optimize):
        apply_rules(program, rules_for(asked))
    _warn_of_idle_rules(program, asked)
    calibration = _calibrate(program, options, asked, progress)
    planner, calls = Planner(program, target, options, calibration, asked), calibration.calls
    note = None
    with progress("quantizing", None) as advance:
        if protects and calls:
            asked, note = protection.with_samples(planner, asked, advance)
        recipe, plan = asked, planner.plan(asked, advance)
    if options.min_sqnr is not None:
        with progress("searching", None) as advance:
            recipe = search(planner, asked, options.min_sqnr, advance)
        plan = planner.plan(recipe)
    accuracies, runtime = file_accuracy(planner, plan, progress) if calls else ({}, None)
    outputs = [
        OutputError(*names, round(x.sqnr_db, 2), x.agreement, x.cosine, round(x.doubt_db, 2))
        for names, x in accuracies.items()
    ]
    worst = min((output.sqnr_db for output in outputs), default=math.inf)
    poor = [output for output in outputs if output.sqnr_db < _POOR_DB]
    with progress("explaining the error", None) as advance:
        note = note or protection.int16_advice(planner, recipe, worst, advance)
        layers = _layers(planner, plan) if calls and (poor or options.report) else []
    report = QuantizationReport(
        mode=recipe.mode,
        float_ops=_float_ops(plan),
        outputs=outputs,
        layers=layers,
        measured_calls=len(calls),
        raised=len(recipe.overrides) - len(asked.overrides),
        recipe=recipe.to_toml(),
        is_held_out=bool(calls) and calibration.is_held_out,
        runtime=runtime,
        notes=[note] if note else [],
    )
    _warn(program, report, poor)
    if options.min_sqnr is not None and not report.is_held_out:
        program.warn(
            "--min-sqnr was reached only on calls that also calibrated the model, so new inputs "
            "may fall short of it. Give more samples that differ, and validate on others."
        )
    if options.all_integer and report.float_ops:
        left = listing((f"{each.name} ({each.reason})" for each in report.float_ops), 4)
        program.warn(f"only integer ops were asked for, but these stay in float: {left}.")
    _apply(program, plan)
    if target.has_arena:
        carry_integers(program, target)
    return report


def _recipe(program: Program, target: Target, options: Options) -> Recipe:
    mode = options.quantize
    if mode == AUTOMATIC_MODE:
        mode = INT8 if options.calibration or has_trained_ranges(program) else DYNAMIC
    recipe = read_recipe(options.recipe, mode) if options.recipe else Recipe(mode or FLOAT32)
    kept = (Override(FLOAT32, name, reason="--keep-float says so") for name in options.keep_float)
    recipe = recipe.extended(*kept)
    _check_options(target, options, recipe)
    return recipe


def _warn_of_idle_rules(program: Program, recipe: Recipe) -> None:
    for rule in recipe.overrides:
        if not any(map(rule.matches, program.nodes)):
            names = dict.fromkeys(node.source for node in program.nodes if node.source)
            program.warn(
                f"no {rule.op or 'op'} has a name that matches {rule.name}, so none becomes "
                f"{rule.mode} by it. The names are {listing(names, 6)}."
            )


def _check_options(target: Target, options: Options, recipe: Recipe) -> None:
    for side, name in (("input", options.input_type), ("output", options.output_type)):
        if name != FLOAT32 and _BOUNDARY_MODES[name] not in recipe.modes:
            raise UsageError(
                f"--{side}-type {name} does not fit the mode {recipe.mode}",
                f"Use --quantize {_BOUNDARY_MODES[name]}.",
            )
    if options.all_integer and recipe.mode not in ACTIVATION_TYPES:
        raise UsageError(
            f"--all-integer does not fit the mode {recipe.mode}", "Use --quantize int8 or int16x8."
        )
    if recipe.mode not in (FLOAT32, *target.modes):
        raise UsageError(
            f"the mode {recipe.mode} does not fit --target {target.name}, "
            "which has no kernels for it",
            f"Use --quantize {' or '.join(target.modes)}.",
        )


def _calibrate(
    program: Program, options: Options, recipe: Recipe, progress: Progress
) -> Calibration:
    is_integer = not recipe.modes.isdisjoint({*ACTIVATION_TYPES, INT8_PRODUCTS})
    is_trained = has_trained_ranges(program)
    if not options.calibration and options.min_sqnr is not None:
        raise UsageError("--min-sqnr needs samples to measure on", "Add --calibration PATH.")
    if not options.calibration and is_integer and not is_trained:
        raise ConverterError(
            "integer activations need samples, since training left no ranges in this model",
            "Add --calibration PATH with typical inputs, or use --quantize dynamic.",
        )
    is_unaided = recipe.modes <= {FLOAT32, FLOAT16}
    need = Need.RANGES if is_integer else Need.ANSWERS if is_unaided else Need.WEIGHTS
    may_smooth = INT8 in recipe.modes and not (is_trained or options.per_tensor)
    watched = [node.out for node in program.nodes if is_integer and is_product(node)]
    watched += rescalable_values(program) if may_smooth else []
    calibration = calibrate(program, options.calibration, progress, need, watched)
    if may_smooth:
        smooth(program, calibration)
    return calibration


def _float_ops(plan: Plan) -> list[FloatOp]:
    found = (
        FloatOp(node.source, node.op, treatment.mode, treatment.reason)
        for node, treatment in plan.treatments.items()
        if treatment.reason
    )
    return list(dict.fromkeys(found))


def _layers(planner: Planner, plan: Plan) -> list[LayerError]:
    modes = {
        layer_of(node): treatment.mode
        for node, treatment in plan.treatments.items()
        if treatment.changes
    }
    errors = layer_errors(planner, plan)
    return [LayerError(*layer, modes[layer], round(sqnr, 2)) for layer, sqnr in errors.items()]


def _warn(program: Program, report: QuantizationReport, poor: list[OutputError]) -> None:
    if report.mode == WEIGHTS_INT4 and not report.measured_calls:
        program.warn(
            "the result is unmeasured, and 4 bits ruin some models. "
            "Give samples with --calibration, which also make it more accurate."
        )
    if unranged := dict.fromkeys(x.name for x in report.float_ops if x.reason == NO_RANGE):
        program.warn(
            f"these ops stay in float, since a tensor of theirs has no range: {listing(unranged)}. "
            "Give samples that reach them with --calibration."
        )
    if poor:
        outputs = listing(f"{each.name} ({each.sqnr_db:.1f} dB)" for each in poor)
        worst = sorted(report.layers, key=lambda layer: layer.sqnr_db)[:3]
        layers = listing(f"{each.name} ({each.op}, {each.sqnr_db:.1f} dB)" for each in worst)
        advice = "".join(f" Note that {note}." for note in report.notes)
        program.warn(
            f"quantizing leaves an SQNR below {_POOR_DB} dB, which is mostly noise, in {outputs}. "
            f"The worst layers are {layers}. Add --min-sqnr 20 to give precision to the layers "
            f"that need it, or name them with --keep-float.{advice}"
        )


def _apply(program: Program, plan: Plan) -> None:
    old = program.graphs
    program.signatures = rewrite(program, plan)
    for graph in old:
        graph.discard()
