"""Spelling what TFLite Micro's kernels lack."""

from __future__ import annotations

import numpy as np

from converter.ir import Node, Value
from converter.ir.types import F32, I32
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Const, Op, Rewrite, rule
from converter.targets.half_weights import widen_half_weights
from converter.targets.micro.kernels import KERNELS
from converter.targets.repairs.layouts import slice_by_windows
from converter.targets.repairs.missing_kernels import avoid_missing_kernels

_MOST_CONCATENATED = 10


@rule(Op("CONCATENATION"))
def concatenate_in_groups(b: Builder, node: Node) -> Rewrite:
    parts, axis = node.operands, node.options["axis"]
    if len(parts) <= _MOST_CONCATENATED:
        return None
    starts = range(0, len(parts), _MOST_CONCATENATED)
    return b.concat([b.concat(parts[at : at + _MOST_CONCATENATED], axis) for at in starts], axis)


@rule(Op("FLOOR_DIV", "x", "y"), Op("FLOOR_MOD", "x", "y"))
def divide_integers(b: Builder, node: Node, x: Value, y: Value) -> Rewrite:
    """DIV takes integers, and rounds toward zero."""
    if x.dtype != I32:
        return None
    quotient = b.DIV(x, y)
    rest = b.SUB(x, b.MUL(quotient, y))
    signs_differ = b.NOT_EQUAL(b.LESS(rest, 0), b.LESS(y, 0))
    excess = b.cast(b.LOGICAL_AND(signs_differ, b.NOT_EQUAL(rest, 0)), I32)
    return b.SUB(quotient, excess) if node.op == "FLOOR_DIV" else b.ADD(rest, b.MUL(excess, y))


@rule(Op("SELECT_V2", "condition", "x", "y"))
def select_integers(b: Builder, node: Node, condition: Value, x: Value, y: Value) -> Rewrite:
    if x.dtype != I32:
        return None
    chosen = b.cast(condition, I32)
    return b.ADD(b.MUL(x, chosen), b.MUL(y, b.SUB(1, chosen)))


@rule(Op(("GATHER", "GATHER_ND"), Const("table"), "indices"))
def gather_large_integers(b: Builder, node: Node, table: Value, indices: Value) -> Rewrite:
    """In two halves, since the kernels take only floats, which hold 24 bits."""
    if table.dtype != I32 or np.all(table.array() == table.array().astype(F32)):
        return None
    high, low = (b.like(node, half, indices) for half in np.divmod(table.array(), 2**16))
    return b.ADD(b.MUL(high, 2**16), low)


@rule(Op("STRIDED_SLICE"))
def slice_at_computed_place(b: Builder, node: Node) -> Rewrite:
    """Only SLICE reads its bounds as it runs."""

    def window(x: Value, axis: int, start: Value, length: int) -> Value:
        begin = b.vector([start if at == axis else 0 for at in range(x.rank)])
        sizes = [length if at == axis else size for at, size in enumerate(x.type.sizes or ())]
        return b.SLICE(x, begin, sizes, out=x.type.with_shape(sizes))

    return slice_by_windows(b, node, window)


@rule(Op("RELU6", "x"))
def rescale_ahead_of_relu6(b: Builder, node: Node, x: Value) -> Rewrite:
    """The kernel keeps its operand's encoding, whatever its result has. RELU's does not."""
    if x.type.quantization == node.out.type.quantization:
        return None
    return b.RELU6(b.RELU(x, out=node.out.type), out=node.out.type)


RULES = [
    widen_half_weights,
    concatenate_in_groups,
    divide_integers,
    select_integers,
    gather_large_integers,
    slice_at_computed_place,
    avoid_missing_kernels(KERNELS),
]
