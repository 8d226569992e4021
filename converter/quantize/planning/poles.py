"""Keeping rounding from moving a divisor, or a logarithm's argument, to zero or past it."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable

from converter.ir import Node, Program, Value
from converter.ir.types import F32
from converter.ir.walk import reachable
from converter.ops import Trait, is_op
from converter.quantize.calibration.ranges import Ranges
from converter.quantize.planning.exactness import divisor_of
from converter.quantize.schemes.weights import LayerOperands

# Of the least value that was seen. Unlike a floor, this leaves a negative divisor as it is.
_EPSILON_PART = 2**-12
_NEED_POSITIVES = {"LOG", "POW", "RSQRT", "SQRT"}
_SINGLE_OUT_ZERO = {"EQUAL", "L2_NORMALIZATION", "NOT_EQUAL"}
_KEEP_ZERO = {"ABS", "MAXIMUM", "MUL", "NEG", "RELU", "RELU6", "SQUARE", "TANH"}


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


def positive_layers(program: Program) -> set[Node]:
    """Those that the model counts on for results of one sign, such as a mel filter bank."""

    def passes(node: Node) -> bool:
        is_arithmetic = node.op in ("ADD", "MUL") and len(set(node.operands)) > 1
        return is_arithmetic or is_op(node, Trait.REDUCTION | Trait.MOVES_DATA)

    return _layers_behind(_at_poles(program), passes)


def zero_keeping_layers(program: Program) -> set[Node]:
    """Those without a bias whose zeros the model tells apart, as it does padding or silence."""

    def passes(node: Node) -> bool:
        if layer := LayerOperands.of(node):
            return not (layer.bias and (not layer.bias.constant or layer.bias.array().any()))
        adds_epsilon = node.op == "ADD" and any(x.type.size == 1 for x in node.operands)
        moves = is_op(node, Trait.REDUCTION | Trait.MOVES_DATA)
        return moves or adds_epsilon or node.op in _KEEP_ZERO

    tested = [x for node in program.nodes if node.op in _SINGLE_OUT_ZERO for x in node.operands]
    return set(filter(passes, _layers_behind([*_at_poles(program), *tested], passes)))


def _at_poles(program: Program) -> list[Value]:
    found = (
        x.operands[0] if x.op in _NEED_POSITIVES and not _has_whole_exponent(x) else divisor_of(x)
        for x in program.nodes
    )
    return list(filter(None, found))


def _has_whole_exponent(node: Node) -> bool:
    exponent = node.operands[-1]
    return bool(node.op == "POW" and exponent.constant and not (exponent.array() % 1).any())


def _layers_behind(values: Iterable[Value], passes: Callable[[Node], bool]) -> set[Node]:
    def makers(values: Iterable[Value]) -> list[Node]:
        return [x.producer for x in values if x.producer and x.dtype == F32]

    nodes = reachable(makers(values), lambda node: makers(node.operands) if passes(node) else [])
    return set(filter(LayerOperands.of, nodes))
