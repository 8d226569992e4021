"""Ops that work on the patches of an image as they are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.layers.windows import (
    GEOMETRY,
    Window,
    extents_of,
    spatial,
)
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.tensors.idioms import merge_leading
from converter.ir import Value
from converter.ir.types import F32
from converter.rewrite.builder import Builder


@lowers("ExtractImagePatches", "ExtractVolumePatches", ignores=GEOMETRY)
def extract_patches(
    b: Builder,
    x: Value,
    *,
    node: TfNode,
    ksizes: Sequence[int],
) -> Value:
    sizes = spatial(node, ksizes, x.rank - 2, "window's sizes")
    window = Window.of(node, sizes)
    if node.op == "ExtractVolumePatches" and window.padding == "SAME":
        x = window.center(b, x)
    counts, depth = window.counts(b, extents_of(b, x)), b.product([*sizes, b.dim(x, -1)])
    return b.reshape(window.patches(b, x), [b.dim(x, 0), *counts, depth])


@lowers("Dilation2D", ignores=GEOMETRY)
def dilation(
    b: Builder,
    x: Value,
    filters: Value,
    *,
    node: TfNode,
) -> Value:
    window = Window.of(node, b.dims(filters)[:2])
    sums = b.ADD(window.patches(b, x, None), merge_leading(b, filters, 2))
    if window.padding == "SAME":
        is_inside = b.GREATER(window.patches(b, b.fill([1, *extents_of(b, x), 1], 1, F32)), 0)
        lowest = np.finfo(x.dtype).min if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        sums = b.where(is_inside, sums, lowest)
    return window.unflatten(b, b.REDUCE_MAX(sums, [2]), x)
