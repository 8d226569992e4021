"""The files, such as labels, that are packed into a zip archive at the end of a flatbuffer."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from converter.tflite.decoder import damaged

# More than this many times the model's size is no label file, but an archive made to fill memory.
_MOST_INFLATION = 100


def read_packed(model: Path | bytes, size: int) -> dict[str, bytes]:
    source = io.BytesIO(model) if isinstance(model, bytes) else model
    if not zipfile.is_zipfile(source):
        return {}
    try:
        with zipfile.ZipFile(source) as archive:
            if sum(each.file_size for each in archive.infolist()) > _MOST_INFLATION * size:
                raise damaged("its packed files are absurdly large")
            return {name: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        raise damaged(f"its packed files cannot be read ({error})") from error


def write_packed(files: Mapping[str, bytes], file: BinaryIO) -> None:
    """Uncompressed, as MediaPipe reads them in place, and without a date, for the same bytes."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = 0
            archive.writestr(entry, data)
