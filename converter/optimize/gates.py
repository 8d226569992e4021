"""Activations of the form x * gate(x), however their sums and products are grouped."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from converter.ir import Node, Value
from converter.optimize.queries import WIDENS, float_rule, has_type_of
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Op, Rewrite, is_activated, scalar_of

# Coefficients by term. A term is its factors, each as often as its power.
_Polynomial: TypeAlias = "dict[tuple[Value, ...], float]"

# Models write the constants with as few as six digits.
_TOLERANCE = 1e-5
_MOST_DEPTH = 5
_TANH_SLOPE = math.sqrt(2 / math.pi)


class _Gate(NamedTuple):
    """activation(x) = x * (offset + slope * gate(the polynomial of x with these coefficients))"""

    coefficients: dict[int, float]
    offset: float
    slope: float
    activation: Callable[[Builder, Value], Value]


def _gelu(*, approximate: bool) -> Callable[[Builder, Value], Value]:
    return lambda b, x: b.GELU(x, approximate=approximate)


_GATES = {
    "TANH": _Gate({1: _TANH_SLOPE, 3: _TANH_SLOPE * 0.044715}, 0.5, 0.5, _gelu(approximate=True)),
    "ERF": _Gate({1: math.sqrt(0.5)}, 0.5, 0.5, _gelu(approximate=False)),
    "ERFC": _Gate({1: -math.sqrt(0.5)}, 0, 0.5, _gelu(approximate=False)),
    "RELU6": _Gate({0: 3, 1: 1}, 0, 1 / 6, lambda b, x: b.HARD_SWISH(x)),
    "RELU_0_TO_1": _Gate({0: 0.5, 1: 1 / 6}, 0, 1, lambda b, x: b.HARD_SWISH(x)),
}


@float_rule(Op("MUL"))
def fuse_gated_activation(b: Builder, node: Node) -> Rewrite:
    """GELU in both its forms, and hard swish, times any constant."""
    product = _expand(node, _MOST_DEPTH)
    term = max(product, key=len)
    for x, gated in (term, term[::-1]) if len(term) == 2 else ():
        source = gated.producer
        if source is None or source.op not in _GATES or len(gated.uses) > 1:
            continue
        gate = _GATES[source.op]
        factor = product[term] / gate.slope
        argument = {(x,) * power: each for power, each in gate.coefficients.items()}
        if _is_close(product, {term: product[term], (x,): factor * gate.offset}) and _is_close(
            _polynomial(source.operands[0], _MOST_DEPTH), argument
        ):
            if not has_type_of(node.out, x):
                return WIDENS
            result = gate.activation(b, x)
            return result if math.isclose(factor, 1, rel_tol=_TOLERANCE) else b.MUL(result, factor)
    return None


def _polynomial(value: Value, depth: int) -> _Polynomial:
    """Expanding stops at values with several users, of which the activation's input is one."""
    number = scalar_of(value)
    if number is not None:
        return {(): number}
    node = value.producer
    is_arithmetic = node and node.op in ("ADD", "SUB", "MUL", "NEG", "SQUARE")
    if node and is_arithmetic and depth and len(value.uses) == 1 and not is_activated(node):
        expanded = _expand(node, depth - 1)
        if len(expanded) <= 2:
            return expanded
    return {(value,): 1}


def _expand(node: Node, depth: int) -> _Polynomial:
    parts = [_polynomial(operand, depth) for operand in node.operands]
    result: _Polynomial = defaultdict(float)
    if node.op in ("MUL", "SQUARE"):
        for left, first in parts[0].items():
            for right, second in parts[-1].items():
                result[tuple(sorted(left + right, key=id))] += first * second
        return result
    signs = {"ADD": (1, 1), "SUB": (1, -1), "NEG": (-1,)}[node.op]
    for sign, part in zip(signs, parts, strict=True):
        for term, coefficient in part.items():
            result[term] += sign * coefficient
    return result


def _is_close(first: _Polynomial, second: _Polynomial) -> bool:
    return all(
        math.isclose(first.get(term, 0), second.get(term, 0), rel_tol=_TOLERANCE)
        for term in first.keys() | second.keys()
    )


RULES = [fuse_gated_activation]
