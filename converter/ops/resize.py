"""Resizing images. Positions are computed in float32, so that they round as LiteRT's do."""

from __future__ import annotations

import numpy as np

from converter.ir import Array, Node, Type, Value
from converter.ir.types import F32, I8, I16
from converter.ops.facts import FLOAT, NARROW, Quant, Trait
from converter.ops.inference import as_shape, ranked, require, unknown_shape
from converter.ops.spec import define


def _resized_type(x: Value, size: Value) -> Type:
    batch, _, _, channels = ranked(x, 4)
    spatial = as_shape(size) or unknown_shape(2)
    require(len(spatial) == 2, f"the new size must be a height and a width, not {size.type}")
    return x.type.with_shape((batch, *spatial, channels))


def _positions(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    """Where each new pixel, or its center, lies in the old image."""
    if new < 1:
        raise ValueError(f"an image cannot be resized to {new} pixels")
    ends = int(align_corners and new > 1)
    scale = np.float32(old - ends) / np.float32(new - ends)
    return np.asarray((np.arange(new, dtype=F32) + 0.5 * half_pixel_centers) * scale)


def _bilinear(x: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool) -> Array:
    result = x.astype(np.promote_types(x.dtype, F32), copy=False)
    for axis in (2, 1):
        old, new = x.shape[axis], size.item(axis - 1)
        at = _positions(old, new, align_corners, half_pixel_centers) - 0.5 * half_pixel_centers
        below = np.maximum(np.floor(at), 0)
        low = result.take(below.astype(np.intp), axis, mode="clip")
        result = result.take(np.ceil(at).astype(np.intp), axis, mode="clip")
        result -= low
        result *= (at - below).reshape(-1, *[1] * (3 - axis))
        result += low
    if x.dtype.kind != "f":
        result = np.trunc(result + np.copysign(0.5, result))
    return result.astype(x.dtype, copy=False)


def _nearest(x: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool) -> Array:
    for axis in (2, 1):
        at = _positions(x.shape[axis], size.item(axis - 1), align_corners, half_pixel_centers)
        nearest = np.floor(at.astype(np.float64) + 0.5 * align_corners)
        x = x.take(nearest.astype(np.intp), axis, mode="clip")
    return x


def _version(node: Node) -> int:
    if node.out.dtype == I16:
        return 4
    is_aligned = node.options["align_corners"] and node.op == "RESIZE_NEAREST_NEIGHBOR"
    if node.options["half_pixel_centers"] or is_aligned:
        return 3
    return 2 if node.out.dtype == I8 else 1


_FACTS = {"max_rank": 4, "versions": _version, "quant": Quant.SAME_SCALE}
define("RESIZE_BILINEAR", _resized_type, _bilinear, dtypes=FLOAT, **_FACTS)
define(
    "RESIZE_NEAREST_NEIGHBOR",
    _resized_type,
    _nearest,
    traits=Trait.MOVES_DATA,
    dtypes=FLOAT | NARROW,
    **_FACTS,
)
