"""The data that follows a file's tables: sized and placed first, and streamed afterwards."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import BinaryIO, NamedTuple

import numpy as np

from converter.ir import Constant
from converter.ir.types import STRING, U8
from converter.tflite.elements import pack_int4, pack_strings
from converter.tflite.encoder import Encoder, Ref

# A cache line, for weights. The schema asks only for the smaller, which suits shapes and axes.
ALIGNMENT = 64
_SMALL_ALIGNMENT = 16
_SMALL_BYTES = 256
# XNNPACK's kernels may read this far past the end of their weights.
_OVERREAD = 16


class _Placed(NamedTuple):
    number: int
    # From the end of the tables. The four bytes before it hold the length.
    offset: int
    size: int
    data: Constant


class Buffers:
    """Each distinct constant once. Buffer 0 is the empty one of all computed tensors.

    All are added before their size or their tables are asked for.
    """

    def __init__(self, *, stores_empty: bool = False) -> None:
        self._stores_empty = stores_empty
        self._numbers: dict[Hashable, int] = {}
        self._data: list[Constant] = []

    def add(self, constant: Constant, bits: int | None = None) -> int:
        """The number of the buffer that holds the constant."""
        if not (constant.size or constant.dtype == STRING or self._stores_empty):
            return 0
        key = (constant.key, bits)
        if key not in self._numbers:
            self._data.append(_as_stored(constant, bits))
            self._numbers[key] = len(self._data)
        return self._numbers[key]

    def add_bytes(self, data: bytes) -> int:
        return self.add(Constant.of(np.frombuffer(data, U8)))

    @property
    def size(self) -> int:
        return self._placed[-1].offset + self._placed[-1].size + _OVERREAD

    def tables(self, encoder: Encoder, start: int | None = None) -> list[Ref]:
        """The Buffer tables. With `start`, the tables' length, weights go by offset and size."""
        refs = [encoder.table("Buffer", {})] * (1 + len(self._data))
        for number, offset, size, _ in self._placed:
            if start is None or size < _SMALL_BYTES:
                fields = {"data": 4 - offset}
            else:
                fields = {"offset": start + offset, "size": size}
            refs[number] = encoder.table("Buffer", fields)
        return refs

    def stream(self, file: BinaryIO) -> None:
        position = 0
        for _, offset, size, data in self._placed:
            # A length that overflows is never read, as the Buffer then has a size.
            file.write(bytes(offset - 4 - position) + (size % 2**32).to_bytes(4, "little"))
            position = offset + sum(file.write(chunk) for chunk in data.chunks())
            assert position == offset + size, "a constant's data disagrees with its type"
        file.write(bytes(_OVERREAD))

    @functools.cached_property
    def _placed(self) -> list[_Placed]:
        """Small buffers come first, so that tables can point at them in a file of any size."""
        placed, end = [], 0
        sized = [(number, data.nbytes, data) for number, data in enumerate(self._data, 1)]
        for number, size, data in sorted(sized, key=lambda each: each[1] >= _SMALL_BYTES):
            offset = end + 4 + -(end + 4) % (_SMALL_ALIGNMENT if size < _SMALL_BYTES else ALIGNMENT)
            placed.append(_Placed(number, offset, size, data))
            end = offset + size
        return placed


def _as_stored(constant: Constant, bits: int | None) -> Constant:
    if constant.dtype == STRING:
        return Constant.of(np.frombuffer(pack_strings(constant.load()), U8))
    if bits == 4:
        return Constant.derived("int4", [constant], U8, [(constant.size + 1) // 2], pack_int4)
    return constant
