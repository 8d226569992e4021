"""The tensors of a checkpoint, as constants that are read and verified when they are needed."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import folder, slices
from converter.frontends.tensorflow.format.protos import Proto, damaged, parse
from converter.frontends.tensorflow.format.sorted_table import read_table
from converter.frontends.tensorflow.format.tensors import (
    ElementType,
    data_shape,
    decode_shape,
    element_type,
    string_array,
)
from converter.frontends.tensorflow.format.wire import Checksum, Cursor
from converter.ir.constant import SMALL, Constant
from converter.ir.types import BOOL, STRING, U8, U32, Array

_INDEX = "variables.index"
_CHUNK_BYTES = 2**20


def foreign(detail: str) -> ConverterError:
    return ConverterError(
        f"the checkpoint does not match the graph: {detail}",
        "The variables folder may belong to another export. Copy the whole model again.",
    )


class _Shard:
    """A file of tensors. It is examined once, and then opened for each of thousands of reads."""

    def __init__(self, file: Path) -> None:
        self.name = file.name
        self._path = os.fspath(file)
        with folder.opened(file) as stream:
            self.size = stream.seek(0, os.SEEK_END)

    def read(self, offset: int, size: int) -> Array:
        """As bytes in an array, since NumPy's large blocks take far fewer page faults."""
        data = np.empty(size, U8)
        try:
            with open(self._path, "rb") as stream:  # noqa: PTH123
                stream.seek(offset)
                if stream.readinto(data.data) < size:
                    raise damaged(self.name, "its data ends too soon")
        except OSError as error:
            raise folder.unreadable(self.name, error) from error
        data.flags.writeable = False
        return data


class _Record(NamedTuple):
    """A tensor, or one slice of it, in a shard."""

    name: str
    shard: _Shard
    offset: int
    size: int
    checksum: int
    element: ElementType
    shape: tuple[int, ...]

    @property
    def what(self) -> str:
        return f"the variable {self.name} in {self.shard.name}"

    def load(self) -> Array:
        data = self.shard.read(self.offset, self.size)
        if self.element.dtype == STRING:
            return self._strings(data.tobytes()).reshape(self.shape)
        Checksum(data).verify(self.checksum, self.what)
        return self.element.from_bytes(data).reshape(self.shape)

    def chunks(self) -> Iterator[memoryview]:
        """The stored bytes. The checksum is verified before the last of them are given."""
        checksum = Checksum()
        for left in range(self.size, 0, -_CHUNK_BYTES):
            chunk = self.shard.read(self.offset + self.size - left, min(left, _CHUNK_BYTES))
            checksum.update(chunk)
            if left <= _CHUNK_BYTES:
                checksum.verify(self.checksum, self.what)
            yield chunk.data

    def _strings(self, data: bytes) -> Array:
        """Stored as all lengths, their checksum and all contents. Lengths are summed as uint32."""
        cursor = Cursor(data, self.what)
        lengths = [cursor.varint() for _ in range(math.prod(self.shape))]
        lengths_checksum = cursor.take(4)
        strings = [cursor.take(length) for length in lengths]
        summed = b"".join([np.array(lengths, U32).tobytes(), lengths_checksum, *strings])
        Checksum(summed).verify(self.checksum, self.what)
        return string_array(strings)


class Checkpoint:
    """The `variables` folder of a SavedModel."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._index = read_table(folder.read(directory / _INDEX), _INDEX)
        if b"" not in self._index:
            raise damaged(_INDEX, "its header is missing")
        header = parse("BundleHeaderProto", self._index[b""], _INDEX)
        if header.endianness != header.LITTLE:
            raise ConverterError(
                "the checkpoint was written on a big-endian machine",
                "Export the model on a little-endian one.",
            )
        self._shard_count: int = header.num_shards
        self._shards: dict[int, _Shard] = {}
        self._first_with_checksum: dict[Hashable, _Record] = {}

    @property
    def names(self) -> list[str]:
        # The header's key is empty, and a slice's starts with a zero byte.
        return [key.decode(errors="replace") for key in self._index if key[:1] > b"\0"]

    def tensor(self, name: str, spec: str = "") -> Constant:
        """The tensor of that name, or the slice of it that a saver's `spec` describes."""
        what = f"the variable {name}"
        entry = self._entry(name.encode(), name)
        element = element_type(entry.dtype)
        if element.field is None:
            raise ConverterError(f"{what} has the type {element.name}, which is not supported")
        shape = data_shape(decode_shape(entry.shape), element.dtype, what)
        whole = wanted = tuple(map(range, shape))
        if spec:
            expected, extents = slices.parse_spec(spec)
            if expected != shape:
                raise foreign(f"{name} has the shape {list(shape)}, not {list(expected)}")
            wanted = slices.to_box(extents, shape, what)
        parts = []
        for extents in map(slices.stored_extents, entry.slices[:]):
            box = slices.to_box(extents, shape, what)
            part = self._entry(slices.slice_key(name.encode(), extents), f"a slice of {name}")
            parts.append((box, self._record(name, part, element, box)))
        parts = parts or [(whole, self._record(name, entry, element, whole))]
        matches = [record for box, record in parts if box == wanted]
        constant = self._constant(matches[0]) if matches else _assembled(parts, wanted, what)
        return Constant.of(constant.load()) if constant.size <= SMALL else constant

    def _entry(self, key: bytes, name: str) -> Proto:
        if not key or key not in self._index:
            raise foreign(f"{name} is missing from it")
        return parse("BundleEntryProto", self._index[key], _INDEX)

    def _record(self, name: str, entry: Proto, element: ElementType, box: slices.Box) -> _Record:
        shape = tuple(map(len, box))
        count = math.prod(shape)
        is_string = element.dtype == STRING
        fits = entry.size >= count if is_string else entry.size == count * element.stored.itemsize
        if not fits or entry.offset < 0 or not 0 <= entry.shard_id < self._shard_count:
            raise damaged(_INDEX, f"the entry of {name} is malformed")
        shard = self._shard(entry.shard_id, entry.offset + entry.size)
        return _Record(name, shard, entry.offset, entry.size, entry.crc32c, element, shape)

    def _shard(self, number: int, needed: int) -> _Shard:
        if number not in self._shards:
            name = f"variables.data-{number:05}-of-{self._shard_count:05}"
            self._shards[number] = _Shard(self._directory / name)
        shard = self._shards[number]
        if (size := shard.size) < needed:
            raise damaged(shard.name, f"it is truncated, with {size} bytes of at least {needed}")
        return shard

    def _constant(self, record: _Record) -> Constant:
        # Exports often store a weight twice. Equal checksums suggest it, and the bytes decide.
        element = record.element
        is_verbatim = element.stored == element.dtype and element.dtype not in (STRING, BOOL)
        likeness = (element, record.shape, record.checksum)
        first = self._first_with_checksum.setdefault(likeness, record)
        if is_verbatim and first != record and _same_bytes(first, record):
            record = first
        stream = record.chunks if is_verbatim else None
        return Constant(record, element.dtype, record.shape, record.load, stream=stream)


def _same_bytes(first: _Record, second: _Record) -> bool:
    return all(map(np.array_equal, first.chunks(), second.chunks()))


def _assembled(parts: list[tuple[slices.Box, _Record]], wanted: slices.Box, what: str) -> Constant:
    """A part of a tensor that was stored in other slices than the one that is wanted."""
    shape, dtype = tuple(map(len, wanted)), parts[0][1].element.dtype
    shared = [(slices.overlap(box, wanted), box, record) for box, record in parts]
    shared = [part for part in shared if all(part[0])]
    if sum(math.prod(map(len, common)) for common, _, _ in shared) != math.prod(shape):
        raise damaged(what, "its slices do not cover it")

    def load() -> Array:
        array, filled = np.empty(shape, dtype), np.zeros(shape, BOOL)
        for common, box, record in shared:
            target = slices.within(common, wanted)
            array[target], filled[target] = record.load()[slices.within(common, box)], True
        if not filled.all():
            raise damaged(what, "its slices do not cover it")
        return array

    return Constant((tuple(shared), wanted), dtype, shape, load)
