"""Reading folders and text files as people keep them."""

from __future__ import annotations

import io
import json
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from converter.errors import ConverterError

LFS_POINTER = b"version https://git-lfs"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_PROBE_BYTES = 2**18
_MOST_SETTINGS_BYTES = 2**27


def refuse_lfs_pointer(head: bytes, name: str = "it") -> None:
    if head.startswith(LFS_POINTER):
        cause = f"{name} is a Git LFS pointer, not the file itself"
        raise ConverterError(cause, "Run `git lfs pull`.")


def read_settings(path: Path) -> str:
    """A manifest, a recipe or a baseline. Something else of any size may be given by mistake."""
    with path.open("rb") as stream:
        data = stream.read(_MOST_SETTINGS_BYTES + 1)
    refuse_lfs_pointer(data, str(path))
    if len(data) > _MOST_SETTINGS_BYTES:
        raise ValueError(f"it has over {_MOST_SETTINGS_BYTES // 2**20} MB")
    # PowerShell redirects output as UTF-16.
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()


def walk(
    root: Path, on_error: Callable[[OSError], None] | None = None, *, visits: int = 1
) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Like `os.walk`, sorted and through links, none of which leads to a folder too often."""
    seen: Counter[str] = Counter()
    for parent, children, files in os.walk(root, onerror=on_error, followlinks=True):
        folder, place = Path(parent), os.path.realpath(parent)
        seen[place] += 1
        is_link = folder != root and folder.is_symlink()
        if seen[place] > visits or (is_link and any(map(folder.samefile, folder.parents))):
            children.clear()
        else:
            children.sort()
            yield folder, children, sorted(files)


def text_lines(path: Path) -> Iterator[str]:
    """With their line ends, which are all \\n."""
    from charset_normalizer import from_bytes

    try:
        with path.open("rb") as stream:
            head = stream.read(_PROBE_BYTES)
            # The probe must not end inside a character.
            while head[-1:] >= b"\x80" and len(head) < 2 * _PROBE_BYTES and stream.peek(1):
                head += stream.read(2)
        refuse_lfs_pointer(head)
        # Looks do not count: valid UTF-8 with a few symbols would be taken for Windows-1252.
        valid = from_bytes(head, cp_isolation=_ENCODINGS, threshold=math.inf)
        match = max(valid, key=lambda each: each.multi_byte_usage, default=None)
        if match is None or "\0" in str(match):
            raise UnicodeError
        with path.open(encoding=match.encoding) as text:
            yield from (line.removeprefix("\N{BYTE ORDER MARK}") for line in text)
    except OSError as error:
        raise ConverterError(f"it cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise ConverterError("it is not text in a known encoding", "Save it as UTF-8.") from None
