"""Layer normalization and softmax in as few passes over the tensor as possible."""

from __future__ import annotations

from converter.ir import Node, Value
from converter.optimize.arithmetic import LARGEST_REGROUPED_TERM
from converter.optimize.queries import WIDENS, has_type_of, is_float, is_within
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Const, Decline, Op, Rewrite, matches, rule

_MEAN = Op("MEAN", "x", bind="mean")
_SCALED = Op("MUL", "x", "factor", sole_use=True)
_WITH_GAIN = Op("MUL", Op("RSQRT", bind="inverse"), Const("gain"))


@rule(
    Op("ADD", _SCALED, Op("SUB", Const("shift"), Op("MUL", _MEAN, "factor"), sole_use=True)),
    Op("ADD", _SCALED, Op("MUL", Op("NEG", _MEAN), "factor", sole_use=True)),
)
def centre_before_scaling(
    b: Builder, node: Node, x: Value, mean: Node, factor: Value, shift: Value | None = None
) -> Rewrite:
    """`tf.nn.batch_normalization` spells (x - m) r g + s as x r g + (s - m r g).

    That takes more passes, and hides the constants g and s from a layer that follows.
    """
    if not is_float(x):
        return None
    if not has_type_of(node.out, x):
        return WIDENS
    result = b.SUB(x, mean.out)
    parts = next(matches(_WITH_GAIN, factor, {}), None)
    for each in (parts["inverse"].out, parts["gain"]) if parts else (factor,):
        result = b.MUL(result, each)
    return b.ADD(result, shift) if shift else result


@rule(Op(("SOFTMAX", "LOG_SOFTMAX"), Op("ADD", "x", Const("shift"))))
def drop_shift_before_softmax(b: Builder, node: Node, x: Value, shift: Value) -> Rewrite:
    """Adding one number to all logits changes nothing. Hugging Face models add 1e-9."""
    if shift.type.size != 1 or not is_within(shift, LARGEST_REGROUPED_TERM):
        return Decline("the shift is not one small number")
    return b.like(node, x) if has_type_of(node.out, x) else WIDENS


RULES = [centre_before_scaling, drop_shift_before_softmax]
