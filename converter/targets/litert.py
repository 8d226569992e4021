"""Limits of single LiteRT kernels, beyond their types and ranks."""

from __future__ import annotations

import numpy as np

from converter.ir import Node, Value
from converter.ir.dims import normalize_axis
from converter.ir.types import F32
from converter.ops import Trait
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import ACTIVATION, Op, Rewrite, is_activated, rule
from converter.targets.fitting import fitting, unfuse
from converter.targets.kernels import LITERT
from converter.targets.views import runs


@rule(Op("CAST", "x"))
def drop_idle_cast(b: Builder, node: Node, x: Value) -> Rewrite:
    return x if x.dtype == node.out.dtype else None


@rule(Op(Trait.RESHAPES, Op(Trait.RESHAPES, "x"), "sizes"))
def skip_reshape(b: Builder, node: Node, x: Value, sizes: Value) -> Rewrite:
    """Lets neighbours that were both moved to a lower rank meet there."""
    return b.reshape(x, sizes) if node.op == "RESHAPE" else None


@rule(Op(Trait.ELEMENTWISE | Trait.AFFINE | Trait.POOL | Trait.MOVES_DATA, activated=True))
def unfuse_ignored_activation(b: Builder, node: Node) -> Rewrite:
    """The kernels only clamp, and reliably so only floats."""
    if not is_activated(node) or node.out.type.quantization:
        return None
    is_applied = node.options[ACTIVATION] != "TANH" and node.op != "CONCATENATION"
    return None if is_applied and node.out.dtype == F32 else unfuse(b, node)


@rule(Op(("CONV_2D", "DEPTHWISE_CONV_2D"), "x", "weights", activated=True))
def add_bias(b: Builder, node: Node, x: Value, weights: Value) -> Rewrite:
    if len(node.operands) > 2:
        return None
    return b.like(
        node, x, weights, b.fill([b.dim(weights, 0 if node.op == "CONV_2D" else 3)], 0, x.dtype)
    )


@rule(Op("REVERSE_V2", "x", "axes"))
def reverse_neighbouring_axes(b: Builder, node: Node, x: Value, axes: Value) -> Rewrite:
    given = axes.ints("the list of axes")
    flipped = {normalize_axis(axis, x.rank) for axis in given}
    groups = [run for run in runs(axis in flipped for axis in range(x.rank)) if run[0] in flipped]
    if groups == [given]:
        return None
    for group in groups:
        x = b.REVERSE_V2(x, group)
    return x


@rule(Op("SEGMENT_SUM", "x", "ids"))
def allow_empty_segments(b: Builder, node: Node, x: Value, ids: Value) -> Rewrite:
    """SEGMENT_SUM fails where the ids skip a number."""
    if ids.constant and np.all(np.diff(ids.array(), prepend=-1) <= 1):
        return None
    count = b.ADD(b.MAXIMUM(b.REDUCE_MAX(b.vector(ids), [0]), -1), 1)
    return b.UNSORTED_SEGMENT_SUM(x, ids, count)


RULES = [
    drop_idle_cast,
    skip_reshape,
    unfuse_ignored_activation,
    add_bias,
    reverse_neighbouring_axes,
    allow_empty_segments,
    fitting(LITERT),
]
