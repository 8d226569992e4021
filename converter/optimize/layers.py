"""Folding the scales and shifts on either side of a dense layer or convolution into it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from converter.ir import Node, Value
from converter.ops import SPECS
from converter.optimize.arithmetic import LARGEST_REGROUPED_TERM
from converter.optimize.queries import (
    float_rule,
    has_type_of,
    is_float,
    is_per_channel,
    is_within,
    sole_user,
)
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Const, Decline, Either, Op, Rewrite, is_activated

# The last axis of their weights runs over the input's channels.
_INPUT_CHANNELS_LAST = ("FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D")

# Scaled weights must stay far from overflow.
_LARGEST_FACTOR = 1e12
# w(x + c) as wx + wc loses the digits by which c exceeds x + c, as when c centres a timestamp.
_LARGEST_INPUT_SHIFT = 16.0
# Changing more weights slows the conversion, and saves under a hundredth of the layer's time.
_MOST_WEIGHTS_FOR_INPUT = 2**20
_MOST_MIXED_WEIGHTS = 2**22
# A filter with no more magnitudes than this was designed, or trained to give whole numbers.
_FEW_MAGNITUDES = 16

_NOT_PER_CHANNEL = Decline("the constant is not one value per channel")
_TOO_LARGE = Decline("the constant is so large that precision would be lost")
SHARED = Decline("shared weights would be stored twice")
UNTAME = Decline("the weights are too many, too large or too regular to mix")

_LAYER = Op(tuple(name for name, spec in SPECS.items() if spec.bias), bind="layer", sole_use=True)


def bias_of(layer: Node) -> Value | None:
    return SPECS[layer.op].bias_of(layer)


def has_constant_parameters(layer: Node) -> bool:
    weights, bias = layer.operands[1], bias_of(layer)
    return bool(weights.constant and is_float(weights) and (bias is None or bias.constant))


def is_tame(layer: Node) -> bool:
    """Whether its weights can be mixed with one another in little time, and without harm."""
    weights, bias = layer.operands[1], bias_of(layer)
    if (weights.type.size or 0) > _MOST_MIXED_WEIGHTS or not is_within(weights, _LARGEST_FACTOR):
        return False
    return (bias is None or is_within(bias, LARGEST_REGROUPED_TERM)) and _look_learned(weights)


def _look_learned(weights: Value) -> bool:
    """Filters that count a mask's pixels or subtract neighbours are relied on to be exact."""
    return any(
        len(set(np.abs(each).ravel().tolist())) > min(_FEW_MAGNITUDES, each.size // 2)
        for each in weights.array()
    )


def all_users_agree(layer: Node, surroundings: Callable[[Node], object]) -> bool:
    """Whether each user of the weights will change them alike, so that they stay shared."""
    others = [user for user, _ in layer.operands[1].uses if user is not layer]
    mine = others and surroundings(layer)
    return all(user.op == layer.op and surroundings(user) == mine for user in others)


def _rebuilt(b: Builder, layer: Node, first: Value, weights: Value, bias: Value | None) -> Value:
    between = layer.inputs[2 : SPECS[layer.op].bias]
    b.source = layer.source
    return b.like(layer, first, weights, *between, bias, out=layer.out.type)


@float_rule(Op("ADD", _LAYER, Const("shift")))
def fold_shift_into_bias(b: Builder, node: Node, layer: Node, shift: Value) -> Rewrite:
    bias = bias_of(layer)
    if bias and not bias.constant:
        return None
    channels = layer.out.shape[-1]
    if not (is_per_channel(shift, layer.out) and isinstance(channels, int)):
        return _NOT_PER_CHANNEL
    if bias and not is_within(shift, LARGEST_REGROUPED_TERM):
        return _TOO_LARGE
    vector = b.reshape(shift, [-1])
    if vector.shape != (channels,):
        vector = b.const(vector.array().repeat(channels))
    first, weights = layer.operands[:2]
    return _rebuilt(b, layer, first, weights, b.ADD(bias, vector) if bias else vector)


@float_rule(Op("MUL", _LAYER, Const("factor")))
def fold_scale_into_weights(b: Builder, node: Node, layer: Node, factor: Value) -> Rewrite:
    """Scale the weights and bias once instead of scaling every output."""
    if not has_constant_parameters(layer):
        return None
    first, weights = layer.operands[:2]
    if not is_per_channel(factor, layer.out):
        return _NOT_PER_CHANNEL
    if not is_within(factor, _LARGEST_FACTOR):
        return _TOO_LARGE
    if not all_users_agree(layer, _scales_after):
        return SHARED
    along = [-1 if axis == SPECS[layer.op].channel_axis else 1 for axis in range(weights.rank)]
    bias = bias_of(layer)
    scaled_bias = bias and b.MUL(bias, b.reshape(factor, [-1]))
    return _rebuilt(b, layer, first, b.MUL(weights, b.reshape(factor, along)), scaled_bias)


def _scales_after(layer: Node) -> list[Value]:
    """The factors that will fold into a layer."""
    scales: list[Value] = []
    node = layer
    while not is_activated(node) and (user := sole_user(node.out)) and user.op in ("MUL", "ADD"):
        other = user.operands[user.inputs[0] is node.out]
        if not (other.constant and is_per_channel(other, layer.out)) or is_activated(user):
            break
        if user.op == "MUL":
            scales.append(other)
        node = user
    return scales


def _steps_before(layer: Node) -> list[object]:
    """What may fold into a layer from its input."""
    steps: list[object] = [layer.options]
    x = layer.operands[0]
    while len(x.uses) == 1 and (node := x.producer) and node.op in ("MUL", "ADD", "RELU"):
        computed = [value for value in node.operands if not value.constant]
        if len(computed) != 1:
            break
        steps.append((node.op, *(value for value in node.operands if value.constant)))
        x = computed[0]
    return steps


def _input_refusal(layer: Node, x: Value, constant: Value) -> Decline | None:
    operand, weights = layer.operands[:2]
    if not has_constant_parameters(layer):
        return Decline("the weights or the bias are computed")
    if not (has_type_of(operand, x) and is_per_channel(constant, x)):
        return _NOT_PER_CHANNEL
    if constant.type.size != 1 and x.shape[-1] != weights.shape[-1]:
        return Decline("the weights do not have one column per input channel")
    if (weights.type.size or 0) > _MOST_WEIGHTS_FOR_INPUT:
        return Decline("the layer is so large that one pass over its input makes no difference")
    return None


_SHIFTED = Op("ADD", "x", Const("shift"), sole_use=True)
_SCALED = Op("MUL", "x", Const("factor"), sole_use=True)


@float_rule(Op(_INPUT_CHANNELS_LAST, _SHIFTED, Const("weights"), activated=True))
def fold_input_shift(b: Builder, layer: Node, x: Value, shift: Value, weights: Value) -> Rewrite:
    """The layer's response to the shift alone joins its bias."""
    if refusal := _input_refusal(layer, x, shift):
        return refusal
    if layer.options.get("padding") == "SAME" and weights.shape[1:3] != (1, 1):
        return Decline("the padding would be shifted too")
    if not is_within(shift, _LARGEST_INPUT_SHIFT):
        return _TOO_LARGE
    channel_axis = SPECS[layer.op].channel_axis
    others = [axis for axis in range(weights.rank) if axis != channel_axis]
    response = b.SUM(b.MUL(weights, b.reshape(shift, [-1])), others, keep_dims=False)
    bias = bias_of(layer)
    return _rebuilt(b, layer, x, weights, b.ADD(bias, response) if bias else response)


_STANDARDIZED = Op("MUL", _SHIFTED, Const("factor"), sole_use=True)


@float_rule(Op(_INPUT_CHANNELS_LAST, _STANDARDIZED, activated=True))
def shift_after_scaling(b: Builder, layer: Node, x: Value, shift: Value, factor: Value) -> Rewrite:
    """Only in the layer's own units does a shift's size show how much precision is at stake."""
    if not (is_per_channel(shift, x) and is_per_channel(factor, x)):
        return None
    scaled_shift = b.MUL(shift, factor)
    if not is_within(scaled_shift, _LARGEST_INPUT_SHIFT):
        return _TOO_LARGE
    return b.like(layer, b.ADD(b.MUL(x, factor), scaled_shift), *layer.inputs[1:])


_NORMALIZED = Op("ADD", _SCALED, Const("shift"), sole_use=True)
_RECTIFIED = Op("RELU", _NORMALIZED, sole_use=True)


@float_rule(
    Op(_INPUT_CHANNELS_LAST, _SCALED, activated=True),
    Op(_INPUT_CHANNELS_LAST, Either(_NORMALIZED, _RECTIFIED)),
)
def fold_input_scale(
    b: Builder, layer: Node, x: Value, factor: Value, shift: Value | None = None
) -> Rewrite:
    """x f + s is (x + s / f) f, and a positive f passes a ReLU too, as in pre-activation blocks."""
    if refusal := _input_refusal(layer, x, factor):
        return refusal
    if not all(is_within(constant, _LARGEST_FACTOR) for constant in (factor, shift or factor)):
        return _TOO_LARGE
    if not all_users_agree(layer, _steps_before):
        return SHARED
    operand, weights = layer.operands[:2]
    if shift:
        if not (is_per_channel(shift, x) and np.all(factor.array() >= 1 / _LARGEST_FACTOR)):
            return Decline("a factor is not positive, or the shift is not one value per channel")
        x = b.ADD(x, b.DIV(shift, factor))
        x = b.RELU(x) if operand.producer and operand.producer.op == "RELU" else x
    return _rebuilt(b, layer, x, b.MUL(weights, b.reshape(factor, [-1])), bias_of(layer))


OUTPUT_RULES = [fold_shift_into_bias, fold_scale_into_weights]
# In separate phases, or a layer's shift would be gone while its twins still have theirs.
INPUT_PHASES = [[shift_after_scaling, fold_input_shift], [fold_input_scale]]
