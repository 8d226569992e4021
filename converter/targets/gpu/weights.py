"""Repairs that wait for the quantizer, since they depend on how the weights are stored."""

from __future__ import annotations

import numpy as np

from converter.ir import Constant, Node, Value
from converter.ir.types import F32, I32
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import ACTIVATION, Const, Op, Rewrite, rule
from converter.targets.gpu.support import MOST_AXES, is_static, is_stored


@rule(Op("DEQUANTIZE", Const("stored")))
def expand_weights_in_four_axes(b: Builder, node: Node, stored: Value) -> Rewrite:
    """With fewer, the accelerator mistakes their layout, and refuses the whole model."""
    quantization, data = stored.type.quantization, stored.constant
    if not (quantization and data and 0 < stored.rank < MOST_AXES) or quantization.bits == 4:
        return None
    added = MOST_AXES - stored.rank
    shape = (data.shape[0], *[1] * added, *data.shape[1:])
    lifted = Constant.derived(
        ("lift", shape), [data], data.dtype, shape, lambda x: x.reshape(shape)
    )
    quantization = quantization._replace(axis=quantization.axis and quantization.axis + added)
    return b.reshape(b.DEQUANTIZE(b.program.constant(lifted, quantization)), data.shape)


@rule(Op("FULLY_CONNECTED", "x", "weights", "bias", activated=True))
def add_bias_apart(b: Builder, node: Node, x: Value, weights: Value, bias: Value | None) -> Rewrite:
    """The accelerator would drop it."""
    if bias is None or is_stored(weights) or node.out.dtype != F32:
        return None
    product = b.like(node, x, weights, None, **{ACTIVATION: "NONE"})
    return b.ADD(product, bias, **{ACTIVATION: node.options[ACTIVATION]})


@rule(Op("DEPTHWISE_CONV_2D", "x", "weights", activated=True))
def repeat_channels_first(b: Builder, node: Node, x: Value, weights: Value) -> Rewrite:
    """With a multiplier, the accelerator mixes up a 1x1 kernel, and crashes on a computed one."""
    is_read_right = is_stored(weights) and weights.shape[1:3] != (1, 1)
    if is_read_right or not is_static(node) or x.shape[-1] == weights.shape[-1]:
        return None
    given, wanted = ((each.type.sizes or ())[-1] for each in (x, weights))
    sources = np.arange(wanted, dtype=I32) // (wanted // given)
    repeated = b.GATHER(x, sources, axis=3, out=x.type.with_shape((*x.shape[:3], wanted)))
    return b.like(node, repeated, *node.inputs[1:], depth_multiplier=1, out=node.out.type)


RULES = [expand_weights_in_four_axes, add_bias_apart, repeat_channels_first]
