"""Keeping a divisor, or a logarithm's argument, from the zero that rounding may have made of it."""

from __future__ import annotations

from collections.abc import Container

from converter.ir import Node
from converter.ir.walk import reachable
from converter.ops import Trait, is_op
from converter.quantize.calibration.ranges import Ranges
from converter.quantize.planning.exactness import divisor_of

# Of the least value that was seen. Unlike a floor, this leaves a negative divisor as it is.
_EPSILON_PART = 2**-12


def epsilons(node: Node, integer: Container[Node], ranges: Ranges) -> dict[int, float]:
    """By position, what to add to the operand at which a float op has a pole."""
    x = node.operands[0] if node.op in ("LOG", "RSQRT") else divisor_of(node)
    if not (x and x.producer and ranges.is_known(x)) or ranges.statistics(x).low <= 0:
        return {}
    if not any(each in integer for each in reachable([x.producer], _passing_zeros)):
        return {}
    return {int(node.op == "DIV"): ranges.statistics(x).low * _EPSILON_PART}


def _passing_zeros(node: Node) -> list[Node]:
    """Those whose zeros may make the node's result zero. An epsilon stops them."""
    has_epsilon = node.op in ("ADD", "MAXIMUM") and any(x.constant for x in node.operands)
    if has_epsilon or not is_op(node, Trait.ELEMENTWISE | Trait.REDUCTION | Trait.MOVES_DATA):
        return []
    return [x.producer for x in node.operands if x.producer]
