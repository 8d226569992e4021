"""Nodes that do nothing, and nodes that have become constant."""

from __future__ import annotations

import numpy as np

from converter.ir import DType, Node, Value
from converter.ir.dims import broadcast
from converter.ops import SPECS, Trait
from converter.optimize.queries import WIDENS, has_type_of
from converter.rewrite.builder import Builder
from converter.rewrite.folding import fold
from converter.rewrite.patterns import Const, Decline, Either, Op, Rewrite, matches, rule

_NEUTRAL = {"ADD": 0, "SUB": 0, "MUL": 1, "DIV": 1, "POW": 1, "MAXIMUM": -np.inf, "MINIMUM": np.inf}
_BROADCASTING = (
    *("ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "SELECT_V2"),
    *("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"),
)
# Looking at the elements of a larger constant would load weights for little gain.
_MOST_INSPECTED = 2**16


@rule(Op(None, activated=True))
def fold_constants(b: Builder, node: Node) -> Rewrite:
    """Other rules may have made the operands constant."""
    if not (node.inputs and all(x is None or x.constant for x in node.inputs) and node.op in SPECS):
        return None
    constants = fold(SPECS[node.op], node)
    return [b.const(constant) for constant in constants] if constants else None


@rule(
    Op(Trait.RESHAPES, "x"),
    Op(("SLICE", "PAD", "PADV2", "MIRROR_PAD", "TILE", "BROADCAST_TO", "CAST"), "x"),
    Op(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), "x"),
    Op(("SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"), "x"),
)
def drop_identity(b: Builder, node: Node, x: Value) -> Rewrite:
    """These ops can keep a tensor's type only by keeping the tensor."""
    return x if has_type_of(node.out, x) else None


@rule(Op(tuple(_NEUTRAL), "x", Const("operand")))
def drop_neutral_operand(b: Builder, node: Node, x: Value, operand: Value) -> Rewrite:
    if (operand.type.size or 0) > _MOST_INSPECTED or (operand.array() != _NEUTRAL[node.op]).any():
        return None
    return x if operand.rank == 0 or has_type_of(node.out, x) else WIDENS


@rule(Op("NEG", Op("NEG", "x")), Op("LOGICAL_NOT", Op("LOGICAL_NOT", "x")))
def drop_double_negation(b: Builder, node: Node, x: Value) -> Rewrite:
    return x


@rule(Op("CAST", Op("CAST", "x", bind="inner")))
def merge_casts(b: Builder, node: Node, x: Value, inner: Node) -> Rewrite:
    if not _holds_every_value(inner.out.dtype, x.dtype):
        return Decline("the first cast loses information")
    return b.cast(x, node.out.dtype)


def _holds_every_value(wide: DType, narrow: DType) -> bool:
    # NumPy calls int64 to float64 safe, though it rounds.
    return np.can_cast(narrow, wide) and (narrow.kind == "b" or wide.itemsize > narrow.itemsize)


_FILLED = Op("FILL", None, "source")
_ENLARGED = Either(Op("BROADCAST_TO", "source"), _FILLED, Op(Trait.RESHAPES, _FILLED))


@rule(Op(_BROADCASTING, activated=True))
def drop_explicit_broadcast(b: Builder, node: Node) -> Rewrite:
    """An op that broadcasts by itself needs no enlarged copy of its operand."""
    for position, operand in enumerate(node.operands):
        found = next(matches(_ENLARGED, operand, {}), None)
        if found is None:
            continue
        inputs = node.operands
        inputs[position] = found["source"]
        if all(x.type.dims is not None for x in inputs) and node.out.type.dims == broadcast(
            *(x.shape for x in inputs)
        ):
            return b.like(node, *inputs)
    return None


RULES = [
    fold_constants,
    drop_identity,
    drop_neutral_operand,
    drop_double_negation,
    merge_casts,
    drop_explicit_broadcast,
]
