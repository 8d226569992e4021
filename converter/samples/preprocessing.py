"""How photos and sounds become a model's numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from converter.errors import ConverterError, listing
from converter.ir import Type
from converter.options import Options
from converter.parsers import Samples


class Preprocessing(NamedTuple):
    """An image input is (pixel - mean) / std, with one figure or one for each channel."""

    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    sample_rate: int | None = None

    @classmethod
    def of(cls, options: Options) -> Preprocessing:
        return cls(options.mean, options.std, options.sample_rate)

    def over(self, defaults: Preprocessing) -> Preprocessing:
        scaling = self if self.mean or self.std else defaults
        return Preprocessing(scaling.mean, scaling.std, self.sample_rate or defaults.sample_rate)


class SampleSet(NamedTuple):
    """Samples with all that reading them takes."""

    source: Path | Callable[[], Iterable[object]]
    preprocessing: Preprocessing = Preprocessing()
    warn: Callable[[str], object] = lambda message: None


def sample_sets(
    sources: Mapping[str | None, Samples], preprocessing: Preprocessing, warnings: list[str]
) -> dict[str | None, Samples]:
    """What is doubtful about them is added to `warnings`, once, as they are read."""

    def warn(message: str) -> None:
        if message not in warnings:
            warnings.append(message)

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
