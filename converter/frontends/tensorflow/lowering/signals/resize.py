"""Resizing images. What LiteRT has no kernel for is a weighted sum along each axis in turn."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from converter.compose.elementwise import clip, is_within
from converter.compose.layout import align_leading
from converter.compose.sizes import as_float, as_size, entries
from converter.compose.windows import extents_of
from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Value
from converter.ir.types import F32, I32, I64
from converter.rewrite.builder import Builder, Size

# TensorFlow looks up bicubic weights in a table with this many steps to a pixel.
_BICUBIC_STEPS = 1024
# Weights whose sum is smaller are not normalized.
_NEGLIGIBLE = 1.2e-35
_FEW_CHANNELS = 8


class _Taps(NamedTuple):
    """For each output pixel, a row of source pixels and their weights. Both are floats."""

    pixels: Value
    weights: Value

    def indices(self, b: Builder, extent: Size) -> Value:
        return clip(b, b.cast(self.pixels, I32), 0, b.SUB(extent, 1))

    def apply(self, b: Builder, x: Value, axis: int) -> Value:
        channels = x.shape[-1]
        if axis == 2 and isinstance(channels, int) and channels < _FEW_CHANNELS:
            # The kernels pay for each run that they start, so whole columns are taken as one.
            return b.move_axis(self.apply(b, b.move_axis(x, 2, 1), 1), 1, 2)
        gathered = b.GATHER(x, self.indices(b, b.dim(x, axis)), axis=axis)
        return b.SUM(b.MUL(gathered, align_leading(b, self.weights, 5 - axis)), [axis + 1])

    def apply_backwards(self, b: Builder, dy: Value, axis: int, extent: Size) -> Value:
        """The gradient of `apply`."""
        dy = b.move_axis(dy, axis, 0)
        shares = b.MUL(b.expand(dy, 1), align_leading(b, self.weights, 5))
        sizes = b.vector([extent, *b.dims(dy)[1:]])
        dx = b.SCATTER_ND(b.expand(self.indices(b, extent), 2), shares, sizes)
        return b.move_axis(dx, 0, axis)


class _Axis(NamedTuple):
    """How one axis of an image changes."""

    old: Size
    new: Size
    align_corners: bool = False
    half_pixel_centers: bool = False

    def step(self, b: Builder) -> Value:
        """The distance between two output pixels, in source pixels."""
        old, new = as_float(b, self.old), as_float(b, self.new)
        if not self.align_corners:
            return b.DIV(old, new)
        gaps = b.cast(b.GREATER(b.MINIMUM(old, new), 1), F32)
        return b.DIV(b.SUB(old, gaps), b.SUB(new, gaps))

    def outputs(self, b: Builder) -> Value:
        """A column of the output pixels' numbers."""
        return b.expand(as_float(b, b.iota(self.new)), 1)

    def centers(self, b: Builder) -> Value:
        """A column of the output pixels' places in the source."""
        if not self.half_pixel_centers:
            return b.MUL(self.outputs(b), self.step(b))
        return b.SUB(b.MUL(b.ADD(self.outputs(b), 0.5), self.step(b)), 0.5)


def _run(b: Builder, first: Value, length: Value) -> Value:
    """Rows of consecutive pixels, enough to cover a stretch of this length."""
    return b.ADD(first, as_float(b, b.iota(as_size(b, b.cast(b.ADD(b.CEIL(length), 1), I32)))))


def _normalized(b: Builder, pixels: Value, weights: Value, extent: Size) -> _Taps:
    """Share out the weight of the pixels that lie outside the image."""
    weights = b.where(is_within(b, pixels, as_float(b, extent)), weights, 0)
    total = b.SUM(weights, [1], keep_dims=True)
    return _Taps(pixels, b.DIV(weights, b.where(b.LESS(b.ABS(total), _NEGLIGIBLE), 1, total)))


def _cubic(b: Builder, distance: Value, *, blur: float, ringing: float) -> Value:
    """Mitchell and Netravali's family of kernels, whose parameters they call B and C."""
    near = [1 - blur / 3, 0, 2 * blur + ringing - 3, 2 - 1.5 * blur - ringing]
    far = [4 * blur / 3 + 4 * ringing, -2 * blur - 8 * ringing, blur + 5 * ringing]
    beyond = b.where(b.LESS(distance, 2), b.polynomial(distance, [*far, -blur / 6 - ringing]), 0)
    return b.where(b.LESS(distance, 1), b.polynomial(distance, near), beyond)


def _lanczos(b: Builder, distance: Value, *, radius: int) -> Value:
    angle = b.MUL(distance, math.pi)
    waves = b.MUL(b.MUL(b.SIN(angle), b.SIN(b.DIV(angle, radius))), radius)
    inside = b.where(b.GREATER(distance, 1e-3), b.DIV(waves, b.SQUARE(angle)), 1)
    return b.where(b.GREATER(distance, radius), 0, inside)


def _gaussian(b: Builder, distance: Value) -> Value:
    return b.where(b.LESS(distance, 1.5), b.EXP(b.MUL(b.SQUARE(distance), -2)), 0)


def _box(b: Builder, distance: Value) -> Value:
    return b.MUL(b.ADD(b.SIGN(b.SUB(0.5, distance)), 1), 0.5)


def _triangle(b: Builder, distance: Value) -> Value:
    return b.MAXIMUM(b.SUB(1, distance), 0)


# Each kernel's radius, and its weight at a distance.
_KERNELS: dict[str, tuple[float, Callable[[Builder, Value], Value]]] = {
    **{f"lanczos{n}": (n, functools.partial(_lanczos, radius=n)) for n in (1, 3, 5)},
    "gaussian": (1.5, _gaussian),
    "box": (1, _box),
    "triangle": (1, _triangle),
    "keyscubic": (2, functools.partial(_cubic, blur=0, ringing=0.5)),
    "mitchellcubic": (2, functools.partial(_cubic, blur=1 / 3, ringing=1 / 3)),
}


def _nearest_taps(b: Builder, axis: _Axis) -> _Taps:
    places = b.MUL(b.ADD(axis.outputs(b), 0.5 * axis.half_pixel_centers), axis.step(b))
    return _Taps(b.FLOOR(b.ADD(places, 0.5 * axis.align_corners)), b.fill_like(places, 1))


def _bilinear_taps(b: Builder, axis: _Axis) -> _Taps:
    centers = axis.centers(b)
    pixels = b.ADD(b.FLOOR(centers), [0, 1])
    return _Taps(pixels, _triangle(b, b.ABS(b.SUB(pixels, centers))))


def _bicubic_taps(b: Builder, axis: _Axis) -> _Taps:
    centers, offsets = axis.centers(b), [-1, 0, 1, 2]
    left = b.FLOOR(centers)
    fraction = b.DIV(b.ROUND(b.MUL(b.SUB(centers, left), _BICUBIC_STEPS)), _BICUBIC_STEPS)
    pixels, distance = b.ADD(left, offsets), b.ABS(b.SUB(fraction, offsets))
    if axis.half_pixel_centers:
        return _normalized(b, pixels, _cubic(b, distance, blur=0, ringing=0.5), axis.old)
    return _Taps(pixels, _cubic(b, distance, blur=0, ringing=0.75))


def _area_taps(b: Builder, axis: _Axis) -> _Taps:
    step = axis.step(b)
    start, stop = axis.centers(b), b.MUL(b.ADD(axis.outputs(b), 1), step)
    # Whole steps start at a pixel's edge, and so touch one pixel fewer.
    reach = b.where(b.EQUAL(step, b.FLOOR(step)), b.SUB(step, 1), step)
    pixels = _run(b, b.FLOOR(start), reach)
    overlap = b.SUB(b.MINIMUM(b.ADD(pixels, 1), stop), b.MAXIMUM(pixels, start))
    # A pixel that is not touched may be NaN. Its tap takes a share of the first pixel instead.
    first = b.FLOOR(start)
    pixels = b.where(b.GREATER(overlap, 0), pixels, first)
    is_first = b.EQUAL(pixels, first)
    share = b.DIV(b.slice(overlap, 1, 0, 1), b.SUM(b.cast(is_first, F32), [1], keep_dims=True))
    return _Taps(pixels, b.DIV(b.where(is_first, share, overlap), step))


_METHODS = {
    "ResizeNearestNeighbor": _nearest_taps,
    "ResizeBilinear": _bilinear_taps,
    "ResizeBicubic": _bicubic_taps,
    "ResizeArea": _area_taps,
}


@lowers("ResizeBilinear")
def resize_bilinear(
    b: Builder, x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool = False
) -> Value:
    return b.RESIZE_BILINEAR(
        b.cast(x, F32), size, align_corners=align_corners, half_pixel_centers=half_pixel_centers
    )


@lowers("ResizeNearestNeighbor")
def resize_nearest_neighbor(
    b: Builder, x: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    if x.dtype not in (I32, I64):
        return b.RESIZE_NEAREST_NEIGHBOR(
            x, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers
        )
    # LiteRT's kernel would need these as float32, which rounds large labels.
    for axis, new in enumerate(entries(b, size, 2), 1):
        change = _Axis(b.dim(x, axis), new, align_corners, half_pixel_centers)
        x = b.GATHER(x, b.squeeze(_nearest_taps(b, change).indices(b, change.old), 1), axis=axis)
    return x


@lowers("ResizeBicubic", "ResizeArea")
def resize_by_taps(
    b: Builder,
    x: Value,
    size: Value,
    *,
    node: TfNode,
    align_corners: bool,
    half_pixel_centers: bool = False,
) -> Value:
    x = b.cast(x, F32)
    for axis, new in enumerate(entries(b, size, 2), 1):
        change = _Axis(b.dim(x, axis), new, align_corners, half_pixel_centers)
        x = _METHODS[node.op](b, change).apply(b, x, axis)
    return x


@lowers("ResizeNearestNeighborGrad", "ResizeBilinearGrad", "ResizeBicubicGrad")
def resize_grad(
    b: Builder,
    dy: Value,
    original: Value,
    *,
    node: TfNode,
    align_corners: bool,
    half_pixel_centers: bool,
) -> Value:
    """`original` is the image that was resized or, for nearest neighbors, its size."""
    is_size = original.rank == 1
    dx = b.cast(dy, F32)
    for axis, old in enumerate(entries(b, original, 2) if is_size else extents_of(b, original), 1):
        change = _Axis(old, b.dim(dy, axis), align_corners, half_pixel_centers)
        dx = _METHODS[node.op.removesuffix("Grad")](b, change).apply_backwards(b, dx, axis, old)
    return b.cast(dx, dy.dtype if is_size else original.dtype)


@lowers("ScaleAndTranslate")
def scale_and_translate(
    b: Builder,
    x: Value,
    size: Value,
    scale: Value,
    translation: Value,
    *,
    kernel_type: str,
    antialias: bool,
) -> Value:
    if kernel_type.lower() not in _KERNELS:
        raise ConverterError(f"TensorFlow has no resampling kernel {kernel_type}")
    radius, kernel = _KERNELS[kernel_type.lower()]
    x = b.cast(x, F32)
    for index, new in enumerate(entries(b, size, 2)):
        old, step = b.dim(x, index + 1), b.DIV(1, b.index(scale, 0, index))
        centers = b.MUL(b.ADD(_Axis(old, new).outputs(b), 0.5), step)
        centers = b.SUB(centers, b.MUL(step, b.index(translation, 0, index)))
        width = b.MAXIMUM(step, 1) if antialias else b.const(1.0)
        reach = b.MUL(width, radius)
        pixels = _run(b, b.CEIL(b.SUB(b.SUB(centers, reach), 0.5)), b.MUL(reach, 2))
        weights = kernel(b, b.ABS(b.MUL(b.SUB(b.ADD(pixels, 0.5), centers), b.DIV(1, width))))
        is_inside = b.EQUAL(centers, clip(b, centers, 0, as_float(b, old)))
        x = _normalized(b, pixels, b.where(is_inside, weights, 0), old).apply(b, x, index + 1)
    return x
