"""Repairs that wait for the quantizer, since they depend on how the weights are stored."""

from __future__ import annotations

import math

import numpy as np

from converter.ir import Constant, Node, Value
from converter.ir.types import F32, I32
from converter.ops import SPECS
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import ACTIVATION, Const, Op, Rewrite, rule
from converter.targets.gpu.support import MOST_AXES, is_static, is_stored, is_within_reach, obstacle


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


@rule(Op(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"), activated=True))
def add_bias_apart(b: Builder, node: Node) -> Rewrite:
    """A computed bias crashes it, and a dense layer with computed weights loses any bias."""
    bias, is_dense = SPECS[node.op].bias_of(node), node.op == "FULLY_CONNECTED"
    if bias is None or node.out.dtype != F32 or not is_static(node):
        return None
    if is_stored(bias) and (is_stored(node.operands[1]) or not is_dense):
        return None
    zeros = None if is_dense else np.zeros(bias.type.sizes or (), F32)
    product = b.like(node, *node.inputs[:-1], zeros, out=node.out.type, **{ACTIVATION: "NONE"})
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


@rule(Op("CONV_2D", "x", "weights", activated=True))
def stride_first(b: Builder, node: Node, x: Value, weights: Value) -> Rewrite:
    strides = [1, node.options["stride_h"], node.options["stride_w"], 1]
    if not (_becomes_dense(weights) and is_static(node)) or set(strides) == {1}:
        return None
    type = x.type.with_shape((*node.out.shape[:3], x.shape[3]))
    picked = b.STRIDED_SLICE(x, [0] * MOST_AXES, x.type.sizes or (), strides, out=type)
    return b.like(node, picked, *node.inputs[1:], stride_h=1, stride_w=1, out=node.out.type)


def _becomes_dense(weights: Value) -> bool:
    """The accelerator runs such a convolution as a dense layer, without strides or groups."""
    return bool(weights.type.quantization) and weights.shape[1:3] == (1, 1)


def misread_groups(node: Node) -> str | None:
    if node.op != "CONV_2D" or obstacle(node):
        return None
    x, weights = node.operands[:2]
    if x.shape[3] == weights.shape[3] or (is_stored(weights) and not _becomes_dense(weights)):
        return None
    return "the GPU delegate ignores the groups of a convolution with such integer weights"


@rule(Op(("FULLY_CONNECTED", "BATCH_MATMUL"), "x", "weights", activated=True))
def multiply_plain_rows(b: Builder, node: Node, x: Value, weights: Value) -> Rewrite:
    """It merges the leading axes only for weights that are stored as floats."""
    if x.rank <= 2 or weights.rank != 2 or not is_within_reach(node):
        return None
    if node.op == "FULLY_CONNECTED":
        is_merged = node.out.rank == 2 and bool(weights.type.quantization)
    else:
        is_merged = not (is_stored(weights) or node.options["adj_x"])
    if not is_merged:
        return None
    *leading, columns = node.out.type.sizes or ()
    count = math.prod(leading)
    rows = b.reshape(x, [count, -1])
    product = b.like(node, rows, *node.inputs[1:], out=node.out.type.with_shape((count, columns)))
    return b.reshape(product, [*leading, columns])


RULES = [
    expand_weights_in_four_axes,
    add_bias_apart,
    repeat_channels_first,
    stride_first,
    multiply_plain_rows,
]
