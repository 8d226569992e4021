"""`jax.image.resize`, which is a product with a matrix of weights for each axis."""

from __future__ import annotations

import numpy as np

from converter.ir import Array, Value
from converter.ir.types import F32
from converter.rewrite.builder import Builder

# JAX computes each sample's position in float32.
_TOLERANCE = 1e-4
# Larger matrices are a layer's weights, which must not be loaded to find that out.
_MOST_WEIGHTS = 2**18


def resized(b: Builder, x: Value, axis: int, weights: Value, summed: int) -> Value | None:
    """The product along an axis, which keeps its place, if it is an image's bilinear resize."""
    count = weights.type.size or 0
    if not (x.rank == 4 and x.dtype == F32 and weights.constant and weights.rank == 2):
        return None
    # The product for one axis leaves the image transposed for the next.
    order = [0, 1, 2, 3]
    while (source := x.producer) and source.op == "TRANSPOSE" and source.operands[1].constant:
        x, order = source.operands[0], [source.operands[1].ints()[at] for at in order]
    sizes = list((x.type.sizes or ())[1:3])
    if order[axis] not in (1, 2) or -1 in sizes or not 0 < count <= _MOST_WEIGHTS:
        return None
    matrix = weights.array().T if summed else weights.array()
    old, new = matrix.shape
    if old == new or np.count_nonzero(matrix[:, 0]) > 2:
        return None
    if not np.allclose(matrix, _bilinear(old, new), rtol=0, atol=_TOLERANCE):
        return None
    sizes[order[axis] - 1] = new
    if (first := x.producer) and first.op == "RESIZE_BILINEAR":
        is_other_axis = first.operands[0].shape[order[axis]] == old
        x = first.operands[0] if is_other_axis and first.options["half_pixel_centers"] else x
    return b.transpose(b.RESIZE_BILINEAR(x, sizes, half_pixel_centers=True), order)


def _bilinear(old: int, new: int) -> Array:
    positions = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
    weights: Array = np.maximum(1 - np.abs(np.arange(old)[:, None] - positions), 0)
    return weights
