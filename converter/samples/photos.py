"""A photo as a model's input."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from converter.errors import ConverterError, missing_extra
from converter.ir import Array, Type
from converter.ir.types import F32, I8
from converter.samples.preprocessing import UNSCALED_PHOTOS, SampleSet, sole_input

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
# Not all that Pillow reads, as some formats start other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM")
# Of a photo for a model that takes any size.
_LONGEST_SIDE = 1024


def read(file: Path, inputs: Mapping[str, Type], samples: SampleSet) -> Iterator[dict[str, Array]]:
    key, type = sole_input(inputs, "a photo")
    sizes = type.sizes or ()
    is_grey = len(sizes) == 3 and sizes[-1] not in _MODES
    sizes = (*sizes[-2:], 1) if is_grey else sizes[-3:]
    is_planar = len(sizes) == 3 and sizes[-1] not in _MODES and sizes[0] in _MODES
    if len(type.sizes or ()) not in (3, 4) or not (is_planar or sizes[-1] in (*_MODES, -1)):
        raise ConverterError(f"it is a photo, but the input {key} is no image")
    height, width, channels = (*sizes[1:], sizes[0]) if is_planar else sizes
    pixels = _scaled(_pixels(file, width, height, _MODES.get(channels, "RGB")), type, samples)
    yield {key: pixels[..., 0] if is_grey else pixels.transpose(2, 0, 1) if is_planar else pixels}


def _pixels(file: Path, width: int, height: int, mode: str) -> Array:
    """Upright, and stretched to the size without smoothing, as Keras and MediaPipe do."""
    try:
        from PIL import Image, ImageOps, UnidentifiedImageError
    except ImportError:
        raise missing_extra("Pillow, which reads photos,", "photos") from None
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=_FORMATS) as stored:
            # A camera's JPEG decodes much faster at a fraction of its size.
            least = max(2 * width, 2 * height, _LONGEST_SIDE)
            stored.draft(None, (least, least))
            image = ImageOps.exif_transpose(stored) or stored
            if image.mode.startswith("I"):
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert(mode)
    # Each of Pillow's decoders raises errors of its own.
    except Exception as error:
        detail = "" if isinstance(error, UnidentifiedImageError) else f" ({error})"
        raise ConverterError(
            f"it is damaged, or not a photo in a known format{detail}",
            "Remove it, or save it as JPEG or PNG.",
        ) from None
    if min(width, height) < 0:
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    size = (image.width if width < 0 else width, image.height if height < 0 else height)
    whole = (0, 0, *image.size)
    stretched = image.transform(size, Image.Transform.EXTENT, whole, Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(stretched))


def _scaled(pixels: Array, type: Type, samples: SampleSet) -> Array:
    mean, std, _ = samples.preprocessing
    if type.dtype.kind in "iu" and not (type.quantization and (mean or std)):
        return (pixels.astype(np.int16) - 128).astype(I8) if type.dtype == I8 else pixels
    if not (mean or std):
        samples.warn(UNSCALED_PHOTOS)
    if not {len(mean), len(std)} <= {0, 1, pixels.shape[-1]}:
        raise ConverterError(
            f"--mean and --std do not fit its {pixels.shape[-1]} channels",
            "Give one figure, or one for each channel.",
        )
    scaled: Array = (pixels - np.array(mean or 0, F32)) / np.array(std or 1, F32)
    return scaled
