"""Layer normalization and softmax in as few passes over the tensor as possible."""

from __future__ import annotations

from converter.ir import Node, Value
from converter.ir.dims import product
from converter.optimize.arithmetic import LARGEST_REGROUPED_TERM
from converter.optimize.queries import WIDENS, float_rule, has_type_of, is_within
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Const, Decline, Op, Pattern, Rewrite, rule

_MEAN = Op("MEAN", "x", bind="mean")
_SCALED = Op("MUL", "x", "factor", sole_use=True)


@float_rule(
    Op("ADD", _SCALED, Op("SUB", Const("shift"), Op("MUL", _MEAN, "factor"), sole_use=True)),
    Op("ADD", _SCALED, Op("MUL", Op("NEG", _MEAN), "factor", sole_use=True)),
)
def centre_before_scaling(
    b: Builder, node: Node, x: Value, mean: Node, factor: Value, shift: Value | None = None
) -> Rewrite:
    """`tf.nn.batch_normalization` spells (x - m) r g + s as x r g + (s - m r g).

    That takes more passes, and hides the constants g and s from a layer that follows.
    """
    if not has_type_of(node.out, x):
        return WIDENS
    result = b.MUL(b.SUB(x, mean.out), factor)
    return b.ADD(result, shift) if shift else result


@float_rule(Op("MUL", "x", Op("MUL", Op("RSQRT", bind="inverse"), Const("gain"), sole_use=True)))
def apply_gain_last(b: Builder, node: Node, x: Value, inverse: Node, gain: Value) -> Rewrite:
    """There it can fold into a layer that follows."""
    if x.constant:
        return None
    return b.MUL(b.MUL(x, inverse.out), gain) if has_type_of(node.out, x) else WIDENS


def _mean_of(operand: Pattern) -> Op:
    return Op("MEAN", operand, Const("axes"), keep_dims=True, sole_use=True)


_ROWS = Op("RESHAPE", "x", bind="rows")
_CENTRED = Op("SUB", _ROWS, _mean_of(_ROWS))
_VARIANCE = Op("ADD", _mean_of(Op("SQUARE", _CENTRED)), Const("epsilon"), sole_use=True)


@float_rule(
    Op("RESHAPE", Op("MUL", _CENTRED, Op("RSQRT", _VARIANCE, sole_use=True), sole_use=True))
)
def normalize_without_reshaping(
    b: Builder, node: Node, x: Value, rows: Node, axes: Value, epsilon: Value
) -> Rewrite:
    """Keras 2 normalizes a layer as a batch of one image, with a channel for each row."""
    if not (x.rank and has_type_of(node.out, x) and epsilon.type.size == 1):
        return None
    image = (1, product(x.shape[:-1]), x.shape[-1], 1)
    if rows.out.type.dims != image or sorted(axes.ints()) != [0, 2, 3]:
        return Decline("the statistics are not those of the last axis")
    deviations = b.SUB(x, b.MEAN(x, [x.rank - 1], keep_dims=True))
    variance = b.MEAN(b.SQUARE(deviations), [x.rank - 1], keep_dims=True)
    return b.MUL(deviations, b.RSQRT(b.ADD(variance, b.reshape(epsilon, []))))


@rule(Op(("SOFTMAX", "LOG_SOFTMAX"), Op("ADD", "x", Const("shift"))))
def drop_shift_before_softmax(b: Builder, node: Node, x: Value, shift: Value) -> Rewrite:
    """Adding one number to all logits changes nothing. Hugging Face models add 1e-9."""
    if shift.type.size != 1 or not is_within(shift, LARGEST_REGROUPED_TERM):
        return Decline("the shift is not one small number")
    return b.like(node, x) if has_type_of(node.out, x) else WIDENS


RULES = [
    centre_before_scaling,
    apply_gain_last,
    normalize_without_reshaping,
    drop_shift_before_softmax,
]
