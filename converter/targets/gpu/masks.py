"""Booleans for the older GPU delegate, which has them only between a comparison and a select."""

from __future__ import annotations

from converter.compose.layout import in_rank
from converter.ir import Node, Value
from converter.ir.types import BOOL, F32, I32
from converter.ops import SPECS, Trait
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Op, Rewrite, rule
from converter.targets.gpu.support import COMPARISONS, MOST_AXES, is_within_reach
from converter.targets.repairs.views import shaped_like

# The ops that do to 0 and 1 what these do to booleans.
_ON_MASKS = {
    "LOGICAL_AND": "MINIMUM",
    "LOGICAL_OR": "MAXIMUM",
    "REDUCE_ALL": "REDUCE_MIN",
    "REDUCE_ANY": "REDUCE_MAX",
}


def _mask(b: Builder, condition: Value) -> Value:
    return b.where(condition, b.const(1.0), 0.0)


@rule(Op((*_ON_MASKS, "LOGICAL_NOT")), Op(Trait.MOVES_DATA))
def compute_masks_in_float(b: Builder, node: Node) -> Rewrite:
    is_needed = any(user is not b.graph.end for x in node.outputs for user in x.users)
    # Even the newer one misreads constant booleans, and fails to broadcast a select of them.
    is_needed |= node.op == "SELECT_V2" or any(
        x.constant and x.dtype == BOOL for x in node.operands
    )
    if node.out.dtype != BOOL or not is_needed or not is_within_reach(node):
        return None
    data = SPECS[node.op].data_operands(node)
    if any(x.type.size == 0 for x in data):
        return None
    masks = [_mask(b, x) if x and x in data else x for x in node.inputs]
    if node.op == "LOGICAL_NOT":
        return b.LESS(masks[0], 0.5)
    results = b.emit_all(_ON_MASKS.get(node.op, node.op), *masks, **node.options)
    return [b.GREATER(result, 0.5) for result in results]


@rule(Op("CAST", "x"))
def cast_by_selecting(b: Builder, node: Node, x: Value) -> Rewrite:
    """The delegate casts only a comparison's result, and only between two single ops."""
    if (x.dtype, node.out.dtype) != (BOOL, F32):
        return None
    is_compared = x.producer and x.producer.op in COMPARISONS
    return None if is_compared and len(x.uses) == len(node.out.uses) == 1 else _mask(b, x)


@rule(Op("SELECT_V2", Op(COMPARISONS, bind="test"), "x", "y"))
def compare_for_each_select(b: Builder, node: Node, test: Node, x: Value, y: Value) -> Rewrite:
    is_shared = len(test.out.uses) > 1 and test.operands[0].dtype == F32
    return b.where(b.like(test, *test.inputs), x, y) if is_shared and x.dtype == F32 else None


@rule(Op("SELECT_V2", "condition", "x", "y"))
def select_in_one_shape(b: Builder, node: Node, condition: Value, x: Value, y: Value) -> Rewrite:
    """Each operand has the result's shape, or is a scalar. A constant one then needs four axes."""
    if x.dtype not in (F32, I32) or not is_within_reach(node):
        return None
    if condition.constant and not (x.constant and y.constant):
        # The condition must be computed. These zeros are, whatever the branch holds.
        zeros = b.where(b.GREATER(y if x.constant else x, 0), b.const(0.0), 0.0)
        return b.where(b.GREATER(b.ADD(zeros, b.cast(condition, F32)), 0.5), x, y)
    sizes = node.out.type.sizes or ()
    full = [b.broadcast_to(each, sizes) if each.rank else each for each in node.operands]
    if node.out.rank < MOST_AXES and any(each.constant and each.rank for each in full[1:]):
        lifted = (in_rank(b, each, MOST_AXES) if each.rank else each for each in full)
        return shaped_like(b, b.SELECT_V2(*lifted), node.out)
    return None if full == node.operands else b.SELECT_V2(*full)


RULES = [compute_masks_in_float, cast_by_selecting, compare_for_each_select, select_in_one_shape]
