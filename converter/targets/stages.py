"""The stages that make a program fit its target."""

from __future__ import annotations

from collections.abc import Callable

from converter.errors import ConverterError
from converter.ir import Node, Program
from converter.ir.graph import SEALED
from converter.ops import SPECS, has_effect
from converter.options import Options
from converter.rewrite.driver import apply_rules
from converter.targets import extremes, litert
from converter.targets.copies import (
    defer_branches,
    keep_branches_unequal,
    protect_empty_broadcasts,
    protect_shared_buffers,
    separate_outputs,
)
from converter.targets.emptiness import guard_empty_axes
from converter.targets.hybrid_convolutions import fail_ahead_of_crashes
from converter.targets.loops import steer_loops
from converter.targets.randomness import keep_draws_apart
from converter.targets.repairs.kernels import CUT, LITERT
from converter.targets.repairs.missing_kernels import check_kernels
from converter.targets.sums import protect_integer_sums
from converter.targets.target import Target
from converter.targets.variables import free_resized_variables


def conform(program: Program, target: Target, options: Options) -> None:
    """Repair what the target's kernels would not take, and refuse what has no repair."""
    _prune(program)
    keep_draws_apart(program)
    steer_loops(program)
    target.prepare(program, options)
    if target.is_static:
        _require_static_inputs(program, target)
    guard_empty_axes(program, options)
    free_resized_variables(program)
    extremes.clamp_masked_logits(program)
    extremes.avoid_dividing_by_minus_one(program)
    first = [] if target.has_float16 else [litert.skip_rounding_to_half]
    apply_rules(program, [*first, *extremes.RULES, *litert.RULES, *target.rules])
    _prune(program)
    check_kernels(program, LITERT, CUT)


def finish(program: Program, target: Target) -> None:
    """The steps that wait for the quantizer, which reads trained ranges and rebuilds the graphs."""
    # From here on, quantized nodes are understood.
    _unseal(program, lambda x: x.op in SPECS and not (x.subgraphs or x.unsupported))
    if target.final_rules:
        apply_rules(program, target.final_rules)
    target.finish(program)
    protect_integer_sums(program)
    fail_ahead_of_crashes(program)
    defer_branches(program)
    keep_branches_unequal(program)
    separate_outputs(program)
    protect_empty_broadcasts(program)
    protect_shared_buffers(program)
    _unseal(program, lambda original: True)


def _unseal(program: Program, is_chosen: Callable[[Node], bool]) -> None:
    for node in list(program.nodes):
        if node.op == SEALED and is_chosen(node.options["original"]):
            node.unseal()


def check(program: Program, target: Target) -> None:
    """Refuse a finished program that its target cannot run, and warn of what runs poorly."""
    target.check(program)
    for refusal, flag in target.limits:
        for node in program.nodes:
            if cause := refusal(node):
                raise ConverterError(
                    cause, f"Change {flag}, or {CUT}", node=node.source, op=node.op
                )


def _require_static_inputs(program: Program, target: Target) -> None:
    for signature in program.signatures:
        for port, value in zip(signature.inputs, signature.graph.inputs, strict=True):
            if not value.type.is_static:
                raise ConverterError(
                    f"--target {target.name} needs static shapes, "
                    f"but input {port.key} is {value.type}",
                    f"Pin it with --input-shape {port.key}=SIZES.",
                )


def _prune(program: Program) -> None:
    for graph in reversed(program.graphs):
        graph.prune(has_effect)
