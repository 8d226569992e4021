"""A model's bytes, in a file or in memory."""

from __future__ import annotations

import mmap
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array
from converter.ir.types import U8
from converter.tflite.decoder import damaged


@contextmanager
def opened(source: Path | bytes) -> Iterator[tuple[bytes | mmap.mmap, Callable[[range], Array]]]:
    """All the bytes while the block lasts, and a function that loads a range of them any time."""
    if isinstance(source, bytes):
        yield source, lambda span: np.frombuffer(source, U8, len(span), span.start)
        return
    if source.is_dir():
        raise ConverterError(
            "this is a folder, not a TFLite file",
            "If it is a SavedModel, convert it first: convert --saved-model DIR --out model.tflite",
        )
    try:
        file = _File(source)
        mapped = file.map()
    except OSError as error:
        raise ConverterError(f"the file cannot be read: {error.strerror}") from None
    with mapped:
        yield mapped, file.load


class _File:
    """Stays open, so weights outlive its name. They are read, as mapped pages count as memory."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def map(self) -> mmap.mmap:
        if not os.fstat(self._file.fileno()).st_size:
            raise damaged("the file is empty")
        return mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)

    def load(self, span: range) -> Array:
        data = np.empty(len(span), U8)
        with self._lock:
            self._file.seek(span.start)
            if self._file.readinto(data.data) != len(span):
                raise damaged("the file was truncated after it was opened")
        return data
