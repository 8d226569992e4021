"""Ordering elements, and finding their places in an order."""

from __future__ import annotations

from converter.compose.indexing import invert_permutation, true_positions
from converter.compose.loops import doubling
from converter.ir import Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder, Size


def ascending_order(b: Builder, keys: Value) -> Value:
    """The stable order of a vector of signed integers. Negating them could overflow."""
    return b.emit_all("TOPK_V2", b.SUB(-1, keys), b.dim(keys, 0))[1]


def lexical_order(b: Builder, rows: Value, width: int) -> Value:
    """The stable order of a matrix's rows, by their first `width` elements."""
    order = ascending_order(b, b.index(rows, 1, width - 1))
    for column in reversed(range(width - 1)):
        order = b.GATHER(order, ascending_order(b, b.GATHER(b.index(rows, 1, column), order)))
    return order


def distinct_rows(b: Builder, rows: Value, width: int) -> list[Value]:
    """The distinct rows of the first `width` columns in order, and each row's place among them."""
    order = lexical_order(b, rows, width)
    rows, numbers = b.GATHER(b.slice(rows, 1, 0, width), order), b.iota(b.dim(order, 0))
    earlier = b.GATHER(rows, b.MAXIMUM(b.SUB(numbers, 1), 0))
    is_new = b.LOGICAL_OR(b.REDUCE_ANY(b.NOT_EQUAL(rows, earlier), [1]), b.EQUAL(numbers, 0))
    places = b.SUB(b.CUMSUM(b.cast(is_new, I32), 0), 1)
    return [
        b.GATHER(rows, true_positions(b, is_new)),
        b.GATHER(places, invert_permutation(b, order)),
    ]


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
