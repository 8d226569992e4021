"""Spellings of a quantized model that keep it in XNNPACK's fast kernels."""

from __future__ import annotations

import numpy as np

from converter.ir import Constant, Node, Program, Value
from converter.ir.types import I8
from converter.optimize.depthwise import split_large_depthwise
from converter.optimize.fastest_forms import reuse_difference
from converter.options import Options
from converter.quantize.modes import needs_integers
from converter.quantize.schemes.encodings import Encoding, Range
from converter.quantize.schemes.overflow import least_result_scale
from converter.quantize.schemes.trained import has_trained_ranges
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Op, Rewrite, Rule, rule
from converter.targets import Target

_UP_TO_SIX, _UP_TO_ONE = (Encoding.covering(Range(0, top), I8) for top in (6, 1))


def is_for_xnnpack(target: Target, options: Options) -> bool:
    """A file that must stay in integers may be for an accelerator, which has its own kernels."""
    return target.has_xnnpack and not (options.no_optimize or needs_integers(target, options))


def speed_rules(program: Program, target: Target, options: Options) -> list[Rule]:
    """For the optimizer. Training left no ranges for the tensors that they add."""
    is_free = is_for_xnnpack(target, options) and not has_trained_ranges(program)
    return [split_large_depthwise, reuse_difference] if is_free else []


@rule(Op("HARD_SWISH", "x"))
def gate_by_multiplying(b: Builder, node: Node, x: Value) -> Rewrite:
    """XNNPACK has no int8 HARD_SWISH. Spelled out after planning, it keeps the op's own ranges."""
    if x.dtype != I8:
        return None
    shifted = b.ADD(
        x, _exactly(b, 3), out=_UP_TO_SIX.type_for(x), fused_activation_function="RELU6"
    )
    gate = b.MUL(shifted, _exactly(b, 1 / 6), out=_UP_TO_ONE.type_for(x))
    result = b.MUL(x, gate, out=node.out.type)
    return result if _fits(shifted) and _fits(result) else None


def _exactly(b: Builder, number: float) -> Value:
    quantization = Encoding.affine(I8, number / 127).quantization
    return b.program.constant(Constant.of(np.array(127, I8)), quantization)


def _fits(result: Value) -> bool:
    assert result.producer
    inputs = dict(enumerate(map(Encoding.of, result.producer.operands)))
    return Encoding.of(result).scale > least_result_scale(result.producer, inputs)


INTEGER_RULES = [gate_by_multiplying]
