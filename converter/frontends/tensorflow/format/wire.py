"""The integer encodings and the checksum of TensorFlow's binary formats."""

from __future__ import annotations

import google_crc32c

from converter.frontends.tensorflow.format.protos import damaged
from converter.ir import Array


class Cursor:
    """Reads fields from bytes in order, and never past their end."""

    __slots__ = ("_data", "_position", "_what")

    def __init__(self, data: bytes, what: str, position: int = 0) -> None:
        self._data = data
        self._what = what
        self._position = position

    @property
    def at_end(self) -> bool:
        return self._position >= len(self._data)

    def take(self, count: int) -> bytes:
        start, self._position = self._position, self._position + count
        if self._position > len(self._data):
            raise damaged(self._what, "its data ends too soon")
        return self._data[start : self._position]

    def uint32(self) -> int:
        return int.from_bytes(self.take(4), "little")

    def varint(self) -> int:
        value = 0
        for shift in range(0, 64, 7):
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise damaged(self._what, "a number is too long")


class Checksum:
    """A running CRC32C, in the rotated and offset form that checkpoints store."""

    __slots__ = ("_crc",)

    def __init__(self, data: bytes | Array = b"") -> None:
        self._crc: int = google_crc32c.value(data)

    def update(self, data: Array) -> None:
        self._crc = google_crc32c.extend(self._crc, data)

    @property
    def masked(self) -> int:
        return ((self._crc >> 15 | self._crc << 17) + 0xA282EAD8) & 0xFFFFFFFF

    def verify(self, stored: int, what: str) -> None:
        if self.masked != stored:
            raise damaged(what, "its checksum does not match")
