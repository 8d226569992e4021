"""Of equivalent forms, those that were measured to run fastest on LiteRT's CPU runtime."""

from __future__ import annotations

import functools
import math

from converter.ir import Node, Value
from converter.optimize.activations import L2_EPSILON
from converter.optimize.depthwise import split_large_depthwise
from converter.optimize.matmuls import share_transposed_weights
from converter.optimize.queries import float_rule
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Decline, Op, Rewrite, rule

# On fewer elements, starting several ops costs as much as their faster kernels save.
_LEAST_ELEMENTS = 2048
_TOO_SMALL = Decline("the tensor is too small to gain")


def _is_large(x: Value) -> bool:
    return abs(math.prod(x.type.sizes or ())) >= _LEAST_ELEMENTS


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


@rule(Op("SQUARE", "x"))
def square_by_multiplying(b: Builder, node: Node, x: Value) -> Rewrite:
    """Unlike SQUARE, MUL has integer kernels."""
    return b.MUL(x, x)


EARLY_RULES = [expand_add_n, expand_unit_clamp]
XNNPACK_RULES = [
    expand_log_softmax,
    expand_l2_normalization,
    reuse_difference,
    split_large_depthwise,
    share_transposed_weights,
]
QUANTIZED_RULES = [square_by_multiplying]
