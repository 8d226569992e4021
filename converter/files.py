"""Writing files whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from converter.errors import ConverterError


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """A new file beside the destination, which takes its place if the block ends without error."""
    target = Path(os.path.realpath(destination))
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.part")
    try:
        if target.exists() and not target.is_file():
            raise ConverterError(
                f"cannot write {destination}: it is a directory or a device", "Name a file."
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.touch(exist_ok=False)
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ConverterError(
            f"cannot write {destination}: {error.strerror or error}",
            "Check that its folder can be written and has room.",
        ) from error


def write_text(destination: Path, text: str) -> None:
    with staged(destination) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
