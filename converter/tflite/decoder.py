"""Decoding a flatbuffer's tables into dictionaries, trusting none of its offsets and lengths."""

from __future__ import annotations

import functools
import mmap
import struct
from collections.abc import Sequence
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

from converter._schema import tflite
from converter.errors import ConverterError

Item = TypeVar("Item")
# Every field of the schema by name. A vector of bytes is the `range` of the file that it covers.
Table: TypeAlias = "dict[str, Any]"

# A key of each table that has fields which our schema lacks.
IS_NEWER = "is_newer"

_SCALARS = {code: struct.Struct(f"<{code}") for code in "?bBHiIqQf"}
_TABLE_COST = 32


def damaged(cause: str) -> ConverterError:
    return ConverterError(cause, "The file is damaged or incomplete. Copy or convert it again.")


def pick(items: Sequence[Item], index: int, what: str) -> Item:
    """The item at an index that the file gives."""
    if not 0 <= index < len(items):
        raise damaged(f"{what} index {index} is out of range, as there are {len(items)}")
    return items[index]


@functools.cache
def _lookups(schema: ModuleType) -> tuple[dict[str, Table], dict[str, dict[int, str]]]:
    """Each table's defaults, and each union's tables by tag."""
    tables, unions = schema.TABLES.items(), schema.UNIONS.items()
    defaults = {kind: {name: x[2] for name, x in fields.items()} for kind, fields in tables}
    return defaults, {union: {tag: kind for kind, tag in tags.items()} for union, tags in unions}


class Decoder:
    def __init__(self, data: bytes | mmap.mmap, schema: ModuleType = tflite) -> None:
        self._kinds, (self._defaults, self._tagged) = schema.TABLES, _lookups(schema)
        self._data = data
        self.size = len(data)
        # Offsets may point at the same bytes many times, so a small file can describe a vast one.
        self._budget = 8 * len(data) + 2**18
        self._vtables: dict[tuple[str, int], list[tuple[str, int, str, str]]] = {}
        self._newer: set[tuple[str, int]] = set()

    def root(self, kind: str) -> Table:
        return self._table(kind, self._follow(0))

    def span(self, start: int, size: int) -> range:
        if start < 0 or start + size > self.size:
            raise damaged(
                f"the file is truncated or an offset is out of range: it refers to bytes {start} "
                f"to {start + size}, but has {self.size}"
            )
        return range(start, start + size)

    def copy(self, span: range) -> bytes:
        self.spend(len(span))
        return self._data[span.start : span.stop] if span else b""

    def spend(self, cost: int) -> None:
        self._budget -= cost
        if self._budget < 0:
            raise damaged("its tables overlap to describe far more than the file can hold")

    def _scalar(self, code: str, at: int) -> Any:
        # The check is inline, since this runs for every field.
        if not 0 <= at <= self.size - 8:
            self.span(at, _SCALARS[code].size)
        return _SCALARS[code].unpack_from(self._data, at)[0]

    def _scalars(self, code: str, at: int, count: int) -> tuple[Any, ...]:
        self.span(at, count * _SCALARS[code].size)
        self.spend(count)
        return struct.unpack_from(f"<{count}{code}", self._data, at)

    def _follow(self, at: int) -> int:
        return at + int(self._scalar("I", at))

    def _table(self, kind: str, at: int) -> Table:
        self.spend(_TABLE_COST)
        key = (kind, at - self._scalar("i", at))
        if key not in self._vtables:
            self._vtables[key] = self._present_fields(*key)
        table = self._defaults[kind].copy()
        if key in self._newer:
            table[IS_NEWER] = True
        for name, offset, storage, target in self._vtables[key]:
            if len(storage) == 1:
                table[name] = self._scalar(storage, at + offset)
            elif storage == "table":
                table[name] = self._table(target, self._follow(at + offset))
            elif storage != "union":
                table[name] = self._vector(storage, target, self._follow(at + offset))
            elif member := self._tagged[target].get(table[f"{name}_type"]):
                table[name] = self._table(member, self._follow(at + offset))
        return table

    def _present_fields(self, kind: str, vtable: int) -> list[tuple[str, int, str, str]]:
        offsets = self._scalars("H", vtable, self._scalar("H", vtable) // 2)[2:]
        fields = self._kinds[kind]
        known = 1 + max((slot for slot, *_ in fields.values()), default=-1)
        if any(offsets[known:]):
            self._newer.add((kind, vtable))
        return [
            (name, offsets[slot], storage, target)
            for name, (slot, storage, _, target) in fields.items()
            if slot < len(offsets) and offsets[slot]
        ]

    def _vector(self, storage: str, target: str, at: int) -> object:
        count, start = self._scalar("I", at), at + 4
        if storage == "string":
            return self.copy(self.span(start, count)).decode(errors="replace")
        if storage == "[B":
            return self.span(start, count)
        if storage == "[string":
            places = (start + 4 * at + x for at, x in enumerate(self._scalars("I", start, count)))
            return [self._vector("string", "", place) for place in places]
        if storage == "[table":
            offsets = enumerate(self._scalars("I", start, count))
            return [self._table(target, start + 4 * index + offset) for index, offset in offsets]
        return self._scalars(storage[1], start, count)
