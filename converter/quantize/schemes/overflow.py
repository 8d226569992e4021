"""Showing from shapes, weights and scales that no input overflows an integer kernel.

A kernel adds up terms, multiplies the sum by a ratio of scales, and narrows the product. Each of
the three steps has a limit, beyond which it wraps around without a word.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from converter.ir import Array, DType, Node, Sym, Value
from converter.ir.types import F32, I8
from converter.ops import SPECS, Quant, Trait, is_op
from converter.quantize.schemes.encodings import Encoding
from converter.quantize.schemes.weights import LayerOperands

# What a sum of products may come to in int32. The other half is for the bias.
MOST_SUM = 2**30
_INT8_STEPS = 255
# What a sum over sizes that are only known at run time is taken to have.
_UNKNOWN_TERMS = 2**22
# HARD_SWISH takes ratios below this, and XNNPACK's kernels below twice as much.
_MOST_RATIO = 2**7
_LEAST_RATIO = 2**-31
# The fixed-point softmax on int8 aborts unless a step of its logits is above this.
_LEAST_LOGIT_STEP = 2**-26
# From this step on, the fixed-point sigmoid and tanh take 0 for a very negative number.
_MOST_LOGIT_STEP = 8
# ADD and MUL on int8 narrow a result to 16 bits before they add the zero point and clamp it.
_MOST_NARROWED = 2**15 - 2**8
_CLAMPS = {"RELU6": 6, "RELU_N1_TO_1": 1, "RELU_0_TO_1": 1}


def term_count(node: Node) -> int:
    """How many terms the kernel adds up for one result."""
    x = node.operands[0]
    if layer := LayerOperands.of(node):
        kernel = layer.weights.type.dims
        return _count(kernel and [n for axis, n in enumerate(kernel) if axis != layer.axis])
    if node.op == "AVERAGE_POOL_2D":
        return int(node.options["filter_width"] * node.options["filter_height"])
    if node.op in ("SUM", "MEAN"):
        return _count(_reduced(*node.operands))
    if node.op == "BATCH_MATMUL" and holds_shares(x) and not node.options["adj_x"]:
        # Shares add up to one, which rounding can at most double.
        return 2
    if node.op in ("BATCH_MATMUL", "L2_NORMALIZATION", "SOFTMAX"):
        return _count(x.type.dims and [x.shape[-2 if node.options.get("adj_x") else -1]])
    return 1


def _count(dims: Sequence[int | Sym] | None) -> int:
    known = math.prod(dim for dim in dims or () if isinstance(dim, int))
    is_static = dims is not None and all(isinstance(dim, int) for dim in dims)
    return known if is_static else max(2 * known, _UNKNOWN_TERMS)


def _reduced(x: Value, axes: Value) -> Sequence[int | Sym] | None:
    if not (x.type.dims and axes.constant):
        return x.type.dims
    return [x.shape[axis] for axis in {axis % x.rank for axis in axes.ints()}]


def holds_shares(x: Value) -> bool:
    """Whether its rows come from a softmax."""
    while x.producer and is_op(x.producer, Trait.RESHAPES):
        source = x.producer.operands[0]
        if (source.type.dims or ())[-1:] != (x.type.dims or (0,))[-1:]:
            break
        x = source
    return x.producer is not None and x.producer.op == "SOFTMAX"


def sum_overflows(node: Node, dtype: DType) -> bool:
    """Whatever the scales are. Stored weights are left to `least_weight_scales`."""
    layer, count = LayerOperands.of(node), term_count(node)
    if dtype != I8:
        # Products are added in 64 bits, and all else in 32.
        return not SPECS[node.op].weights and count >= 2**16
    if node.op == "SOFTMAX" or (layer and layer.weights.constant):
        return False
    is_product = node.op in ("BATCH_MATMUL", "L2_NORMALIZATION")
    other = 128 if layer else _INT8_STEPS if is_product else 1
    return count * _INT8_STEPS * other > (MOST_SUM if layer else 2 * MOST_SUM - 1)


def is_deep(count: int) -> bool:
    """Whether so many products of int8 weights and int8 inputs could overflow."""
    return count * _INT8_STEPS * 127 > MOST_SUM


def least_weight_scales(absolute_sums: Array, count: int) -> Array:
    """Rounding adds at most half a step to each weight, and at most doubles it."""
    room = max(MOST_SUM - count * _INT8_STEPS / 2, MOST_SUM / 2)
    return np.asarray(absolute_sums * _INT8_STEPS / room)


def lane_peaks(weights: Array) -> Array:
    """For each unit, the largest sum in a lane of a vector, where lanes take pairs in turn."""
    rows = weights.reshape(len(weights), -1)
    vectors = rows[:, : rows.shape[1] // 16 * 16].reshape(len(rows), -1, 16).sum(axis=1, dtype=F32)
    return np.asarray(np.abs(vectors[:, ::2] + vectors[:, 1::2]).max(axis=1))


def most_lane_sum(count: int) -> float:
    """On x86, hybrid kernels add up a unit's weights in eight lanes of 16 bits.

    This leaves room for rounding the weights, and for the last few of them.
    """
    return 2**15 - 2**8 - count / 16


def least_result_scale(
    node: Node, inputs: Mapping[int, Encoding], weight_step: float = 1, gain: float | None = None
) -> float:
    """The result's scale must exceed this.

    Of a layer with stored weights, `weight_step` is their largest scale and `gain` the largest
    sum of one channel's magnitudes.
    """
    spec, encodings = SPECS[node.op], list(inputs.values())
    if spec.quant is not Quant.RESCALES or not encodings:
        return 0
    step = spec.step([each.scale for each in encodings]) * weight_step
    if gain is None:
        is_sum = spec.weights or node.op == "SUM"
        gain = term_count(node) if is_sum else 2 if node.op in ("ADD", "SUB") else 1
    largest = spec.step([_largest(each) for each in encodings]) * gain
    is_narrowed = node.op in ("ADD", "SUB", "MUL") and encodings[0].dtype == I8
    # A kernel refuses an activation whose bounds are more steps away than int32 holds.
    bound = _CLAMPS.get(node.options.get("fused_activation_function", node.op), 0)
    least = max(step / _MOST_RATIO, bound / MOST_SUM)
    return max(least, largest / (_MOST_NARROWED if is_narrowed else MOST_SUM))


def rescaling_vanishes(
    node: Node, inputs: Mapping[int, Encoding], outputs: Mapping[int, Encoding]
) -> bool:
    """Kernels take a smaller ratio for 0. Only a product of two int16 tensors would miss that."""
    if node.op != "BATCH_MATMUL" or len(inputs) < 2 or not outputs or inputs[0].dtype == I8:
        return False
    return inputs[0].scale * inputs[1].scale / outputs[0].scale < _LEAST_RATIO


def misreads_logits(node: Node, inputs: Mapping[int, Encoding]) -> bool:
    if 0 not in inputs or inputs[0].dtype != I8:
        return False
    if node.op in ("SOFTMAX", "LOG_SOFTMAX"):
        return bool(inputs[0].scale * node.options.get("beta", 1) <= _LEAST_LOGIT_STEP)
    return node.op in ("LOGISTIC", "TANH") and inputs[0].scale >= _MOST_LOGIT_STEP


def can_requantize(source: Encoding, result: Encoding) -> bool:
    """Whether QUANTIZE takes the one to the other without overflowing."""
    return _largest(source) / result.scale < MOST_SUM


def _largest(encoding: Encoding) -> float:
    limits, zero = np.iinfo(encoding.dtype), encoding.zero_point
    return encoding.scale * max(limits.max - zero, zero - limits.min)
