"""Fourier transforms, and the audio front end of TensorFlow's speech models."""

from __future__ import annotations

import math

import numpy as np

from converter.compose.fourier import fft, inverse_fft, inverse_real_fft, real_fft, real_spectrum
from converter.compose.matmul import dense
from converter.compose.sizes import entries, known
from converter.compose.windows import Window
from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Array, Value
from converter.ir.types import F32
from converter.rewrite.builder import Builder

_QUIETEST = 1e-12


@lowers("FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D", "RFFT", "RFFT2D", "RFFT3D")
@lowers("IRFFT", "IRFFT2D", "IRFFT3D")
def transform(b: Builder, x: Value, lengths: Value | None = None, *, node: TfNode) -> Value:
    axis_count = int(node.op[-2]) if node.op.endswith("D") else 1
    is_inverse = node.op.startswith("I")
    if lengths is None:
        return (inverse_fft if is_inverse else fft)(b, x, axis_count)
    if is_inverse:
        return inverse_real_fft(b, x, entries(b, lengths, axis_count), node.attrs["Treal"])
    return real_fft(b, x, entries(b, lengths, axis_count), node.attrs["Tcomplex"])


@lowers("AudioSpectrogram")
def audio_spectrogram(
    b: Builder, samples: Value, *, window_size: int, stride: int, magnitude_squared: bool
) -> Value:
    if window_size < 2:
        raise ConverterError(f"a window of {window_size} samples is too short")
    frames = _frames(b, b.transpose(samples, [1, 0]), window_size, stride)
    tapered = b.MUL(frames, np.hanning(window_size + 1)[:-1])
    magnitude = b.COMPLEX_ABS(real_spectrum(b, tapered, 1 << (window_size - 1).bit_length()))
    return b.SQUARE(magnitude) if magnitude_squared else magnitude


def _frames(b: Builder, signals: Value, size: int, stride: int) -> Value:
    """Gathered in the longest runs that all frames are made of, which takes few indices."""
    channels, length = b.dims(signals)
    run = math.gcd(size, stride) if isinstance(length, int) else 1
    count = length // run if isinstance(length, int) else length
    kept = b.slice(signals, 1, 0, count * run) if isinstance(count, int) else signals
    positions = Window([size // run], [stride // run], [1], "VALID").positions(b, [count])
    frames = b.GATHER(b.reshape(kept, [channels, count, run]), positions, axis=1)
    return b.reshape(frames, [channels, b.dim(positions, 0), size])


def _mel_filters(bins: int, sample_rate: int, lowest: float, highest: float, count: int) -> Array:
    """[filter, bin]: triangles that are evenly spaced on the mel scale."""
    hertz = np.linspace(0, sample_rate / 2, bins)
    mels, (first, last) = np.log1p(hertz / 700), np.log1p(np.array([lowest, highest]) / 700)
    places = (mels - first) / (last - first) * (count + 1)
    filters: Array = np.maximum(1 - abs(places - np.arange(1, count + 1)[:, None]), 0)
    filters[:, : int(1.5 + lowest / hertz[1])] = 0
    return filters


@lowers("Mfcc", limits="The sample rate must be constant.")
def mfcc(
    b: Builder,
    spectrogram: Value,
    sample_rate: Value,
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Value:
    bins = known(b.dim(spectrogram, -1), "the number of frequencies")
    rate, count = sample_rate.ints("the sample rate")[0], filterbank_channel_count
    if bins < 2 or rate <= 0 or not 0 <= lower_frequency_limit < upper_frequency_limit:
        raise ConverterError("the frequencies leave no room for a filter bank")
    filters = _mel_filters(bins, rate, lower_frequency_limit, upper_frequency_limit, count)
    energies = b.MAXIMUM(dense(b, b.SQRT(spectrogram), b.const(filters, F32)), _QUIETEST)
    angles = np.outer(np.arange(dct_coefficient_count), np.arange(count) + 0.5) * np.pi / count
    return dense(b, b.LOG(energies), b.const(np.cos(angles) * np.sqrt(2 / count), F32))
