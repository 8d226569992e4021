"""Keeping masks and normalizations within float16, in which the GPUs of phones compute."""

from __future__ import annotations

from typing import Any

import numpy as np

from converter.compose.elementwise import zero_where_zero
from converter.ir import Node, Value
from converter.ir.types import F32
from converter.ir.walk import reachable
from converter.ops import Trait, is_op
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Const, Either, Op, Rewrite, matches, rule, scalar_of
from converter.targets.repairs.missing_kernels import spell

LARGEST = float(np.finfo(np.float16).max)
_MASK = 60_000.0
# Below any logit, and above any masked one.
_FLOOR = -30_000.0
# In float32, a mask of this size swallows the logit that it is added to.
_SWALLOWING = 1e8
# The inverse of a smaller deviation would overflow.
_LEAST_DEVIATION = 1e-4
# These give the same for any mask.
_SATURATING = ("SOFTMAX", "EXP", "LOGISTIC", "TANH")
_APPLYING = ("ADD", "SUB", "SELECT", "SELECT_V2", "MINIMUM", "MAXIMUM")


def _size(x: Value) -> float:
    """Of the largest finite element of a float constant."""
    if not x.constant or x.dtype != F32:
        return 0
    sizes = np.abs(x.array())
    return float(sizes.max(initial=0, where=sizes < np.inf))


def _passes_mask(node: Node) -> bool:
    if node.op == "MUL":
        return any(0.01 <= (scalar_of(x) or 0) <= 1 for x in node.operands)
    return node.op in _APPLYING or is_op(node, Trait.MOVES_DATA)


def _masked_ends(start: Node) -> list[Node] | None:
    """The ops that a node's results end in, if all of them only tell masked from unmasked."""

    def readers(node: Node) -> list[Node]:
        is_passed = node is start or _passes_mask(node)
        return [user for x in node.outputs for user in x.users] if is_passed else []

    nodes = reachable([start], readers)
    ends = [node for node in nodes[1:] if not _passes_mask(node)]
    is_applied = any(node.op in _APPLYING for node in nodes)
    return ends if is_applied and all(node.op in _SATURATING for node in ends) else None


@rule(Op(("MUL", *_APPLYING)))
def shrink_mask(b: Builder, node: Node) -> Rewrite:
    """A mask of -1e9 is infinite in float16, and 0 times that is NaN."""
    size = max(map(_size, node.operands))
    if size <= LARGEST or (ends := _masked_ends(node)) is None:
        return None
    for end in ends if size >= _SWALLOWING else ():
        # A row that is masked whole has equal logits, as the large mask would have left it.
        if end.op == "SOFTMAX" and not _is_floor(end.operands[0].producer):
            floored = Builder.at(b.program, end).MAXIMUM(end.operands[0], _FLOOR)
            b.graph.set_input(end, 0, floored)
    operands = (np.clip(x.array(), -_MASK, _MASK) if _size(x) else x for x in node.operands)
    return b.like(node, *operands)


def _is_floor(node: Node | None) -> bool:
    return bool(node and node.op == "MAXIMUM" and scalar_of(node.operands[1]) == _FLOOR)


def is_floored(node: Node) -> bool:
    """Whether it is a sum of masks, which may overflow."""
    return node.op in _APPLYING and _masked_ends(node) is not None


@rule(Op("MUL", "x", Const("factor")))
def keep_zeros(b: Builder, node: Node, x: Value, factor: Value) -> Rewrite:
    """For a mask that has to stay large, such as one ahead of a maximum."""
    is_guarded = all(user.op == "SELECT_V2" for user in node.out.users)
    if is_guarded or _size(factor) < _SWALLOWING:
        return None
    return zero_where_zero(b, x, b.like(node, x, factor))


def _square_of(name: str) -> Either:
    return Either(Op("SQUARE", name), Op("MUL", name, name))


_SQUARES = Either(_square_of("x"), Op("SQUARED_DIFFERENCE", "x", "centre"))
_TOTAL = Op(("MEAN", "SUM"), _SQUARES, Const("axes"), bind="total")
_MEAN_SQUARE = Op("MEAN", _square_of("x"), Const("axes"), bind="total")
_BY_MOMENTS = Op("SUB", _MEAN_SQUARE, "square", activated=True)
_VARIANCE = Either(_TOTAL, _BY_MOMENTS, Op("RELU", _BY_MOMENTS))
_WITH_EPSILON = Op(("ADD", "MAXIMUM"), _VARIANCE, Const("epsilon"), bind="bounded")


@rule(Op(("RSQRT", "SQRT"), Either(_WITH_EPSILON, _TOTAL)))
def scale_before_squaring(
    b: Builder, node: Node, x: Value, axes: Value, total: Node, **found: Any
) -> Rewrite:
    """A square overflows from 256 on, so each row is first divided by its largest element."""
    epsilon = scalar_of(found["epsilon"]) if "epsilon" in found else 0
    if x.dtype != F32 or not x.type.size or epsilon is None or epsilon < 0 or _is_scaled(x):
        return None
    if "square" in found:
        if not _is_squared_mean(found["square"], x, total):
            return None
        found["centre"] = b.MEAN(x, axes, keep_dims=True)
    x = b.SUB(x, found["centre"]) if "centre" in found else x
    least = epsilon**0.5
    scale = b.MAXIMUM(b.REDUCE_MAX(b.ABS(x), axes, keep_dims=True), max(least, _LEAST_DEVIATION))
    scaled = b.like(total, b.SQUARE(b.DIV(x, scale)), axes)
    scale = b.reshape(scale, b.dims(scaled))
    is_added = "bounded" in found and found["bounded"].op == "ADD"
    if is_added:
        scaled = b.ADD(scaled, b.SQUARE(b.DIV(least, scale)))
    root = b.MUL(b.SQRT(scaled), scale)
    if epsilon and (least < _LEAST_DEVIATION or not is_added):
        root = b.MAXIMUM(root, max(least, _LEAST_DEVIATION))
    root = b.reshape(root, b.dims(node.out))
    return b.DIV(1, root) if node.op == "RSQRT" else root


def _is_squared_mean(square: Value, x: Value, total: Node) -> bool:
    mean = Op("MEAN", "x", "axes", keep_dims=total.options["keep_dims"])
    known = {"x": x, "axes": total.operands[1]}
    pattern = Either(Op("SQUARE", mean), Op("MUL", mean, mean))
    return any(matches(pattern, square, known))


def _is_scaled(x: Value) -> bool:
    return any(matches(Op("DIV", "row", Op("MAXIMUM", Op("REDUCE_MAX", Op("ABS", "row")))), x, {}))


@rule(Op("L2_NORMALIZATION"))
def spell_norm(b: Builder, node: Node) -> Rewrite:
    return spell(b, node)


RULES = [shrink_mask, keep_zeros, spell_norm, scale_before_squaring]
