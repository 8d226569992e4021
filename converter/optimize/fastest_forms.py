"""Of equivalent forms, those that were measured to run fastest on LiteRT's CPU runtime."""

from __future__ import annotations

import functools

from converter.ir import Node, Value
from converter.optimize import depthwise, pointwise, upsampling
from converter.optimize.activations import L2_EPSILON, fuse_activation
from converter.optimize.costs import elements, uncached
from converter.optimize.layers import SHARED
from converter.optimize.matmuls import share_transposed_weights
from converter.optimize.queries import float_rule
from converter.optimize.reshapes import has_constant_shape, reshape_to
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Const, Decline, Op, Rewrite, rule

# On fewer elements, starting several ops costs as much as their faster kernels save.
_LEAST_ELEMENTS = 2048
_TOO_SMALL = Decline("the tensor is too small to gain")


def _is_large(x: Value) -> bool:
    return elements(x) >= _LEAST_ELEMENTS


@float_rule(Op("ADD_N"))
def expand_add_n(b: Builder, node: Node) -> Rewrite:
    return functools.reduce(b.ADD, node.operands)


@rule(Op("RELU_0_TO_1", "x"))
def expand_unit_clamp(b: Builder, node: Node, x: Value) -> Rewrite:
    """Delegates and older runtimes lack this op, and the RELU may yet fuse."""
    return b.MINIMUM(b.RELU(x), 1)


@float_rule(Op("LOG_SOFTMAX", "x"))
def expand_log_softmax(b: Builder, node: Node, x: Value) -> Rewrite:
    if not _is_large(x):
        return _TOO_SMALL
    shifted = b.SUB(x, b.REDUCE_MAX(x, [x.rank - 1], keep_dims=True))
    return b.SUB(shifted, b.LOG(b.SUM(b.EXP(shifted), [x.rank - 1], keep_dims=True)))


@float_rule(Op("L2_NORMALIZATION", "x"))
def expand_l2_normalization(b: Builder, node: Node, x: Value) -> Rewrite:
    if not _is_large(x):
        return _TOO_SMALL
    squared_norm = b.SUM(b.SQUARE(x), [x.rank - 1], keep_dims=True)
    return b.MUL(x, b.RSQRT(b.MAXIMUM(squared_norm, L2_EPSILON)))


@float_rule(Op("SQUARED_DIFFERENCE", "x", "y"))
def reuse_difference(b: Builder, node: Node, x: Value, y: Value) -> Rewrite:
    """A normalization needs the difference anyway, and XNNPACK fuses a square into a mean."""
    if any(user.op == "SUB" and user.inputs == (x, y) for user in y.users):
        return b.SQUARE(b.SUB(x, y))
    return None


@float_rule(Op("CONV_2D", "x", Const("weights"), activated=True))
def convolve_down_a_column(b: Builder, node: Node, x: Value, weights: Value) -> Rewrite:
    """XNNPACK gives up on keeping weights in the cache when one row of the image would fill it."""
    if not (x.shape[1] == weights.shape[1] == 1 and weights.shape[2] != 1):
        return None
    if not uncached(elements(weights)):
        return Decline("the weights stay in the cache anyway")
    if len(weights.uses) > 1:
        return SHARED
    options = node.options
    column = b.like(
        node,
        _turned(b, x),
        _turned(b, weights),
        *node.inputs[2:],
        stride_h=options["stride_w"],
        stride_w=1,
        dilation_h_factor=options["dilation_w_factor"],
        dilation_w_factor=1,
    )
    return _turned(b, column)


def _turned(b: Builder, line: Value) -> Value:
    """A row as a column, or a column as a row."""
    order = [0, 2, 1, 3]
    turned = line.type.with_shape(line.shape[axis] for axis in order)
    return reshape_to(b, line, turned) if has_constant_shape(turned) else b.transpose(line, order)


@rule(Op("SQUARE", "x"))
def square_by_multiplying(b: Builder, node: Node, x: Value) -> Rewrite:
    """Unlike SQUARE, MUL has integer kernels."""
    return b.MUL(x, x)


EARLY_RULES = [expand_add_n, expand_unit_clamp]
XNNPACK_RULES = [
    expand_log_softmax,
    expand_l2_normalization,
    reuse_difference,
    share_transposed_weights,
    convolve_down_a_column,
    *depthwise.RULES,
    *pointwise.RULES,
    *upsampling.RULES,
    fuse_activation,
]
QUANTIZED_RULES = [square_by_multiplying]
