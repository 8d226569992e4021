"""Pools over the height and width of each channel. Padding never counts as an element."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from converter.ir import Array, Node, Type, Value
from converter.ops.facts import FLOAT, Quant, Trait
from converter.ops.inference import bounds, ranked
from converter.ops.spec import define
from converter.ops.versions import INT8_INT16
from converter.ops.windows import KernelWindow


def _window(node: Node) -> KernelWindow:
    return KernelWindow.of(node, (node.options["filter_height"], node.options["filter_width"]))


def _pooled_type(x: Value, *, node: Node) -> Type:
    batch, height, width, channels = ranked(x, 4)
    return x.type.with_shape((batch, *_window(node).output_shape((height, width)), channels))


def _combine(x: Array, window: KernelWindow, combine: np.ufunc, identity: float) -> Array:
    """Combines the rows of each window and then its columns, which saves most of the work."""
    counts = window.output_sizes(x.shape[1:3])
    x = window.padded(x, identity)
    for axis, size, stride, count in zip((1, 2), window.sizes, window.strides, counts, strict=True):
        leading = (slice(None),) * axis
        first, *others = (
            x[(*leading, slice(tap, tap + count * stride, stride))] for tap in range(size)
        )
        x = combine(first, others.pop()) if others else first.copy()
        for other in others:
            combine(x, other, out=x)
    return x


def _maximum(x: Array, window: KernelWindow) -> Array:
    return _combine(x, window, np.maximum, bounds(x.dtype)[0])


def _average(x: Array, window: KernelWindow) -> Array:
    total = _combine(x, window, np.add, 0)
    total /= _combine(np.ones((1, *x.shape[1:3], 1), x.dtype), window, np.add, 0)
    return total


def _pool(
    name: str,
    pool: Callable[[Array, KernelWindow], Array],
    traits: Trait = Trait.NONE,
    **facts: Any,
) -> None:
    def run(x: Array, *, node: Node) -> Array:
        return pool(x, _window(node))

    define(name, _pooled_type, run, traits=traits | Trait.POOL, dtypes=FLOAT, **facts)


_pool("MAX_POOL_2D", _maximum, Trait.PICKS_EXTREME, versions=INT8_INT16, quant=Quant.SAME_SCALE)
_pool("AVERAGE_POOL_2D", _average, versions=INT8_INT16, quant=Quant.SAME_SCALE)
_pool("L2_POOL_2D", lambda x, window: np.sqrt(_average(x * x, window)))
