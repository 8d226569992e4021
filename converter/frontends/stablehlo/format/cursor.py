"""The primitive encodings of MLIR's bytecode."""

from __future__ import annotations

import mmap
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from converter.errors import ConverterError

Item = TypeVar("Item")
Data: TypeAlias = bytes | mmap.mmap


def damaged(detail: str) -> ConverterError:
    return ConverterError(
        f"the StableHLO module is damaged: {detail}", "Copy or export the model again."
    )


def too_new(detail: str) -> ConverterError:
    return ConverterError(
        f"the StableHLO module is newer than this liteconvert: {detail}",
        "Upgrade liteconvert, or export the model with an older JAX.",
    )


def pick(items: Sequence[Item], index: int, what: str) -> Item:
    if index >= len(items):
        raise damaged(f"it refers to {what} {index}, but has {len(items)}")
    return items[index]


class Cursor:
    """Reads fields from a range of the data in order, and never past its end."""

    __slots__ = ("_data", "_position", "_stop")

    def __init__(self, data: Data, span: range) -> None:
        self._data = data
        self._position, self._stop = span.start, span.stop

    @property
    def rest(self) -> range:
        return range(self._position, self._stop)

    def skip(self, count: int) -> range:
        start = self._position
        self._position += count
        if self._position > self._stop:
            raise damaged("its data ends too soon")
        return range(start, self._position)

    def take(self, count: int) -> bytes:
        span = self.skip(count)
        return self._data[span.start : span.stop]

    def byte(self) -> int:
        # The check is inline, since this runs for every field.
        position = self._position
        if position >= self._stop:
            raise damaged("its data ends too soon")
        self._position = position + 1
        return self._data[position]

    def number(self) -> int:
        """The zeros at the low end of the first byte count the bytes that follow."""
        first = self.byte()
        if first & 1:
            return first >> 1
        if not first:
            return int.from_bytes(self.take(8), "little")
        length = (first & -first).bit_length()
        return (int.from_bytes(self.take(length - 1), "little") << 8 | first) >> length

    def signed(self) -> int:
        zigzag = self.number()
        return zigzag >> 1 ^ -(zigzag & 1)

    def flagged(self) -> tuple[int, bool]:
        both = self.number()
        return both >> 1, bool(both & 1)

    def repeat(self, read: Callable[[], Item], count: int | None = None) -> list[Item]:
        """Items of a byte or more each. Their count comes first, unless it is given."""
        count = self.number() if count is None else count
        if count > self._stop - self._position:
            raise damaged(f"it lists {count} items where fewer bytes remain")
        return [read() for _ in range(count)]

    def blob(self) -> range:
        return self.skip(self.number())

    def text(self) -> str:
        """A string that ends with a zero byte."""
        end = self._data.find(b"\0", self._position, self._stop)
        length = (self._stop if end < 0 else end) - self._position
        return self.take(length + 1)[:-1].decode(errors="replace")
