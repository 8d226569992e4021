"""Layer normalization in as few passes over the tensor as possible."""

from __future__ import annotations

from converter.ir import Node, Value
from converter.optimize.queries import WIDENS, has_type_of, is_float
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Const, Op, Rewrite, matches, rule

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


RULES = [centre_before_scaling]
