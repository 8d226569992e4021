"""How photos and sounds become a model's numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from converter.errors import ConverterError, listing
from converter.ir import Type
from converter.options import Options
from converter.parsers import Samples
from converter.tflite.task_metadata import TaskMetadata

UNSCALED_PHOTOS = (
    "photos are given to the model as pixels from 0 to 255. If it was trained on another range, "
    "add --mean and --std, such as 127.5 and 127.5 for -1 to 1. If not, add --mean 0."
)


class Preprocessing(NamedTuple):
    """An image input is (pixel - mean) / std, with one figure or one for each channel."""

    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    sample_rate: int | None = None

    @classmethod
    def of(cls, options: Options, stored: TaskMetadata | None) -> Preprocessing:
        """As the options say, or else as the model's metadata does."""
        scaling = stored if stored and not (options.mean or options.std) else options
        rate = options.sample_rate or (stored.sample_rate if stored else None)
        return cls(scaling.mean, scaling.std, rate)


class SampleSet(NamedTuple):
    """Samples with all that reading them takes."""

    source: Path | Callable[[], Iterable[object]]
    preprocessing: Preprocessing = Preprocessing()
    warn: Callable[[str], object] = lambda message: None


def sample_sets(
    sources: Mapping[str | None, Samples], preprocessing: Preprocessing, warn: Callable[[str], None]
) -> dict[str | None, Samples]:
    return {
        key: x if isinstance(x, SampleSet) else SampleSet(x, preprocessing, warn)
        for key, x in sources.items()
    }


def sole_input(inputs: Mapping[str, Type], what: str) -> tuple[str, Type]:
    if len(inputs) != 1:
        raise ConverterError(
            f"{what} can feed only a model with one input, not {listing(inputs)}",
            "Give a .npz file with an array for each input.",
        )
    return next(iter(inputs.items()))
