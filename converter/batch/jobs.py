"""What a batch is to convert, and the jobs for a tree of models."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from converter.artifacts import side_files
from converter.errors import ConverterError, UsageError
from converter.frontends.kinds import Readable, kind_of
from converter.frontends.tensorflow.format.folder import GRAPH_FILES
from converter.options import Options, parse_options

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

    def __post_init__(self) -> None:
        parts = self.name.split("/")
        has_odd_part = not {"", ".", "..", STATE_FOLDER}.isdisjoint(parts)
        if has_odd_part or Path(self.name).anchor or not {"\\", "\0"}.isdisjoint(self.name):
            raise UsageError(
                f"the name {self.name!r} is not a path inside the output folder",
                "Use a name such as ranker or vision/detector.",
            )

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


def tree_jobs(root: Path, out_dir: Path, flags: Mapping[str, Any]) -> list[Job]:
    """A job for each model at or below the root, named by its path there."""
    options, base = parse_options(flags, Path.cwd()), root.absolute()
    names: dict[str, Path] = {}
    for model in sorted(_models(base, out_dir), key=lambda path: (path.is_file(), path)):
        place = model.relative_to(base)
        name = model_name(model, place).as_posix()
        names[place.as_posix() if name in names else name] = model
    if not names:
        raise ConverterError(
            f"there is no SavedModel or other model under {root}",
            "Give a folder that holds models, or a TOML manifest.",
        )
    return [
        Job(root.resolve().name if name == "." else name, names[name], out_dir, options)
        for name in sorted(names)
    ]


def model_name(model: Path, place: Path) -> Path:
    """A model that is one file is named without its suffix."""
    return place.with_suffix("") if _is_readable(model) else place


def _is_readable(file: Path) -> bool:
    with suppress(ConverterError):
        return isinstance(kind_of(file), Readable)
    return False


def _models(root: Path, out_dir: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise ConverterError(f"cannot read {error.filename}: {error.strerror}")

    for parent, children, files in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(parent)
        is_model = not set(files).isdisjoint(GRAPH_FILES)
        is_cycle = folder.is_symlink() and any(map(folder.samefile, folder.parents))
        is_end = is_model or is_cycle
        children[:] = [] if is_end else [name for name in children if not name.startswith(".")]
        if is_model:
            yield folder
        elif not is_cycle:
            shown = (folder / name for name in files if not name.startswith("."))
            yield from (x for x in shown if _is_readable(x) and not _is_output(x, out_dir))


def _is_output(file: Path, out_dir: Path) -> bool:
    return file.suffix == ".tflite" and is_inside(file, out_dir)
