"""Rules that make a model smaller and faster without changing its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from converter.ir import Program
from converter.ops import has_effect
from converter.optimize import (
    activations,
    approximations,
    arithmetic,
    dilation,
    fastest_forms,
    gates,
    identities,
    layers,
    matmuls,
    normalization,
    reductions,
    reshapes,
    slices,
    stacks,
    transposes,
    windows,
)
from converter.optimize.loops import optimize_loops
from converter.optimize.merging import merge_duplicates
from converter.optimize.shapes import share_sizes
from converter.options import Options
from converter.rewrite.driver import RuleLog, apply_rules
from converter.rewrite.patterns import Rule

_SIMPLIFY = [
    *identities.RULES,
    *gates.RULES,
    *activations.RULES,
    *reductions.RULES,
    *arithmetic.RULES,
    *reshapes.RULES,
    *stacks.RULES,
    *transposes.RULES,
    *windows.RULES,
    *dilation.RULES,
    *matmuls.RULES,
    *normalization.RULES,
]
_FINISH = [
    *fastest_forms.EARLY_RULES,
    *reshapes.RULES,
    transposes.transpose_by_reshaping,
    transposes.pad_after_transpose,
    windows.fold_padding,
    activations.fuse_activation,
]


def optimize(
    program: Program,
    options: Options,
    speed_rules: Sequence[Rule],
    log: RuleLog,
    *,
    speed_passes: Sequence[Callable[[Program], int]] = (),
    saves_memory: bool = False,
) -> None:
    """The speed rules, and for floats the passes, come last and depend on the target's kernels."""
    optimize_loops(program, options, saves_memory)
    if options.no_optimize:
        return
    for graph in program.graphs:
        graph.prune(has_effect)
        log.fired[share_sizes.__name__] += share_sizes(program, graph)
    _merge(program, log)
    for rules in _phases(options.is_quantized, speed_rules):
        if apply_rules(program, rules, log):
            _merge(program, log)
    if any(node.op == "READ_VARIABLE" for node in program.nodes):
        from converter.optimize.caches import optimize_caches

        optimize_caches(program, log)
    for rewrite in () if options.is_quantized else speed_passes:
        log.fired[rewrite.__name__] += rewrite(program)


def _phases(is_quantized: bool, speed_rules: Sequence[Rule]) -> list[Sequence[Rule]]:
    """Each phase ends in every graph before the next starts, so shared weights change alike."""
    # A scale that moves into the weights' columns would spread their range before it is quantized.
    inputs = [] if is_quantized else layers.INPUT_PHASES
    return [
        [reshapes.keep_leading_axes, *reductions.EARLY_RULES, *approximations.RULES],
        _SIMPLIFY,
        [*_SIMPLIFY, *layers.OUTPUT_RULES],
        *inputs,
        [*slices.RULES, windows.pool_before_pointwise, matmuls.fold_transpose_into_weights],
        _FINISH,
        [*speed_rules, *fastest_forms.QUANTIZED_RULES] if is_quantized else speed_rules,
    ]


def _merge(program: Program, log: RuleLog) -> None:
    log.fired[merge_duplicates.__name__] += sum(map(merge_duplicates, program.graphs))
