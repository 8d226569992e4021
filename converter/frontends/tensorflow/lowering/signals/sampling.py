"""Reading images at computed coordinates: crops and projective transforms."""

from __future__ import annotations

from typing import NamedTuple

from converter.compose.elementwise import clip, round_half_away
from converter.compose.layout import align_leading, merge_leading
from converter.compose.sizes import as_float, entries
from converter.compose.windows import extents_of
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Value
from converter.ir.types import F32, I32
from converter.rewrite.builder import Builder, Size


class _Source(NamedTuple):
    """Images to sample. Coordinates are floats that broadcast to [sample, height, width]."""

    images: Value
    # For each sample, the number of its image.
    numbers: Value
    # What lies outside an image. Without it, the edge repeats.
    fill: Value | None = None

    def read(self, b: Builder, y: Value, x: Value) -> Value:
        """The pixels at whole coordinates."""
        index, inside = align_leading(b, self.numbers, 3), []
        for wanted, extent in zip((y, x), extents_of(b, self.images), strict=True):
            clipped = _clip_to(b, wanted, extent)
            inside.append(b.EQUAL(clipped, wanted))
            # A coordinate that is NaN survives the first clip.
            index = b.ADD(b.MUL(index, extent), clip(b, b.cast(clipped, I32), 0, b.SUB(extent, 1)))
        pixels = b.GATHER(merge_leading(b, self.images, 3), index)
        if self.fill is None:
            return pixels
        return b.where(b.expand(b.LOGICAL_AND(*inside), 3), pixels, self.fill)

    def interpolate(self, b: Builder, y: Value, x: Value, method: str) -> Value:
        if method.lower() == "nearest":
            return self.read(b, round_half_away(b, y), round_half_away(b, x))
        if method.lower() != "bilinear":
            raise ConverterError(f"TensorFlow has no interpolation {method}")

        def blend(first: Value, second: Value, place: Value) -> Value:
            share = b.expand(b.SUB(place, b.FLOOR(place)), 3)
            return b.ADD(first, b.MUL(b.SUB(second, first), share))

        def row(at: Value) -> Value:
            left, right = (b.cast(self.read(b, at, side), F32) for side in (b.FLOOR(x), b.CEIL(x)))
            return blend(left, right, x)

        return blend(row(b.FLOOR(y)), row(b.CEIL(y)), y)


def _clip_to(b: Builder, places: Value, extent: Size) -> Value:
    return clip(b, places, 0, b.SUB(as_float(b, extent), 1))


def _crop_places(b: Builder, start: Value, stop: Value, extent: Size, count: Size) -> Value:
    """[box, count]. The order of the arithmetic decides whether the last place is inside."""
    last, gaps = b.SUB(as_float(b, extent), 1), b.SUB(as_float(b, count), 1)
    step = b.DIV(b.MUL(b.SUB(stop, start), last), b.MAXIMUM(gaps, 1))
    first = b.where(b.GREATER(gaps, 0), start, b.MUL(b.ADD(start, stop), 0.5))
    return b.ADD(b.MUL(first, last), b.MUL(as_float(b, b.iota(count)), step))


@lowers("CropAndResize")
def crop_and_resize(
    b: Builder,
    images: Value,
    boxes: Value,
    numbers: Value,
    size: Value,
    *,
    method: str,
    extrapolation_value: float,
) -> Value:
    places, inside = [], []
    for axis, count in enumerate(entries(b, size, 2)):
        start, stop = (b.slice(boxes, 1, at, at + 1) for at in (axis, axis + 2))
        extent = b.dim(images, axis + 1)
        places.append(b.expand(_crop_places(b, start, stop, extent, count), 2 - axis))
        inside.append(b.EQUAL(places[-1], _clip_to(b, places[-1], extent)))
    crops = b.cast(_Source(images, numbers).interpolate(b, places[0], places[1], method), F32)
    return b.where(b.expand(b.LOGICAL_AND(*inside), 3), crops, extrapolation_value)


def _fold_inside(b: Builder, places: Value, extent: Size, fill_mode: str) -> Value:
    """Where in the image a place outside it reads from."""
    if fill_mode == "CONSTANT":
        return places
    length = as_float(b, extent)
    if fill_mode == "REFLECT":
        period = b.MUL(length, 2)
        phase = b.FLOOR_MOD(places, period)
        places = b.where(b.LESS(phase, length), phase, b.SUB(b.SUB(period, phase), 1))
    elif fill_mode == "WRAP":
        laps = b.FLOOR(b.DIV(b.ABS(places), b.MAXIMUM(b.SUB(length, 1), 1)))
        beyond = b.where(b.GREATER(places, b.SUB(length, 1)), b.NEG(laps), 0)
        places = b.ADD(places, b.MUL(b.where(b.LESS(places, 0), b.ADD(laps, 1), beyond), length))
    elif fill_mode != "NEAREST":
        raise ConverterError(f"TensorFlow has no fill mode {fill_mode}")
    return _clip_to(b, places, extent)


@lowers("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def projective_transform(
    b: Builder,
    images: Value,
    transforms: Value,
    size: Value,
    fill_value: Value | None = None,
    *,
    interpolation: str,
    fill_mode: str,
) -> Value:
    height, width = entries(b, size, 2)
    rows, columns = b.expand(as_float(b, b.iota(height)), 1), as_float(b, b.iota(width))
    matrix = [*(align_leading(b, b.index(transforms, 1, at), 3) for at in range(8)), b.const(1.0)]
    x, y, projection = (
        b.ADD(b.ADD(b.MUL(matrix[at], columns), b.MUL(matrix[at + 1], rows)), matrix[at + 2])
        for at in (0, 3, 6)
    )
    y, x = (
        _fold_inside(b, b.DIV(places, projection), extent, fill_mode)
        for places, extent in zip((y, x), extents_of(b, images), strict=True)
    )
    fill = b.cast(fill_value or b.const(0.0), images.dtype)
    source = _Source(images, b.iota(b.dim(images, 0)), fill if fill_mode == "CONSTANT" else None)
    result = b.cast(source.interpolate(b, y, x, interpolation), images.dtype)
    return b.where(b.expand(b.EQUAL(projection, 0), 3), fill, result)
