"""Spellings of a quantized model that keep it in XNNPACK's fast kernels."""

from __future__ import annotations

import numpy as np

from converter.ir import Constant, Node, Program, Value
from converter.ir.types import I8
from converter.ops.versions import OLD_RANK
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


def _hard_swish(b: Builder, node: Node, x: Value) -> list[Value]:
    shifted = _clamped(b, x, _UP_TO_SIX, "RELU6", _exactly(b, 3))
    gate = b.MUL(shifted, _exactly(b, 1 / 6), out=_UP_TO_ONE.type_for(x))
    return [shifted, b.MUL(x, gate, out=node.out.type)]


def _relu(b: Builder, node: Node, x: Value) -> list[Value]:
    return [_clamped(b, x, Encoding.of(node.out), node.op)]


def _prelu(b: Builder, node: Node, x: Value) -> list[Value]:
    """Of the two parts one is always zero, so each element is rounded only once."""
    above = _clamped(b, x, Encoding.of(x), "RELU")
    below = _clamped(b, x, Encoding.affine(I8, Encoding.of(x).scale, zero_point=127), "NONE")
    sloped = b.MUL(below, node.operands[1], out=node.out.type)
    return [sloped, b.ADD(above, sloped, out=node.out.type)]


# XNNPACK has these only in float. Each gives the steps that could overflow, and the result last.
_SPELLINGS = {
    "HARD_SWISH": _hard_swish,
    "PRELU": _prelu,
    **dict.fromkeys(("RELU", "RELU6", "RELU_N1_TO_1"), _relu),
}


@rule(Op(tuple(_SPELLINGS), "x"))
def spell_activation(b: Builder, node: Node, x: Value) -> Rewrite:
    """Applied after planning, so that the op's own ranges hold."""
    if x.dtype != I8 or not x.type.quantization or x.type.dims is None or x.rank > OLD_RANK:
        return None
    steps = _SPELLINGS[node.op](b, node, x)
    return steps[-1] if all(map(_fits, steps)) else None


def _clamped(
    b: Builder, x: Value, encoding: Encoding, activation: str, addend: Value | None = None
) -> Value:
    addend = addend or _stored(b, 0, encoding.scale)
    return b.ADD(x, addend, out=encoding.type_for(x), fused_activation_function=activation)


def _exactly(b: Builder, number: float) -> Value:
    return _stored(b, 127, number / 127)


def _stored(b: Builder, steps: int, scale: float) -> Value:
    quantization = Encoding.affine(I8, scale).quantization
    return b.program.constant(Constant.of(np.array(steps, I8)), quantization)


def _fits(result: Value) -> bool:
    assert result.producer
    inputs = dict(enumerate(map(Encoding.of, result.producer.operands)))
    return Encoding.of(result).scale > least_result_scale(result.producer, inputs)


INTEGER_RULES = [spell_activation]
