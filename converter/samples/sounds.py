"""A recording of sound as a model's inputs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import soundfile
import soxr

from converter.errors import ConverterError
from converter.ir import Array, Type
from converter.ir.types import I16
from converter.parsers import LEAST_HERTZ
from converter.samples.preprocessing import SampleSet, sole_input


def read(file: Path, inputs: Mapping[str, Type], samples: SampleSet) -> Iterator[dict[str, Array]]:
    """One window after another, where the model takes a fixed length."""
    key, type = sole_input(inputs, "a sound")
    length, channels = _layout(key, type)
    wave = _wave(file, samples)
    if wave.shape[1] != channels:
        wave = wave.mean(axis=1, keepdims=True).repeat(channels, axis=1)
    if type.dtype == I16 and not type.quantization:
        wave = (wave * 2**15).round().clip(-(2**15), 2**15 - 1).astype(I16)
    length = len(wave) if length < 0 else length
    # A last window that would be mostly silence is left out.
    for start in range(0, max(len(wave) - length // 2, 1), length):
        window = wave[start : start + length]
        window = np.pad(window, [(0, length - len(window)), (0, 0)])
        yield {key: window[:, 0] if channels == 1 else window}


def _layout(key: str, type: Type) -> tuple[int, int]:
    """The input's length and its channels. A batch axis may come first."""
    match type.sizes:
        case (length, (1 | 2) as channels) | (_, length, (1 | 2) as channels):
            return length, channels
        case (length,) | (_, length) | (_, 1, length):
            return length, 1
    raise ConverterError(
        f"it is a sound, but the input {key} is no waveform",
        "Give the features that the model takes as arrays, or convert it with its front end.",
    )


def _wave(file: Path, samples: SampleSet) -> Array:
    try:
        wave, rate = soundfile.read(os.fsencode(file), dtype="float32", always_2d=True)
    except (RuntimeError, ValueError, TypeError):
        raise ConverterError(
            "it is damaged, or not a sound in a known format", "Remove it, or save it as WAV."
        ) from None
    if rate < LEAST_HERTZ:
        raise ConverterError(f"it is damaged: its rate is {rate} Hz", "Remove it.")
    wanted = samples.preprocessing.sample_rate
    if not wanted:
        samples.warn(
            f"sounds are given to the model at their own {rate} Hz. "
            "If it was trained on another rate, add --sample-rate."
        )
    resampled: Array = soxr.resample(wave, rate, wanted) if wanted not in (None, rate) else wave
    if not len(resampled):
        raise ConverterError("it holds no sound", "Remove it.")
    return resampled
