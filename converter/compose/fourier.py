"""Fourier transforms of any length. LiteRT's one kernel takes real data and a power of two."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from converter.compose.complexes import Parts
from converter.compose.layout import pad_axis
from converter.compose.matmul import dense
from converter.compose.sizes import as_float, as_size
from converter.ir import DType, Value
from converter.ir.types import F32, I32, I64
from converter.rewrite.builder import Builder, Size

# Up to this length the transform is a matrix product: ten times as fast as chirps, for up to 8 MB.
_LONGEST_MATRIX = 1024
_LONGEST_SINGLE_STEP = 32


def _is_power_of_two(length: Size) -> bool:
    return isinstance(length, int) and length > 1 and length.bit_count() == 1


def _bins(b: Builder, length: Size) -> Size:
    """How many frequencies a real signal has."""
    return as_size(b, b.ADD(b.FLOOR_DIV(length, 2), 1))


def _fit(b: Builder, x: Value, length: Size) -> Value:
    """Cut the last axis to a length, or fill it with zeros."""
    missing = as_size(b, b.MAXIMUM(b.SUB(length, b.dim(x, -1)), 0))
    return b.slice(pad_axis(b, x, -1, 0, missing), -1, 0, length)


def real_spectrum(b: Builder, x: Value, length: Size) -> Value:
    """LiteRT's kernel along the last axis, which it pads or cuts to `length`, a power of two."""
    spectrum = b.RFFT2D(b.expand(x, -2), b.vector([1, length]))
    return b.reshape(spectrum, [*b.dims(x)[:-1], _bins(b, length)])


def _by_kernel(b: Builder, z: Parts, length: Size) -> Parts:
    """The upper half of a real signal's spectrum is the conjugate of the lower, mirrored."""
    bins = b.iota(length)
    mirrored = b.SUB(length, bins)
    sources, signs = b.MINIMUM(bins, mirrored), as_float(b, b.SIGN(b.SUB(mirrored, bins)))

    def whole_spectrum(x: Value) -> tuple[Value, Value]:
        half = real_spectrum(b, x, length)
        re, im = (b.GATHER(part, sources, axis=x.rank - 1) for part in (b.REAL(half), b.IMAG(half)))
        return re, b.MUL(im, signs)

    return z.linear(b, whole_spectrum)


def _by_matrix(b: Builder, z: Parts, length: int, count: int, given: int) -> Parts:
    angles = np.outer(np.arange(count), np.arange(given)) * (-2 * np.pi / length)
    cosines, sines = (b.const(wave(angles), F32) for wave in (np.cos, np.sin))
    return z.linear(b, lambda x: (dense(b, x, cosines), dense(b, x, sines)))


def _in_two_steps(b: Builder, x: Value, length: int) -> Parts:
    """Cooley and Tukey's split of a real transform, into two of about the root of its length.

    The first step leaves out what mirrors another frequency, which halves every tensor.
    """
    first = 1 << length.bit_length() // 2
    second, kept = length // first, first // 2 + 1
    columns = b.transpose(b.reshape(_fit(b, x, length), [-1, first, second]), [0, 2, 1])
    angles = np.outer(np.arange(second), np.arange(kept)) * (-2 * np.pi / length)
    twiddles = Parts(*(b.const(wave(angles), F32) for wave in (np.cos, np.sin)))
    z = _by_matrix(b, Parts(columns), first, kept, first).times(b, twiddles)
    z = _by_matrix(b, z.map(lambda part: b.transpose(part, [0, 2, 1])), second, second, second)
    bins = np.arange(length // 2 + 1, dtype=I32)
    is_mirrored = bins % first >= kept
    sources = np.where(is_mirrored, length - bins, bins)
    places = sources % first * second + sources // first
    z = z.map(lambda part: b.GATHER(b.reshape(part, [-1, kept * second]), places, axis=1))
    z = Parts(z.re, z.im and b.MUL(z.im, np.where(is_mirrored, -1, 1)))
    return z.map(lambda part: b.reshape(part, [*b.dims(x)[:-1], len(bins)]))


def _factor(length: int) -> int | None:
    """The divisor next below the root, if that leaves two lengths that matrices can take."""
    first = next(n for n in range(math.isqrt(length), 0, -1) if length % n == 0)
    return first if first > 1 and length // first <= _LONGEST_MATRIX else None


def _by_factors(b: Builder, z: Parts, length: int, count: int, first: int) -> Parts:
    """Cooley and Tukey's split, for any signal and any length that `first` divides."""
    second, rows = length // first, -(-count // first)

    def swapped(z: Parts) -> Parts:
        return z.map(lambda part: b.transpose(part, [0, 2, 1]))

    leading = b.dims(z.re)[:-1]
    z = swapped(z.map(lambda x: b.reshape(_fit(b, x, length), [-1, first, second])))
    angles = np.outer(np.arange(second), np.arange(first)) * (-2 * np.pi / length)
    twiddles = Parts(*(b.const(wave(angles), F32) for wave in (np.cos, np.sin)))
    z = swapped(_by_matrix(b, z, first, first, first).times(b, twiddles))
    z = swapped(_by_matrix(b, z, second, rows, second))
    return z.map(lambda x: b.slice(b.reshape(x, [*leading, rows * first]), -1, 0, count))


def spectrum_by_products(b: Builder, x: Value, rows: int, length: int) -> Parts:
    """What LiteRT's kernel gives for two powers of two, from small dense layers."""
    if length > _LONGEST_SINGLE_STEP:
        z = _in_two_steps(b, x, length)
    else:
        z = _by_matrix(b, Parts(_fit(b, x, length)), length, length // 2 + 1, length)
    if rows == x.shape[-2] == 1:
        return z
    z = z.map(lambda part: _fit(b, b.move_axis(part, -2, -1), rows))
    return _by_matrix(b, z, rows, rows, rows).map(lambda part: b.move_axis(part, -1, -2))


def _by_chirps(b: Builder, z: Parts, length: Size, count: Size) -> Parts:
    """Bluestein's algorithm: the transform is a convolution, which any longer transform can do."""

    def chirp(steps: Value) -> Parts:
        # The squares are reduced as integers, since float32 would lose the phase.
        wide, period = b.cast(steps, I64), b.cast(b.MAXIMUM(b.MUL(length, 2), 1), I64)
        angles = b.MUL(
            as_float(b, b.FLOOR_MOD(b.MUL(wide, wide), period)),
            b.DIV(-math.pi, as_float(b, length)),
        )
        return Parts(b.COS(angles), b.SIN(angles))

    powers = b.const(2 ** np.arange(1, 31), I32)
    is_enough = b.GREATER_EQUAL(powers, b.MUL(length, 2))
    longer = as_size(b, b.REDUCE_MIN(b.where(is_enough, powers, 2**30), [0]))
    steps = b.iota(longer)

    def transform(z: Parts, count: Size) -> Parts:
        if isinstance(longer, int) and isinstance(count, int) and (first := _factor(longer)):
            return _by_factors(b, z, longer, count, first)
        return _by_kernel(b, z, longer).map(lambda x: b.slice(x, -1, 0, count))

    response = _by_kernel(b, chirp(b.MINIMUM(steps, b.SUB(longer, steps))).conjugate(b), longer)
    spectrum = transform(z.times(b, chirp(b.iota(b.dim(z.re, -1)))), longer).times(b, response)
    convolved = transform(spectrum.conjugate(b), count)
    unscaled = chirp(b.iota(count)).map(lambda x: b.DIV(x, as_float(b, longer)))
    return convolved.conjugate(b).times(b, unscaled)


def _transform(b: Builder, z: Parts, length: Size, count: Size) -> Parts:
    """The first `count` frequencies along the last axis, which is padded or cut to `length`."""
    if _is_power_of_two(length):
        return _by_kernel(b, z, length).map(lambda x: b.slice(x, -1, 0, count))
    given = as_size(b, b.MINIMUM(b.dim(z.re, -1), length))
    if isinstance(length, int) and isinstance(count, int):
        if length <= _LONGEST_MATRIX:
            given = given if isinstance(given, int) else length
            return _by_matrix(b, z.map(lambda x: _fit(b, x, given)), length, count, given)
        if first := _factor(length):
            return _by_factors(b, z, length, count, first)
    return _by_chirps(b, z.map(lambda x: b.slice(x, -1, 0, given)), length, count)


def _transform_axes(b: Builder, z: Parts, lengths: Sequence[Size], end: int) -> Parts:
    """Whole transforms along the axes that come before the axis `end`."""
    for axis, length in enumerate(lengths, end - len(lengths)):
        moved = z.map(functools.partial(b.move_axis, source=axis, destination=-1))
        z = _transform(b, moved, length, length)
        z = z.map(functools.partial(b.move_axis, source=-1, destination=axis))
    return z


def fft(b: Builder, x: Value, axis_count: int) -> Value:
    lengths = b.dims(x)[-axis_count:]
    return _transform_axes(b, Parts.of(b, x), lengths, x.rank).join(b, x.dtype)


def inverse_fft(b: Builder, x: Value, axis_count: int) -> Value:
    lengths = b.dims(x)[-axis_count:]
    z = _transform_axes(b, Parts.of(b, x).conjugate(b), lengths, x.rank).conjugate(b)
    return z.map(lambda part: b.DIV(part, as_float(b, b.product(lengths)))).join(b, x.dtype)


def real_fft(b: Builder, x: Value, lengths: Sequence[Size], dtype: DType) -> Value:
    *outer, length = lengths
    x = b.cast(x, F32)
    if not outer and _is_power_of_two(length):
        return b.cast(real_spectrum(b, x, length), dtype)
    if len(outer) == 1 and _is_power_of_two(outer[0]) and _is_power_of_two(length):
        return b.cast(b.RFFT2D(x, b.vector(lengths)), dtype)
    z = _transform(b, Parts(x), length, _bins(b, length))
    return _transform_axes(b, z, outer, x.rank - 1).join(b, dtype)


def inverse_real_fft(b: Builder, x: Value, lengths: Sequence[Size], dtype: DType) -> Value:
    """Each frequency that has a mirror image counts twice, and the result is the real part."""
    *outer, length = lengths
    count = _bins(b, length)
    has_mirror = b.GREATER(b.FLOOR_MOD(b.MUL(b.iota(count), 2), length), 0)
    weights = b.DIV(b.ADD(as_float(b, has_mirror), 1), as_float(b, b.product([*outer, length])))
    z = Parts.of(b, x).conjugate(b).map(lambda part: b.MUL(_fit(b, part, count), weights))
    z = _transform_axes(b, z, outer, x.rank - 1)
    return b.cast(_transform(b, z, length, length).re, dtype)
