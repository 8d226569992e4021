"""Sinking transposes until they cancel, so a channels-first graph keeps them only at its ends."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from converter.ir import Node, Value
from converter.ops import Trait, is_op
from converter.optimize.queries import has_type_of, nearby
from converter.optimize.reshapes import has_constant_shape, reshape_to
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Const, Decline, Op, Rewrite, rule

# Each takes constant operands that have one row for each axis of its first.
_WITH_ROW_PER_AXIS = ("PAD", "PADV2", "MIRROR_PAD", "SLICE", "TILE", "STRIDED_SLICE")
_PERMEABLE = {*_WITH_ROW_PER_AXIS, "CONCATENATION", "SPLIT", "SPLIT_V", "TRANSPOSE"}
_STAYS = Decline("another user needs the transposed tensor")

_TRANSPOSED = Op("TRANSPOSE", "x", Const("order"), bind="inner")


def axes_of(order: Value) -> list[int]:
    axes = order.ints()
    return [axis % len(axes) for axis in axes]


def _order_made_by(node: Node | None) -> list[int] | None:
    if node is None or node.op != "TRANSPOSE" or not node.operands[1].constant:
        return None
    return axes_of(node.operands[1])


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _can_vanish(transposed: Value) -> bool:
    """Whether every user may let the transpose through, as it would otherwise be done twice."""
    return all(
        user.op in _PERMEABLE or is_op(user, Trait.ELEMENTWISE | Trait.REDUCTION)
        for user, _ in transposed.uses
    )


def _moves_nothing(x: Value, order: Sequence[int]) -> bool:
    moved = [axis for axis in order if x.shape[axis] != 1]
    return moved == sorted(moved)


@rule(Op("TRANSPOSE", _TRANSPOSED, Const("outer")))
def merge_transposes(
    b: Builder, node: Node, x: Value, order: Value, inner: Node, outer: Value
) -> Rewrite:
    first = axes_of(order)
    return b.transpose(x, [first[axis] for axis in axes_of(outer)])


@rule(Op("TRANSPOSE", "x", Const("order")))
def transpose_by_reshaping(b: Builder, node: Node, x: Value, order: Value) -> Rewrite:
    """Moving axes of size 1 leaves the elements in order."""
    if x.type.dims is None or not _moves_nothing(x, axes_of(order)):
        return None
    if has_type_of(node.out, x):
        return x
    return reshape_to(b, x, node.out.type) if has_constant_shape(node.out.type) else None


@rule(Op(Trait.ELEMENTWISE, activated=True), Op("CONCATENATION"))
def sink_transpose_through_elementwise(b: Builder, node: Node) -> Rewrite:
    transposed = [x for x in node.operands if _order_made_by(x.producer)]
    if not transposed or any(x.type.dims is None for x in node.operands):
        return None
    order = _order_made_by(transposed[0].producer) or []
    if len(order) != node.out.rank:
        return None
    if not _can_vanish(transposed[0]):
        return _STAYS
    inputs = [_untransposed(b, x, order, node) for x in node.operands]
    if None in inputs:
        return Decline("another operand would need a transpose of its own")
    changes = {"axis": order[node.options["axis"]]} if node.op == "CONCATENATION" else {}
    inner = node.out.type.with_shape(node.out.shape[axis] for axis in _inverse(order))
    return b.transpose(b.like(node, *inputs, out=inner, **changes), order)


def _untransposed(b: Builder, x: Value, order: list[int], user: Node) -> Value | None:
    """The value whose transpose is `x`, where that can be had for nothing."""
    if x.producer and _order_made_by(x.producer) == order:
        return x.producer.inputs[0]
    if x.type.size == 1:
        return x
    inverse = _inverse(order)
    padded = x.type.with_shape((1,) * (len(order) - x.rank) + x.shape)
    if x.constant:
        return b.transpose(reshape_to(b, x, padded), inverse) if x.type.size else None
    if _moves_nothing(Value(padded), inverse) and has_constant_shape(padded):
        return reshape_to(b, x, padded.with_shape(padded.shape[axis] for axis in inverse))
    # A new transpose is free if it merges with a twin, or if the result would have been transposed
    # back. Only channels-first orders get one, or it would sink in turn and undo the rewrite.
    is_channels_first = len(order) > 3 and order == [0, len(order) - 1, *range(1, len(order) - 1)]
    if is_channels_first and any(
        _order_made_by(each) == inverse for each in (*x.users, *_downstream(user))
    ):
        return b.transpose(x, inverse)
    return None


def _downstream(node: Node) -> Iterator[Node]:
    return nearby([node], lambda each: each.out.users if is_op(each, Trait.ELEMENTWISE) else [])


@rule(Op(_WITH_ROW_PER_AXIS, _TRANSPOSED))
def sink_transpose_through_pad_or_slice(
    b: Builder, node: Node, x: Value, order: Value, inner: Node
) -> Rewrite:
    axes, options = axes_of(order), node.options
    rows = node.operands[1:2] if node.op == "PADV2" else node.operands[1:]
    if not all(each.constant and each.shape[:1] == (len(axes),) for each in rows):
        return None
    if any(options.get(f"{kind}_mask") for kind in ("ellipsis", "new_axis", "shrink_axis")):
        return Decline("the slice changes the rank")
    if not _can_vanish(inner.out):
        return _STAYS
    masks = {
        name: sum(1 << axis for bit, axis in enumerate(axes) if options[name] >> bit & 1)
        for name in ("begin_mask", "end_mask")
        if name in options
    }
    moved = [each.array()[_inverse(axes)] for each in rows]
    return b.transpose(b.like(node, x, *moved, *node.inputs[1 + len(rows) :], **masks), axes)


@rule(Op(Trait.REDUCTION, _TRANSPOSED, Const("reduced")))
def sink_transpose_through_reduction(
    b: Builder, node: Node, x: Value, order: Value, inner: Node, reduced: Value
) -> Rewrite:
    if not _can_vanish(inner.out):
        return _STAYS
    axes = axes_of(order)
    gone = sorted({axes[axis] for axis in reduced.ints()})
    result = b.like(node, x, b.vector(gone))
    kept = axes if node.options["keep_dims"] else [axis for axis in axes if axis not in gone]
    return b.transpose(result, [sorted(kept).index(axis) for axis in kept])


@rule(Op("SPLIT", Const("axis"), _TRANSPOSED), Op("SPLIT_V", _TRANSPOSED, None, Const("axis")))
def sink_transpose_through_split(
    b: Builder, node: Node, x: Value, order: Value, inner: Node, axis: Value
) -> Rewrite:
    if not all(_can_vanish(value) for value in (inner.out, *node.outputs)):
        return _STAYS
    axes = axes_of(order)
    moved = b.const(np.int32(axes[axis.ints()[0]]))
    inputs = (moved, x) if node.op == "SPLIT" else (x, node.inputs[1], moved)
    return [b.transpose(part, axes) for part in b.emit_all(node.op, *inputs, **node.options)]


_PADDED = Op("PAD", "x", Const("paddings"), sole_use=True)


@rule(Op(Trait.AFFINE, Op("TRANSPOSE", _PADDED, Const("order"), sole_use=True), activated=True))
def pad_after_transpose(
    b: Builder, layer: Node, x: Value, paddings: Value, order: Value
) -> Rewrite:
    """Once transposes have settled, bring a channels-first input's padding next to its layer."""
    axes = axes_of(order)
    return b.like(layer, b.PAD(b.transpose(x, axes), paddings.array()[axes]), *layer.inputs[1:])


RULES = [
    merge_transposes,
    sink_transpose_through_elementwise,
    sink_transpose_through_pad_or_slice,
    sink_transpose_through_reduction,
    sink_transpose_through_split,
]
