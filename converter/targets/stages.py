"""The stages that make a program fit its target."""

from __future__ import annotations

from converter.errors import ConverterError
from converter.ir import Node, Program, Value
from converter.ir.types import F16
from converter.ops import has_effect
from converter.options import Options
from converter.rewrite.builder import Builder
from converter.rewrite.driver import apply_rules
from converter.rewrite.patterns import Op, Rewrite, Rule, rule
from converter.targets import gpu, litert, micro, releases
from converter.targets.copies import defer_branches, protect_shared_buffers, separate_outputs
from converter.targets.emptiness import guard_empty_axes
from converter.targets.repairs.fitting import check_kernels
from converter.targets.repairs.formulas import fake_quant
from converter.targets.repairs.kernels import LITERT

_CUT = "cut the graph ahead of this node with --output-tensor."
# The first runtime that casts to float16.
_HALF_CASTS = (2, 12)


def conform(program: Program, options: Options) -> None:
    """Repair what the target's kernels would not take, and refuse what has no repair."""
    _prune(program)
    if options.target == "micro":
        micro.prepare(program, options)
    if options.target != "cpu":
        _require_static_inputs(program, options.target)
    guard_empty_axes(program)
    apply_rules(program, _rules(options))
    _prune(program)
    check_kernels(program, LITERT, _CUT)
    if not (options.quantize or options.recipe):
        finish(program, options)


def finish(program: Program, options: Options) -> None:
    """The steps that wait for the quantizer, which reads trained ranges and rebuilds the graphs."""
    if options.target != "cpu":
        apply_rules(program, [_round_arithmetically])
    defer_branches(program)
    separate_outputs(program)
    protect_shared_buffers(program)


def check_target(program: Program, options: Options) -> None:
    """Refuse a finished program that its target cannot run, and warn of what runs poorly."""
    if options.target == "micro":
        check_kernels(program, micro.KERNELS, f"use --target cpu, or {_CUT}")
        micro.check(program)
    if options.target == "gpu":
        gpu.check(program)
    for node in program.nodes if options.target == "micro" or options.runtime_version else ():
        if cause := _hard_refusal(node, options):
            flag = "--runtime-version" if options.runtime_version else "--target"
            raise ConverterError(cause, f"Change {flag}, or {_CUT}", node=node.source, op=node.op)


def refusal(node: Node, options: Options) -> str | None:
    """Why the target would not take this node, which may be quantized."""
    is_lost_to_gpu = options.target == "gpu" and node.op in {*gpu.OPS, "EMBEDDING_LOOKUP"}
    return _hard_refusal(node, options) or (gpu.refusal(node) if is_lost_to_gpu else None)


def _hard_refusal(node: Node, options: Options) -> str | None:
    if options.runtime_version and (cause := releases.refusal(node, options.runtime_version)):
        return cause
    return micro.refusal(node) if options.target == "micro" else None


def _rules(options: Options) -> list[Rule]:
    """LiteRT's limits hold for every target, so that any file also runs there."""
    for_target = {"micro": micro.RULES, "gpu": gpu.RULES}.get(options.target, [])
    for_release = releases.rules(options.runtime_version) if options.runtime_version else []
    has_half = options.target == "cpu" and (options.runtime_version or _HALF_CASTS) >= _HALF_CASTS
    first = [] if has_half else [_skip_rounding_to_half]
    return [*first, *litert.RULES, *for_target, *for_release]


@rule(Op("CAST", Op("CAST", "x", bind="first")))
def _skip_rounding_to_half(b: Builder, node: Node, first: Node, x: Value) -> Rewrite:
    return b.cast(x, node.out.dtype) if first.out.dtype == F16 else None


@rule(Op("FAKE_QUANT"))
def _round_arithmetically(b: Builder, node: Node) -> Rewrite:
    return fake_quant(b, node)


def _require_static_inputs(program: Program, target: str) -> None:
    for signature in program.signatures:
        for port, value in zip(signature.inputs, signature.graph.inputs, strict=True):
            if not value.type.is_static:
                raise ConverterError(
                    f"--target {target} needs static shapes, but input {port.key} is {value.type}",
                    f"Pin it with --input-shape {port.key}=SIZES.",
                )


def _prune(program: Program) -> None:
    for graph in reversed(program.graphs):
        graph.prune(has_effect)
