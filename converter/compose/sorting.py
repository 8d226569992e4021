"""Ordering elements, and finding their places in an order."""

from __future__ import annotations

from converter.compose.loops import doubling
from converter.ir import Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder, Size


def ascending_order(b: Builder, keys: Value) -> Value:
    """The stable order of a vector of keys that are not negative."""
    return b.emit_all("TOPK_V2", b.NEG(keys), b.dim(keys, 0))[1]


def bisect(b: Builder, rows: Value, values: Value, *, past_equals: bool) -> Value:
    """How many elements of each sorted row precede each of that row's values, as int32."""
    count = b.dim(rows, 1)

    def halve(b: Builder, _: Size, low: Value, high: Value) -> list[Value]:
        middle = b.RIGHT_SHIFT(b.ADD(low, high), 1)
        probe = b.GATHER(rows, b.MINIMUM(middle, b.SUB(count, 1)), axis=1, batch_dims=1)
        # Only LESS is asked, which puts NaN where C++ does.
        precedes = b.LOGICAL_NOT(b.LESS(values, probe)) if past_equals else b.LESS(probe, values)
        is_above = b.LOGICAL_AND(precedes, b.LESS(low, high))
        return [b.where(is_above, b.ADD(middle, 1), low), b.where(is_above, high, middle)]

    bounds = [b.fill(b.shape(values), bound, I32) for bound in (0, count)]
    return doubling(b, b.ADD(count, 1), halve, bounds)[0]
