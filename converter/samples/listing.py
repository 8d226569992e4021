"""Which files a path of samples stands for, and in what order."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from converter.errors import ConverterError
from converter.reading import walk

ARRAYS, PHOTOS, SOUNDS, TABLES, TEXTS = "arrays", "photos", "sounds", "tables", "texts"
_SUFFIXES = {
    ARRAYS: "npz npy",
    PHOTOS: "jpg jpeg jfif png bmp gif webp tif tiff ppm pgm avif heic",
    SOUNDS: "wav flac ogg opus mp3 aif aiff m4a",
    TABLES: "csv tsv",
    TEXTS: "txt",
}
_KINDS = {f".{suffix}": kind for kind, each in _SUFFIXES.items() for suffix in each.split()}
# What archivers and file servers leave among the samples.
_LITTER = (".", "__MACOSX", "@eaDir")


def kind_of_samples(file: Path) -> str:
    return _KINDS.get(file.suffix.lower(), ARRAYS)


def listed(path: Path) -> list[Path]:
    """A folder stands for its own arrays, or else for the commonest kind at or below it."""
    if not (path.is_file() or path.is_dir()):
        raise ConverterError(
            f"the samples {path} do not exist as a file or folder",
            "Give arrays (.npz, .npy), photos, sounds, CSV or text, or a folder of them.",
        )
    if not path.is_dir():
        return [path]
    by_kind: dict[str, list[Path]] = defaultdict(list)
    for folder, children, names in walk(path, _refuse):
        children[:] = shown(children)
        for file in (folder / name for name in shown(names)):
            if kind := _KINDS.get(file.suffix.lower()):
                by_kind[kind].append(file)
        if folder == path and ARRAYS in by_kind:
            return sorted(by_kind[ARRAYS], key=_natural_order)
    # Text and tables beside recordings or photos describe them.
    kinds = [kind for kind in (ARRAYS, PHOTOS, SOUNDS) if kind in by_kind] or [TABLES, TEXTS]
    return sorted(by_kind[max(kinds, key=lambda kind: len(by_kind[kind]))], key=_natural_order)


def shown(names: Iterable[str]) -> list[str]:
    return [name for name in names if not name.startswith(_LITTER)]


def sample_files(sources: Iterable[object]) -> Iterator[Path]:
    """Of those sources that are paths. Whoever reads them will say what is wrong."""
    for source in sources:
        if isinstance(source, Path):
            with suppress(ConverterError, OSError):
                yield from listed(source)


def _refuse(error: OSError) -> None:
    raise ConverterError(f"cannot read {error.filename}: {error.strerror}")


def _natural_order(file: Path) -> tuple[str, str]:
    """2.npz comes before 10.npz, which matters to a model with state."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), os.fspath(file)), file.name
