"""A model's bytes, in a file or in memory."""

from __future__ import annotations

import mmap
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import TypeAlias

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array
from converter.ir.types import U8
from converter.tflite.decoder import damaged

# Gives the bytes in a range of a model, also once its mapping is closed.
Loader: TypeAlias = "Callable[[range], Array]"


@contextmanager
def mapped(model: Path | bytes) -> Iterator[tuple[bytes | mmap.mmap, Loader]]:
    """All the bytes while the block lasts, and their loader."""
    if isinstance(model, bytes):
        yield model, lambda span: np.frombuffer(model, U8, len(span), span.start)
        return
    if model.is_dir():
        raise ConverterError(
            "this is a folder, not a TFLite file",
            "If it is a SavedModel, convert it first: convert --saved-model DIR --out model.tflite",
        )
    try:
        file = model.open("rb")
        load = _loader(file)
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise ConverterError(f"the file cannot be read: {error.strerror}") from None
    except ValueError:
        raise damaged("the file is empty") from None
    with mapping:
        yield mapping, load


def _loader(file: BufferedReader) -> Loader:
    """The file stays open, so weights outlive its name. Mapped pages would count as memory."""
    lock = threading.Lock()

    def load(span: range) -> Array:
        data = np.empty(len(span), U8)
        with lock:
            file.seek(span.start)
            if file.readinto(data.data) != len(span):
                raise damaged("the file was truncated after it was opened")
        return data

    weakref.finalize(load, file.close)
    return load
