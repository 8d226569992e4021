"""A module's strings, types, attributes and source locations, each decoded when first needed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from converter import limits
from converter.errors import ConverterError
from converter.frontends.stablehlo.format import elements
from converter.frontends.stablehlo.format.cursor import Cursor, Data, damaged, pick, too_new
from converter.frontends.stablehlo.format.elements import (
    Element,
    OtherType,
    StatedType,
    TensorType,
)
from converter.ir import Constant

# The codes of VHLO's types and attributes, and of MLIR's own attributes.
_COMPLEX, _RANKED, _BOUNDED, _UNRANKED = 1, 20, 21, 25
_OTHER_TYPES = {
    8: OtherType("function"),
    22: elements.TOKEN,
    23: OtherType("tuple"),
    26: OtherType("witness"),
    33: OtherType("none"),
    41: OtherType("buffer"),
    42: OtherType("future"),
}
_ARRAY, _BOOLEAN, _DICTIONARY, _FLOAT, _INTEGER, _STRING, _TENSOR = 1, 2, 6, 8, 9, 14, 15
_ENUMS = {
    3: ("EQ", "NE", "GE", "GT", "LE", "LT"),
    4: ("NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"),
    7: ("FFT", "IFFT", "RFFT", "IRFFT"),
    12: ("DEFAULT", "THREE_FRY", "PHILOX"),
    13: ("INVALID", "UNIFORM", "NORMAL"),
    16: ("INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"),
}
_MLIR_DICTIONARY, _MLIR_STRING = 1, 2
_CALL_SITE, _FILE_LINE, _FUSED, _FUSED_WITH_METADATA, _NAME, _FILE_RANGE = 10, 11, 12, 13, 14, 22


class Stored(NamedTuple):
    """Where a type or an attribute is stored. One that is stored as text has no dialect."""

    dialect: str | None
    span: range


class Location(NamedTuple):
    """Where an op came from. Either part may be empty."""

    # The scopes around the op and its primitive, such as `Dense_0/dot_general`.
    name: str = ""
    # Such as `model.py:12`.
    line: str = ""


class Tables:
    def __init__(
        self,
        data: Data,
        weights: Callable[[range], Constant],
        strings: list[range],
        attributes: list[Stored],
        types: list[Stored],
    ) -> None:
        self._data = data
        self._weights = weights
        self._strings = strings
        self._entries = {"attribute": attributes, "type": types}
        self._decoded: dict[tuple[str, int], Any] = {}
        self._locations: dict[int, Location] = {}
        self._texts: dict[int, str] = {}
        self._depth = 0

    def string(self, index: int) -> str:
        if index not in self._texts:
            span = pick(self._strings, index, "string")
            self._texts[index] = self._data[span.start : span.stop - 1].decode(errors="replace")
        return self._texts[index]

    def type(self, index: int) -> StatedType:
        type: StatedType = self._decode("type", index, self._read_type)
        return type

    def attribute(self, index: int) -> Any:
        """As a Python value, or None for a kind that no lowering reads."""
        return self._decode("attribute", index, self._read_attribute)

    def dictionary(self, index: int) -> dict[str, int]:
        """The attributes of an op by name, each still as its index."""
        dialect, cursor = self._open("attribute", index)
        if dialect != "builtin" or cursor.number() != _MLIR_DICTIONARY:
            raise damaged("an op's attributes are not a dictionary")
        return dict(cursor.repeat(lambda: (self._name(cursor), cursor.number())))

    def location(self, index: int) -> Location:
        if index not in self._locations:
            self._locations[index] = self._read_location(index)
        return self._locations[index]

    def _open(self, kind: str, index: int) -> tuple[str | None, Cursor]:
        dialect, span = pick(self._entries[kind], index, kind)
        return dialect, Cursor(self._data, span)

    def _decode(self, kind: str, index: int, read: Callable[[str | None, Cursor], Any]) -> Any:
        if (kind, index) not in self._decoded:
            if self._depth >= limits.MAX_NESTING:
                raise damaged(f"its {kind}s are nested too deeply")
            self._depth += 1
            try:
                self._decoded[kind, index] = read(*self._open(kind, index))
            finally:
                self._depth -= 1
        return self._decoded[kind, index]

    def _read_type(self, dialect: str | None, cursor: Cursor) -> StatedType:
        if dialect != "vhlo":
            return elements.FOREIGN
        code = cursor.number()
        if code == _COMPLEX:
            part = self._element(cursor)
            return elements.COMPLEX_OF.get(part, Element(f"complex {part.name}", 2 * part.bits))
        if code == _UNRANKED:
            return TensorType(self._element(cursor), None)
        if code in (_RANKED, _BOUNDED):
            if code == _BOUNDED:
                cursor.number()
            sizes = tuple(max(size, -1) for size in cursor.repeat(cursor.signed))
            if len(sizes) > limits.MAX_RANK:
                raise ConverterError(
                    f"a rank of {len(sizes)} exceeds the limit of {limits.MAX_RANK}"
                )
            if max(sizes, default=0) >= 2**31:
                raise ConverterError(f"a size of {max(sizes)} is more than LiteRT's int32 holds")
            return TensorType(self._element(cursor), sizes)
        if type := elements.ELEMENTS.get(code) or _OTHER_TYPES.get(code):
            return type
        raise too_new(f"it has a type with the unknown code {code}")

    def _element(self, cursor: Cursor) -> Element:
        element = self.type(cursor.number())
        if not isinstance(element, Element):
            raise damaged("a type of elements is not a number's")
        return element

    def _name(self, cursor: Cursor) -> str:
        name = self.attribute(cursor.number())
        if not isinstance(name, str):
            raise damaged("a name is not a string")
        return name

    def _read_attribute(self, dialect: str | None, cursor: Cursor) -> Any:
        code = cursor.number()
        if (dialect, code) in (("vhlo", _STRING), ("builtin", _MLIR_STRING)):
            return self.string(cursor.number())
        if dialect != "vhlo":
            return None
        if code in _ENUMS:
            return pick(_ENUMS[code], cursor.number(), "the choice")
        if code == _BOOLEAN:
            return bool(cursor.number())
        if code in (_INTEGER, _FLOAT):
            element = self._element(cursor)
            bits = cursor.byte() if element.bits <= 8 else cursor.signed()
            stored = (bits % 256**element.itemsize).to_bytes(element.itemsize, "little")
            return element.decode(np.frombuffer(stored, np.uint8)).item()
        if code == _TENSOR:
            type = self.type(cursor.number())
            if not isinstance(type, TensorType):
                raise damaged("a constant is not a tensor")
            return Dense(type, elements.dense(type, self._weights(cursor.blob())))
        if code == _ARRAY:
            return cursor.repeat(lambda: self.attribute(cursor.number()))
        if code == _DICTIONARY:
            pairs = cursor.repeat(lambda: (self._name(cursor), self.attribute(cursor.number())))
            return dict(pairs)
        return None

    def _read_location(self, index: int) -> Location:
        """The outermost name, and the innermost frame of the traceback."""
        name = ""
        for _ in range(limits.MAX_NESTING):
            dialect, cursor = self._open("attribute", index)
            code = cursor.number() if dialect == "builtin" else None
            if code in (_FILE_LINE, _FILE_RANGE):
                file = self._name(cursor)
                numbers = [cursor.number()] if code == _FILE_LINE else cursor.repeat(cursor.number)
                return Location(name, ":".join([file, *map(str, numbers[:1])]))
            if code == _NAME:
                # Some releases put the op's type first, as `add:`.
                found = self._name(cursor)
                name = name or ("" if found.endswith(":") else found)
            elif code != _CALL_SITE and not (
                code in (_FUSED, _FUSED_WITH_METADATA) and cursor.number()
            ):
                break
            index = cursor.number()
        return Location(name)


class Dense(NamedTuple):
    """An attribute that is a tensor. Its data is a scalar where all elements are equal."""

    type: TensorType
    data: Constant

    def tolist(self) -> Any:
        """Of sizes, axes or flags, with at most two for each axis."""
        sizes = self.type.static_sizes
        if len(sizes) > 2 or max(sizes, default=0) > limits.MAX_RANK:
            raise damaged(f"a list of sizes or axes has the shape {list(sizes)}")
        numbers = np.broadcast_to(self.data.load(), sizes)
        if np.any((numbers <= -(2**31)) | (numbers >= 2**31)):
            raise damaged("a size, stride or axis is more than int32 holds")
        return numbers.tolist()
