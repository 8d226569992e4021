"""Writing files whole or not at all, and never over what they are made from."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from converter.errors import ConverterError, UsageError
from converter.reading import walk

_GRAPH_PARTS = ("saved_model.pb*", "fingerprint.pb", "keras_metadata.pb")
_FOLDER_PARTS = ("variables", "assets", "assets.extra")


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """A new file, which takes the destination's place if the block ends without error."""
    target = Path(os.path.realpath(destination))
    hidden = target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}.part")
    try:
        if target.exists() and not target.is_file():
            raise ConverterError(
                f"cannot write {destination}: it is a directory or a device", "Name a file."
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            hidden.touch(exist_ok=False)
            yield hidden
            hidden.replace(target)
        finally:
            hidden.unlink(missing_ok=True)
    except OSError as error:
        raise ConverterError(
            f"cannot write {destination}: {error.strerror or error}",
            "Check that its folder can be written and has room.",
        ) from error


def write_text(destination: Path, text: str) -> None:
    with staged(destination) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[object]) -> None:
    """Refuse an output that is an input or another output. Only paths count among the inputs."""
    taken = {_identity(path): "an input" for path in inputs if isinstance(path, Path)}
    for path in filter(None, outputs):
        if role := taken.get(place := _identity(path)):
            raise UsageError(f"cannot write {path}: it is also {role}", "Choose another name.")
        taken[place] = "another output"


def _identity(path: Path) -> Hashable:
    """Names that differ may lead to one file, as where case does not count."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    except ValueError:
        return path
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def model_files(path: Path) -> Iterator[Path]:
    """A model that is a file, or the parts of a SavedModel and of its numbered versions."""
    yield path
    folder = path.parent if path.name.startswith("saved_model.pb") else path
    for version in (folder, *(x for x in folder.glob("[0-9]*") if x.name.isdecimal())):
        yield from (file for pattern in _GRAPH_PARTS for file in version.glob(pattern))
        for part in _FOLDER_PARTS:
            for parent, _, names in walk(version / part):
                # A converted model is sometimes kept in there.
                yield from (parent / name for name in names if not name.endswith(".tflite"))
