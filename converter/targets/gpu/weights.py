"""Layers whose weights are computed, as those that the quantizer stores as integers are."""

from __future__ import annotations

from converter.ir import Constant, Node, Value
from converter.ir.types import F32
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import ACTIVATION, Const, Op, Rewrite, rule
from converter.targets.gpu.support import MOST_AXES, is_stored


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


RULES = [expand_weights_in_four_axes, add_bias_apart]
