"""Writing files whole or not at all, and never over what they are made from."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from converter.errors import ConverterError, UsageError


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
    taken = {os.path.realpath(path): "an input" for path in inputs if isinstance(path, Path)}
    for path in filter(None, outputs):
        if role := taken.get(place := os.path.realpath(path)):
            raise UsageError(f"cannot write {path}: it is also {role}", "Choose another name.")
        taken[place] = "another output"


def sample_files(sources: Iterable[object]) -> Iterator[Path]:
    """Those sources of samples that are paths, and the arrays in them if they are folders."""
    for source in sources:
        if isinstance(source, Path):
            yield from (source, *source.glob("*.np[yz]"))


def model_files(folder: Path) -> list[Path]:
    """A SavedModel's graph and checkpoint."""
    return [*folder.glob("saved_model.pb*"), *folder.glob("variables/variables.*")]
