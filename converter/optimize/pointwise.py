"""Layers that treat each pixel or token alone, and so can take in what precedes them."""

from __future__ import annotations

from converter.ir import Node, Value
from converter.optimize.activations import activated
from converter.optimize.costs import LEAST_SAVING, NO_SAVING, PASS, elements
from converter.optimize.layers import SHARED, UNTAME, bias_of, has_constant_parameters, is_tame
from converter.optimize.queries import ROUNDED, float_rule, has_type_of, is_rounded_soon, size_of
from converter.optimize.reshapes import has_constant_shape, reshape_to
from converter.optimize.windows import strides_of, window_of
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import ACTIVATION, Const, Decline, Either, Op, Rewrite

LAYERS = ("FULLY_CONNECTED", "CONV_2D")


def channels_of(x: Value) -> int:
    return size_of(x, -1)


def _mixes_all_channels(node: Node) -> bool:
    if node.op not in LAYERS or not has_constant_parameters(node):
        return False
    x, weights = node.operands[:2]
    if not (x.type.dims and node.out.type.dims and elements(weights)):
        return False
    return x.shape[-1] == weights.shape[-1] and x.rank == node.out.rank


def is_pointwise(node: Node) -> bool:
    if not _mixes_all_channels(node):
        return False
    return node.op == "FULLY_CONNECTED" or window_of(node) == strides_of(node) == (1, 1)


def refusal_to_regroup(layer: Node) -> Decline | None:
    """Why the layer should keep its weights as they are, and the order of its sums."""
    if len(layer.operands[1].uses) > 1:
        return SHARED
    return ROUNDED if is_rounded_soon(layer.out) else None


def _matrix(b: Builder, layer: Node) -> Value:
    return b.reshape(layer.operands[1], [channels_of(layer.out), -1])


_FIRST = Op(LAYERS, bind="first", sole_use=True)


@float_rule(Op(LAYERS, Either(_FIRST, Op("RESHAPE", _FIRST, sole_use=True)), activated=True))
def merge_linear_layers(b: Builder, second: Node, first: Node) -> Rewrite:
    """Without an activation between them, two layers are one, which may have fewer weights."""
    if not (_mixes_all_channels(first) and is_pointwise(second)):
        return None
    x, weights = first.operands[:2]
    between, count = channels_of(first.out), channels_of(second.out)
    if between != channels_of(second.operands[0]) or not has_constant_shape(second.out.type):
        return None
    depth, places = elements(weights) // between, elements(first.out) // between
    if places * (between * (depth + count) - depth * count) < LEAST_SAVING:
        return NO_SAVING
    if refusal := refusal_to_regroup(first) or refusal_to_regroup(second):
        return refusal
    if not (is_tame(first) and is_tame(second)):
        return UNTAME
    outer, bias = _matrix(b, second), bias_of(second)
    sizes = [count, *(weights.type.sizes or ())[1:]]
    merged = b.reshape(b.BATCH_MATMUL(outer, _matrix(b, first)), sizes)
    if shift := bias_of(first):
        bias = b.reshape(b.FULLY_CONNECTED(b.reshape(shift, [1, -1]), outer, bias), [-1])
    result = b.like(first, x, merged, bias, fused_activation_function=second.options[ACTIVATION])
    return reshape_to(b, result, second.out.type)


@float_rule(Op("CONV_2D", Op("MUL", "x", "gate", sole_use=True), Const("weights"), activated=True))
def gate_the_weights(b: Builder, layer: Node, x: Value, gate: Value, weights: Value) -> Rewrite:
    """Squeeze-and-excite scales the channels of an image, which outnumbers the layer's weights."""
    if not (is_pointwise(layer) and has_type_of(layer.operands[0], x)):
        return None
    batch, height, width, depth = x.type.sizes or ()
    if gate.constant or gate.shape != (x.shape[0], 1, 1, depth) or min(height, width) < 1:
        return None
    # The weights are scaled and packed on each call, and the bias takes a pass of its own.
    if PASS * (elements(x) - 2 * (elements(weights) + elements(layer.out))) < LEAST_SAVING:
        return NO_SAVING
    if refusal := refusal_to_regroup(layer):
        return refusal
    gated = b.MUL(b.reshape(gate, [batch, depth, 1]), b.transpose(_matrix(b, layer), [1, 0]))
    pixels = b.reshape(x, [batch, height * width, depth])
    result, bias = reshape_to(b, b.BATCH_MATMUL(pixels, gated), layer.out.type), bias_of(layer)
    return activated(b, b.ADD(result, bias) if bias else result, layer)


RULES = [merge_linear_layers, gate_the_weights]
