"""Rough times on XNNPACK, in multiply-adds of a dense layer, for rewrites that may not pay."""

from __future__ import annotations

import math

from converter.ir import Node, Value
from converter.ops import SPECS
from converter.rewrite.patterns import Decline

# An elementwise op, a copy or a small depthwise kernel, for each element of its result.
PASS = 40
# A smaller saving is not worth a graph that differs from its source.
LEAST_SAVING = 500_000
NO_SAVING = Decline("it would save too little")

# A tensor up to this size stays in one core's cache, beside the one that it is made from.
_CACHED_ELEMENTS = 200_000


def elements(x: Value) -> int:
    """With every dynamic dimension as 1."""
    return abs(math.prod(x.type.sizes or ()))


def work(node: Node) -> int:
    cost = SPECS[node.op].cost
    return cost(node) if cost else PASS * elements(node.out) // 4


def uncached(count: float) -> float:
    """The share of so many elements that has left the cache before it is read again."""
    return max(0, 1 - _CACHED_ELEMENTS / count) if count else 0
