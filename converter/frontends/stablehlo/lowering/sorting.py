"""Sorting with any comparator. Every sort is stable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from converter.compose.sizes import as_size
from converter.frontends.stablehlo.format.module import Op, Region
from converter.frontends.stablehlo.lowering import bodies
from converter.frontends.stablehlo.lowering.elementwise import total_order
from converter.frontends.stablehlo.lowering.registry import lowers
from converter.frontends.stablehlo.lowering.scope import Scope
from converter.ir import Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder, Size


@lowers("sort")
def sort(b: Scope, *tensors: Value, dimension: int, op: Op) -> list[Value]:
    return _sorted(b, op.regions[0], tensors, dimension)


def _sorted(b: Scope, comparator: Region, tensors: Sequence[Value], axis: int) -> list[Value]:
    moved = [b.move_axis(x, axis, -1) for x in tensors]
    *outer, length = b.dims(moved[0])
    rows = [b.reshape(x, [b.product(outer), length]) for x in moved]
    keys = bodies.sort_keys(comparator)
    words = _words_of_keys(b, comparator, keys, rows) if keys else [_ranks(b, comparator, rows)]
    order = None
    for word in reversed(words):
        step = b.emit_all("TOPK_V2", word if order is None else _take(b, word, order), length)[1]
        order = step if order is None else _take(b, order, step)
    assert order is not None
    return [b.move_axis(b.reshape(_take(b, x, order), [*outer, length]), -1, axis) for x in rows]


def _take(b: Builder, rows: Value, order: Value) -> Value:
    return b.GATHER(rows, order, axis=1, batch_dims=1)


def _words_of_keys(
    b: Scope, comparator: Region, keys: list[bodies.Key], rows: list[Value]
) -> list[Value]:
    """int32 tensors, the most significant first, that are highest for what comes first."""
    of_one_side = comparator._replace(results=[key.slot for key in keys])
    values = b.map(of_one_side, *(x for x in rows for _ in range(2)))
    return [
        word if key.is_descending else b.SUB(-1, word)
        for key, value in zip(keys, values, strict=True)
        for word in _words(b, value, key.is_total_order)
    ]


def _words(b: Builder, x: Value, is_total_order: bool) -> list[Value]:
    """int32 tensors, the most significant first, in the order of the elements."""
    if x.dtype.kind == "f":
        return [total_order(b, x if is_total_order else b.where(b.EQUAL(x, 0), 0, x))]
    if np.can_cast(x.dtype, I32):
        return [b.cast(x, I32)]
    bits = b.bitcast(x, I32)
    words = [bits] if bits.rank == x.rank else [b.index(bits, -1, at) for at in (1, 0)]
    return [
        word if at == 0 and x.dtype.kind == "i" else b.BITWISE_XOR(word, -(2**31))
        for at, word in enumerate(words)
    ]


def _ranks(b: Scope, comparator: Region, rows: list[Value]) -> Value:
    """How many elements each comes before, by comparing all pairs."""
    count, length = b.dims(rows[0])
    sides = [
        b.broadcast_to(b.expand(x, axis), [count, length, length]) for x in rows for axis in (2, 1)
    ]
    return b.SUM(b.cast(b.map(comparator, *sides)[0], I32), [2])


def top_k(b: Builder, x: Value, count: Size) -> list[Value]:
    return b.emit_all("TOPK_V2", x, count)


@lowers("@mhlo.topk")
def top_k_of_older_jax(b: Builder, x: Value, *, op: Op) -> list[Value]:
    return top_k(b, x, op.attributes["mhlo.attributes"]["k"])


@lowers("@stablehlo.dynamic_top_k")
def top_k_at_run_time(b: Builder, x: Value, count: Value) -> list[Value]:
    return top_k(b, x, as_size(b, count))


@lowers("@ApproxTopK", "@stablehlo.dynamic_approx_top_k")
def approximate_top_k(
    b: Scope, *operands: Value, called_computations: list[str], op: Op
) -> list[Value]:
    """The search is exact. An odd operand at the end is the count."""
    settings: dict[str, Any] = op.attributes["mhlo.backend_config"]
    axis, tensors = settings["reduction_dim"], operands[: len(op.results)]
    stated = (op.results[0].tensor.sizes or ())[axis]
    count = as_size(b, operands[-1]) if stated < 0 and len(operands) % 2 else stated
    results = _sorted(b, b.module.function(called_computations[0]), tensors, axis)
    return [x if count == -1 else b.slice(x, axis, 0, count) for x in results]
