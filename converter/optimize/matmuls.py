"""Matrix products: taking in the transposes and scales around them, as attention has."""

from __future__ import annotations

from converter.ir import Node, Value
from converter.ir.dims import static_size
from converter.ops import Trait, is_op
from converter.optimize.activations import activated
from converter.optimize.layers import SHARED, all_users_agree, bias_of, has_constant_parameters
from converter.optimize.queries import float_rule, has_type_of, is_float, is_within
from converter.optimize.reshapes import has_constant_shape, reshape_to
from converter.optimize.transposes import axes_of
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import (
    Const,
    Decline,
    Op,
    Rewrite,
    is_activated,
    matches,
)


@float_rule(Op("BATCH_MATMUL", "x", Const("matrix"), adj_x=False))
def multiply_as_dense_layer(b: Builder, node: Node, x: Value, matrix: Value) -> Rewrite:
    """For a product whose second operand has only now become constant."""
    if not (is_float(matrix) and matrix.rank == 2):
        return None
    weights = matrix if node.options["adj_y"] else b.transpose(matrix, [1, 0])
    if weights is not matrix and any(user.op != node.op for user, _ in matrix.uses):
        return SHARED
    return b.FULLY_CONNECTED(x, weights, None, keep_num_dims=True)


@float_rule(Op("BATCH_MATMUL", "x", Op("TRANSPOSE", "y", Const("order"), sole_use=True)))
def fold_transpose_into_matmul(b: Builder, node: Node, x: Value, y: Value, order: Value) -> Rewrite:
    *batch, rows, columns = axes_of(order)
    if [*batch, columns, rows] != list(range(len(batch) + 2)):
        return None
    return b.like(node, x, y, adj_y=not node.options["adj_y"])


_BOTH_FLIPPED = Op("BATCH_MATMUL", "x", "y", adj_x=True, adj_y=True, sole_use=True)


@float_rule(Op("TRANSPOSE", _BOTH_FLIPPED, Const("order")))
def swap_flipped_operands(b: Builder, node: Node, x: Value, y: Value, order: Value) -> Rewrite:
    """The product of two transposes is the transposed product, and a transpose follows anyway."""
    return b.transpose(b.move_axis(b.BATCH_MATMUL(y, x), -1, -2), axes_of(order))


@float_rule(Op("MUL", Op("BATCH_MATMUL", bind="matmul", sole_use=True), Const("factor")))
def scale_before_matmul(b: Builder, node: Node, matmul: Node, factor: Value) -> Rewrite:
    """Move the scale of attention scores to the queries, whose projection then takes it in."""
    if not (factor.type.size == 1 and has_type_of(node.out, matmul.out)):
        return None
    inputs = matmul.operands
    side = next((side for side, x in enumerate(inputs) if _comes_from_layer(x)), None)
    if side is None or not is_within(factor, 1e6):
        return Decline("neither operand comes from a layer that could take the factor")
    inputs[side] = b.MUL(inputs[side], b.reshape(factor, []))
    return b.like(matmul, *inputs)


def _comes_from_layer(x: Value) -> bool:
    while len(x.uses) == 1 and (node := x.producer):
        if is_op(node, Trait.AFFINE):
            return has_constant_parameters(node) and not is_activated(node)
        if not (is_op(node, Trait.RESHAPES) or node.op == "TRANSPOSE"):
            break
        x = node.operands[0]
    return False


@float_rule(Op("FULLY_CONNECTED", "x", Const("weights"), keep_num_dims=True, activated=True))
def share_transposed_weights(b: Builder, node: Node, x: Value, weights: Value) -> Rewrite:
    """Tied layers need one matrix both ways round. BATCH_MATMUL takes it as it is, and as fast."""
    if not (x.rank >= 2 and weights.constant and weights.constant.parents):
        return None
    source, matrix = b.const(weights.constant.parents[0]), b.transpose(weights, [1, 0])
    if matrix is not source or not matrix.uses:
        return None
    result, bias = b.BATCH_MATMUL(x, matrix), bias_of(node)
    return activated(b, b.ADD(result, bias) if bias else result, node)


_TRANSPOSED = Op("TRANSPOSE", "x", Const("order"), bind="transpose", sole_use=True)
_FLATTENED = Op("RESHAPE", _TRANSPOSED, sole_use=True)


@float_rule(Op("FULLY_CONNECTED", _FLATTENED, Const("weights"), activated=True))
def fold_transpose_into_weights(
    b: Builder, node: Node, x: Value, order: Value, transpose: Node, weights: Value
) -> Rewrite:
    """Where a transposed tensor is flattened for a dense layer, reorder the columns instead."""
    axes, flat, sizes = axes_of(order), node.operands[0], transpose.out.type.sizes
    if not (is_float(weights) and sizes and has_constant_shape(flat.type)):
        return None
    if axes[0] != 0 or static_size(transpose.out.shape[1:]) != weights.shape[1]:
        return Decline("a row is not one whole element of the batch")
    if not all_users_agree(node, _flattened_layout):
        return SHARED
    columns = b.reshape(weights, [-1, *sizes[1:]])
    reordered = b.transpose(columns, [axes.index(axis) for axis in range(len(axes))])
    inputs = reshape_to(b, x, flat.type), reshape_to(b, reordered, weights.type)
    return b.like(node, *inputs, *node.inputs[2:])


def _flattened_layout(layer: Node) -> object:
    found = next(matches(_FLATTENED, layer.inputs[0], {}), None)
    return found and (found["order"], found["x"].type.sizes)


RULES = [
    multiply_as_dense_layer,
    fold_transpose_into_matmul,
    swap_flipped_operands,
    scale_before_matmul,
]
