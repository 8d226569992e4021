"""Choosing the scale and zero point of one activation."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from converter.ir import Array, DType, Quantization, Type, Value
from converter.ir.types import F32, I8, I16, U8

# Unseen inputs exceed the calibrated range now and then, and 16 bits can afford to allow for it.
_HEADROOM = 1.5
# The shares of each end of a range that are tried.
_SHARES = np.geomspace(1, 1 / 8, 37)


class Range(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    @property
    def width(self) -> float:
        """Of the range together with zero, which every encoding holds."""
        return max(self.high, 0) - min(self.low, 0)

    def hull(self, other: Range) -> Range:
        return Range(min(self.low, other.low), max(self.high, other.high))

    def clipped(self, limits: Range) -> Range:
        return Range(*(min(max(end, limits.low), limits.high) for end in self))


class Encoding(NamedTuple):
    """How a tensor's real numbers are stored."""

    dtype: DType
    quantization: Quantization | None = None

    @classmethod
    def of(cls, value: Value) -> Encoding:
        return cls(value.dtype, value.type.quantization)

    @classmethod
    def affine(cls, dtype: DType, scale: float, zero_point: int = 0) -> Encoding:
        smallest = np.finfo(F32).smallest_normal
        return cls(dtype, Quantization((float(np.float32(max(scale, smallest))),), (zero_point,)))

    @classmethod
    def covering(cls, span: Range, dtype: DType) -> Encoding:
        """Zero is always exact, and int16 is symmetric, as LiteRT's kernels require."""
        if not span.width:
            span = Range(0, 1)
        if dtype == I16:
            return cls.symmetric(Range(span.low * _HEADROOM, span.high * _HEADROOM), dtype)
        scale = span.width / 255
        return cls.affine(dtype, scale, np.iinfo(dtype).min + round(-min(span.low, 0) / scale))

    @classmethod
    def symmetric(cls, span: Range, dtype: DType) -> Encoding:
        return cls.affine(dtype, (max(-span.low, span.high) or 1) / np.iinfo(dtype).max)

    @classmethod
    def dictated(cls, span: Range, dtype: DType) -> Encoding:
        """The encoding that a kernel with a fixed range of results insists on."""
        if dtype == I16:
            return cls.affine(dtype, max(-span.low, span.high) / 2**15)
        scale = span.width / 256
        return cls.affine(dtype, scale, min(round(-span.low / scale) - 128, 127))

    @property
    def scale(self) -> float:
        assert self.quantization
        return self.quantization.scales[0]

    @property
    def zero_point(self) -> int:
        assert self.quantization
        return self.quantization.zero_points[0]

    def covers(self, span: Range) -> bool:
        """Whether nothing in the range is clipped by more than a step and a half."""
        limits = np.iinfo(self.dtype)
        low, high = (end / self.scale + self.zero_point for end in span)
        return bool(limits.min - 1.5 <= low and high <= limits.max + 1.5)

    def at_least(self, scale: float) -> Encoding:
        return Encoding.affine(self.dtype, max(self.scale, scale), self.zero_point)

    def type_for(self, value: Value) -> Type:
        return Type(self.dtype, value.type.dims, self.quantization)

    def unsigned(self) -> Encoding:
        assert self.dtype == I8
        return Encoding.affine(U8, self.scale, self.zero_point + 128)


FLOAT = Encoding(F32)


class Scales(NamedTuple):
    """The encodings of one node's activations, by position."""

    inputs: dict[int, Encoding]
    outputs: dict[int, Encoding]


def least_error_range(span: Range, values: Array, shares: Array) -> Range:
    """The part of a range for which clipping and rounding to 8 bits together lose least."""
    lows, highs = min(span.low, 0) * _SHARES, max(span.high, 0) * _SHARES
    below = np.square(np.maximum(lows[:, None] - values, 0)) @ shares
    above = np.square(np.maximum(values - highs[:, None], 0)) @ shares
    steps = (highs - lows[:, None]) / 255
    rounding = shares[values != 0].sum() * np.square(steps) / 12
    errors = below[:, None] + above + rounding
    low, high = np.unravel_index(errors.argmin(), errors.shape)
    return Range(float(lows[low]), float(highs[high]))
