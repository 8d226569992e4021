"""What a batch is to convert."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from converter.artifacts import files_read, files_written, side_files
from converter.errors import ConverterError
from converter.files import check_outputs
from converter.frontends.kinds import Readable, kind_of
from converter.options import Options
from converter.samples.listing import sample_files

# The folder in the output that holds what a rerun needs to know, and files being written.
STATE_FOLDER = ".liteconvert"


@dataclass(frozen=True)
class Job:
    """Its paths are absolute, so that it means the same to any worker."""

    name: str
    saved_model: Path
    out_dir: Path
    options: Options
    # Text that the error must hold for a failure to be expected. "" is any, and None is none.
    expected_failure: str | None = None

    @property
    def out(self) -> Path:
        return self.out_dir / f"{self.name}.tflite"

    @property
    def side_files(self) -> list[Path]:
        """What the options ask to be written besides the model."""
        return side_files(self.options)


def is_inside(path: Path, folder: Path) -> bool:
    """Whether that is so once links are followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def model_name(model: Path, place: Path) -> Path:
    """A model that is one file is named without its suffix."""
    return place.with_suffix("") if is_readable(model) else place


def is_readable(file: Path) -> bool:
    with suppress(ConverterError):
        return isinstance(kind_of(file), Readable)
    return False


def check_files(
    jobs: Sequence[Job], outputs: Iterable[Path | None], inputs: Iterable[Path]
) -> None:
    """Refuse a batch in which anything would be written over what it or any of its jobs reads."""
    # Models often share their samples, which may be many.
    samples = {source for job in jobs for source in job.options.calibration.values()}
    read = (files_read(job.saved_model, replace(job.options, calibration={})) for job in jobs)
    written = (files_written(job.out, job.options) for job in jobs)
    check_outputs(chain(outputs, *written), chain(inputs, sample_files(samples), *read))
