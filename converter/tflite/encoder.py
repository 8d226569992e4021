"""Laying out a flatbuffer's tables. Unlike the library's builder, this can point past their end."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple, NewType

from converter._schema import tflite

IDENTIFIER = b"TFL3"
SCHEMA_VERSION = 3
# The name of the entry among a file's metadata.
TASK_METADATA = "TFLITE_METADATA"

# How far before the end of the tables something starts. What follows the tables is negative.
Ref = NewType("Ref", int)


class _Layout(NamedTuple):
    """Where the fields of a table lie, for one choice of the fields that are present."""

    record: struct.Struct
    alignment: int
    vtable: Ref
    # In the record's order: each field's name and, where it holds a Ref, its offset.
    fields: list[tuple[str, int | None]]


class Encoder:
    """Builds back to front, since offsets point forward. Equal vectors are stored once."""

    def __init__(self, schema: ModuleType = tflite) -> None:
        self._kinds = schema.TABLES
        self._parts: list[bytes] = []
        self._size = 0
        self._shared: dict[bytes, Ref] = {}
        self._layouts: dict[tuple[str, ...], _Layout] = {}

    def table(self, kind: str, fields: Mapping[str, Any]) -> Ref:
        """Add a table of the schema.

        A field holds None, a number, a string, a sequence, or the Ref of a table. Bytes that lie
        elsewhere are also given by their Ref.
        """
        schema = self._kinds[kind]
        stored = {}
        for name, value in fields.items():
            _, storage, default, _ = schema[name]
            if value is None or (len(storage) == 1 and value == default):
                continue
            if storage == "string":
                value = self._string(value)
            elif storage == "[table":
                value = self._tables(value)
            elif storage == "[string":
                value = self._tables([self._string(text) for text in value])
            elif storage[0] == "[" and not isinstance(value, int):
                value = self._vector(storage[1], value)
            stored[name] = value
        key = (kind, *stored)
        if key not in self._layouts:
            self._layouts[key] = self._lay_out(kind, list(stored))
        record, alignment, vtable, order = self._layouts[key]
        start = self._reserve(record.size, alignment)
        values = [stored[name] if at is None else start - at - stored[name] for name, at in order]
        self._parts.append(record.pack(vtable - start, *values))
        return start

    def finish(self, root: Ref, alignment: int, identifier: bytes = IDENTIFIER) -> bytes:
        """The file's header and tables, whose length is a multiple of `alignment`."""
        start = self._reserve(8, alignment)
        return b"".join([struct.pack("<I", start - root), identifier, *reversed(self._parts)])

    def _lay_out(self, kind: str, names: list[str]) -> _Layout:
        schema = self._kinds[kind]
        codes = {name: schema[name][1] if len(schema[name][1]) == 1 else "I" for name in names}
        # Widest first, so that no field needs padding.
        names.sort(key=lambda name: -struct.calcsize(codes[name]))
        alignment = max(map(struct.calcsize, ["i", *codes.values()]))
        layout = "<i4x" if alignment == 8 else "<i"
        offsets = [0] * (1 + max((schema[name][0] for name in names), default=-1))
        fields = []
        for name in names:
            slot, storage, _, _ = schema[name]
            offsets[slot] = struct.calcsize(layout)
            fields.append((name, None if len(storage) == 1 else offsets[slot]))
            layout += codes[name]
        record = struct.Struct(layout)
        vtable = struct.pack(f"<{2 + len(offsets)}H", 4 + 2 * len(offsets), record.size, *offsets)
        return _Layout(record, alignment, self._share(vtable), fields)

    def _string(self, text: str) -> Ref:
        data = text.encode(errors="surrogateescape")
        return self._share(struct.pack("<I", len(data)) + data + b"\0")

    def _vector(self, code: str, items: Sequence[object]) -> Ref:
        data = struct.pack(f"<I{len(items)}{code}", len(items), *items)
        # Runtimes read the FlexBuffers among byte vectors in place, in words of up to 8 bytes.
        return self._share(data, 8 if code in "qQB" else 4)

    def _tables(self, refs: Sequence[Ref]) -> Ref:
        start = self._reserve(4 + 4 * len(refs), 4)
        offsets = [start - 4 * position - ref for position, ref in enumerate(refs, 1)]
        self._parts.append(struct.pack(f"<I{len(refs)}I", len(refs), *offsets))
        return start

    def _share(self, data: bytes, alignment: int = 4) -> Ref:
        """Add bytes of which all but the first four are aligned, unless they are there already."""
        start = self._shared.get(data)
        if start is None or (start - 4) % alignment:
            self._reserve(len(data) - 4, alignment)
            start = self._shared[data] = self._reserve(4, 4)
            self._parts.append(data)
        return start

    def _reserve(self, size: int, alignment: int) -> Ref:
        """Pad so that the next `size` bytes start aligned, and return where they start."""
        if padding := -(self._size + size) % alignment:
            self._parts.append(bytes(padding))
        self._size += padding + size
        return Ref(self._size)
