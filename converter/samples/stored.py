"""The arrays of .npy and .npz files, read only as far as they are asked for."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, DType
from converter.reading import refuse_lfs_pointer

_SAVE = "Save arrays of numbers or strings with np.savez(path, name=array) or np.save(path, array)."


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: DType
    # Where the elements begin.
    start: int


class StoredArray:
    """Mapping the file would count all of it as memory, and cannot be done inside a zip."""

    def __init__(self, opener: Callable[[], IO[bytes]], length: int, files: ExitStack) -> None:
        self._opener, self._length, self._files = opener, length, files

    @property
    def shape(self) -> tuple[int, ...]:
        return self._header.shape

    @property
    def dtype(self) -> DType:
        return self._header.dtype

    def load(self) -> Array:
        with _numpy_errors(), self._opener() as stream:
            elements = self._read(stream, 0, math.prod(self.shape))
        return elements.reshape(self.shape, order="F" if self._header.is_fortran else "C")

    def elements(self, start: int, stop: int) -> Array:
        """In row-major order. Compressed ones are quick only from front to back."""
        if self._header.is_fortran:
            return self._reordered[start:stop]
        with _numpy_errors():
            return self._read(self._stream, start, stop)

    def _read(self, stream: IO[bytes], start: int, stop: int) -> Array:
        stream.seek(self._header.start + start * self.dtype.itemsize)
        data = stream.read((stop - start) * self.dtype.itemsize)
        return np.ndarray(stop - start, self.dtype, data)

    @cached_property
    def _stream(self) -> IO[bytes]:
        return self._files.enter_context(self._opener())

    @cached_property
    def _reordered(self) -> Array:
        return self.load().ravel()

    @cached_property
    def _header(self) -> _Header:
        with _numpy_errors(), self._opener() as stream:
            if np.lib.format.read_magic(stream) == (1, 0):
                header = _Header(*np.lib.format.read_array_header_1_0(stream), stream.tell())
            else:
                header = _Header(*np.lib.format.read_array_header_2_0(stream), stream.tell())
            if header.dtype.hasobject:
                raise ConverterError("it holds pickled objects, which are never loaded", _SAVE)
            size = math.prod(header.shape) * header.dtype.itemsize
            if min(header.shape, default=0) < 0 or header.start + size > self._length:
                raise ValueError(f"it is too short for the shape {list(header.shape)}")
        return header


@contextmanager
def stored_arrays(file: Path) -> Iterator[StoredArray | dict[str, StoredArray]]:
    """The array of a .npy file, or those of a .npz file by name."""
    found: StoredArray | dict[str, StoredArray]
    with ExitStack() as files:
        with _numpy_errors():
            with file.open("rb") as stream:
                head = stream.read(32)
            refuse_lfs_pointer(head)
            if head.startswith(np.lib.format.MAGIC_PREFIX):
                found = StoredArray(lambda: file.open("rb"), file.stat().st_size, files)
            elif head.startswith(b"\x80"):
                raise ValueError("it may be pickled")
            else:
                archive = files.enter_context(zipfile.ZipFile(file))
                found = {
                    x.filename.removesuffix(".npy"): StoredArray(
                        partial(archive.open, x), x.file_size, files
                    )
                    for x in archive.infolist()
                }
        yield found


@contextmanager
def _numpy_errors() -> Iterator[None]:
    try:
        yield
    except (ConverterError, MemoryError):
        raise
    # Whatever the zip, zlib and header parsers raise.
    except Exception as error:
        raise ConverterError(f"it is damaged or not a NumPy file: {error}", _SAVE) from None
