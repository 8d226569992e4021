"""Merging reshapes, and moving them out from between a layer and what fuses with it."""

from __future__ import annotations

from itertools import dropwhile

import numpy as np

from converter.ir import Node, Type, Value
from converter.ir.dims import product
from converter.ops import Trait
from converter.ops.facts import INDEX
from converter.optimize.queries import float_rule, has_type_of, is_float
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Const, Decline, Op, Rewrite, rule

# Every target's kernels take this many axes.
_MOST_AXES = 4
_TOO_DYNAMIC = Decline("more than one dimension is dynamic")


def has_constant_shape(type: Type) -> bool:
    """Whether a RESHAPE to this type can do with a constant, in which -1 may stand once."""
    sizes = type.sizes
    return sizes is not None and sizes.count(-1) <= 1 and 0 not in sizes


def reshape_to(b: Builder, x: Value, type: Type) -> Value:
    """For a type that `has_constant_shape`."""
    result = type.with_dtype(x.dtype)
    return x if x.type == result else b.RESHAPE(x, b.vector(type.sizes or ()), out=result)


@rule(
    Op(("SQUEEZE", "EXPAND_DIMS"), "x"),
    Op("PACK", "x", values_count=1),
    Op("UNPACK", "x", num=1),
    Op("STRIDED_SLICE", "x", None, None, Const("strides")),
)
def spell_as_reshape(b: Builder, node: Node, x: Value, strides: Value | None = None) -> Rewrite:
    """RESHAPE merges with its neighbours, and every delegate takes it."""
    dims = node.out.type.dims
    if dims is None or x.type.dims is None:
        return None
    if strides and (min(strides.ints(), default=1) < 1 or product(dims) != product(x.shape)):
        return None
    if dims == x.shape:
        return x
    return reshape_to(b, x, node.out.type) if has_constant_shape(node.out.type) else _TOO_DYNAMIC


@rule(Op("RESHAPE", "x", "sizes"))
def fix_reshape_target(b: Builder, node: Node, x: Value, sizes: Value) -> Rewrite:
    if sizes.constant or not has_constant_shape(node.out.type):
        return None
    return reshape_to(b, x, node.out.type)


@rule(Op("RESHAPE", Op(Trait.RESHAPES, "x"), "sizes"))
def merge_reshapes(b: Builder, node: Node, x: Value, sizes: Value) -> Rewrite:
    return b.RESHAPE(x, sizes, out=node.out.type)


_RESHAPED = Op(Trait.RESHAPES, "x", bind="reshape", sole_use=True)


@rule(
    Op(Trait.ELEMENTWISE, _RESHAPED, activated=True),
    Op(("SUB", "DIV"), None, _RESHAPED, activated=True),
)
def sink_reshape(b: Builder, node: Node, x: Value, reshape: Node) -> Rewrite:
    """Apply an activation, scale or shift before the reshape, next to the layer that made `x`."""
    others = [value for value in node.operands if value is not reshape.out]
    if not (is_float(x) and has_type_of(node.out, reshape.out) and 1 <= x.rank <= _MOST_AXES):
        return None
    if not all(value.constant for value in others):
        return None
    inputs = [
        _along_channels(b, each, x, node.out) if each.constant else x for each in node.operands
    ]
    if None in inputs:
        return Decline("the constant varies along more than the last axis before the reshape")
    return b.like(reshape, b.like(node, *inputs), *reshape.inputs[1:], out=node.out.type)


def _along_channels(b: Builder, constant: Value, x: Value, reshaped: Value) -> Value | None:
    """For the last axis of `x`, a constant that was for the axes that it became, such as heads."""
    if constant.type.size == 1:
        return b.reshape(constant, [])
    varying = tuple(dropwhile(lambda dim: dim == 1, constant.shape))
    covers_channels = varying == reshaped.shape[-len(varying) :] and product(varying) == x.shape[-1]
    return b.reshape(constant, [-1]) if covers_channels else None


@float_rule(
    Op("FULLY_CONNECTED", Op(Trait.RESHAPES, "x", bind="reshape"), "weights", activated=True)
)
def keep_leading_axes(b: Builder, node: Node, x: Value, reshape: Node, weights: Value) -> Rewrite:
    """A dense layer takes any number of leading axes, so they need not be flattened for it."""
    if not (is_float(weights) and 2 <= x.rank <= _MOST_AXES):
        return None
    if x.shape[-1] != weights.shape[-1]:
        return None
    if not has_constant_shape(node.out.type):
        return _TOO_DYNAMIC
    return reshape_to(b, b.like(node, x, *node.inputs[1:], keep_num_dims=True), node.out.type)


_GROUPED = Op("RESHAPE", "x", bind="groups", sole_use=True)


@rule(Op("RESHAPE", Op("GATHER", _GROUPED, "indices", axis=1, batch_dims=1, sole_use=True)))
def gather_without_grouping(
    b: Builder, node: Node, x: Value, groups: Node, indices: Value
) -> Rewrite:
    """Beam search reorders a cache within each group of beams, and each reshape would copy it."""
    if not all(each.type.is_static and each.rank for each in (x, groups.out, indices, node.out)):
        return None
    if indices.rank != 2 or not (x.shape[1:] == groups.out.shape[2:] == node.out.shape[1:]):
        return None
    if indices.dtype not in INDEX:
        return None
    count, beams = (groups.out.type.sizes or ())[:2]
    firsts = np.arange(count, dtype=indices.dtype)[:, None] * beams
    return b.GATHER(x, b.reshape(b.ADD(indices, firsts), [-1])) if x.type.size else None


RULES = [
    spell_as_reshape,
    fix_reshape_target,
    merge_reshapes,
    sink_reshape,
    keep_leading_axes,
    gather_without_grouping,
]
