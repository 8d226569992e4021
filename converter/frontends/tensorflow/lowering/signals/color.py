"""Color spaces and adjustments. The last axis holds the three channels."""

from __future__ import annotations

from converter.compose.elementwise import clip
from converter.compose.layout import split
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Value
from converter.rewrite.builder import Builder


def _hue_chroma_value(b: Builder, rgb: Value) -> tuple[Value, Value, Value]:
    red, green, blue = split(b, rgb, -1, 3)
    value = b.MAXIMUM(b.MAXIMUM(red, green), blue)
    chroma = b.SUB(value, b.MINIMUM(b.MINIMUM(red, green), blue))

    def near(primary: int, rising: Value, falling: Value) -> Value:
        return b.ADD(b.DIV(b.SUB(rising, falling), b.MUL(chroma, 6)), primary / 3)

    hue = b.where(b.EQUAL(green, value), near(1, blue, red), near(2, red, green))
    hue = b.where(b.EQUAL(red, value), near(0, green, blue), hue)
    hue = b.where(b.GREATER(chroma, 0), hue, 0)
    return b.where(b.LESS(hue, 0), b.ADD(hue, 1), hue), chroma, value


def _rgb(b: Builder, hue: Value, chroma: Value, value: Value) -> Value:
    """Each channel falls short of the value by a trapezoid function of the hue."""
    # One by one, since broadcasting along an axis of three is slow.
    red, green, blue = (b.ABS(b.SUB(b.MUL(hue, 6), middle)) for middle in (3, 2, 4))
    shortfalls = b.SUB(2, red), b.SUB(green, 1), b.SUB(blue, 1)
    return b.concat([b.SUB(value, b.MUL(chroma, clip(b, x, 0, 1))) for x in shortfalls], -1)


def _saturation(b: Builder, chroma: Value, value: Value) -> Value:
    return b.where(b.GREATER(value, 0), b.DIV(chroma, value), 0)


@lowers("RGBToHSV")
def rgb_to_hsv(b: Builder, rgb: Value) -> Value:
    hue, chroma, value = _hue_chroma_value(b, rgb)
    return b.concat([hue, _saturation(b, chroma, value), value], -1)


@lowers("HSVToRGB")
def hsv_to_rgb(b: Builder, hsv: Value) -> Value:
    hue, saturation, value = split(b, hsv, -1, 3)
    return _rgb(b, hue, b.MUL(saturation, value), value)


@lowers("AdjustHue")
def adjust_hue(b: Builder, rgb: Value, delta: Value) -> Value:
    hue, chroma, value = _hue_chroma_value(b, rgb)
    turned = b.ADD(hue, b.cast(delta, rgb.dtype))
    return _rgb(b, b.SUB(turned, b.FLOOR(turned)), chroma, value)


@lowers("AdjustSaturation")
def adjust_saturation(b: Builder, rgb: Value, scale: Value) -> Value:
    hue, chroma, value = _hue_chroma_value(b, rgb)
    saturation = clip(b, b.MUL(_saturation(b, chroma, value), b.cast(scale, rgb.dtype)), 0, 1)
    return _rgb(b, hue, b.MUL(saturation, value), value)


@lowers("AdjustContrastv2")
def adjust_contrast(b: Builder, x: Value, factor: Value) -> Value:
    mean = b.MEAN(x, [x.rank - 3, x.rank - 2], keep_dims=True)
    return b.ADD(b.MUL(b.SUB(x, mean), b.cast(factor, x.dtype)), mean)
