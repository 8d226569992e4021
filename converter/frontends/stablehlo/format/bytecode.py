"""Reading MLIR's bytecode into a module, trusting none of its counts and indices."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from converter import limits
from converter._schema.vhlo import ATTRIBUTES, NEWEST_RELEASE
from converter.frontends.stablehlo.format.cursor import Cursor, Data, damaged, pick, too_new
from converter.frontends.stablehlo.format.module import Attributes, Module, Op, Region, Slot
from converter.frontends.stablehlo.format.tables import Stored, Tables
from converter.ir import Constant

MAGIC = b"ML\xefR"
# The versions of the bytecode that brought each change.
_DIALECT_VERSIONS, _NESTED_SECTIONS, _USE_LISTS, _OPTIONAL_LOCATIONS, _PROPERTIES = 1, 2, 3, 4, 5
_NEWEST_VERSION = 6
# The ids of sections.
_STRINGS, _DIALECTS, _ENTRIES, _ENTRY_SIZES, _OPS, _PROPERTY_LISTS = 0, 1, 2, 3, 4, 8
_IS_ALIGNED, _PADDING = 0x80, 0xCB
# The parts that an op may have.
_ATTRIBUTES, _RESULTS, _OPERANDS, _SUCCESSORS, _REGIONS, _USE_ORDERS, _PROPERTY_LIST = (
    1 << bit for bit in range(7)
)


def read(
    data: Data, span: range | None = None, weights: Callable[[range], Constant] | None = None
) -> Module:
    """The module in a range of the data. `weights` gives the bytes of a range, without a copy."""

    def view(part: range) -> Constant:
        return Constant.of(np.frombuffer(data, np.uint8, len(part), part.start))

    return _Reader(data, range(len(data)) if span is None else span, weights or view).module()


class _OpName(NamedTuple):
    name: str
    # The attributes that its list of properties holds.
    properties: tuple[str, ...] = ()


class _Reader:
    def __init__(self, data: Data, span: range, weights: Callable[[range], Constant]) -> None:
        self._data, self._start = data, span.start
        cursor = Cursor(data, span)
        self._version = _header(cursor)
        self._sections: dict[int, range] = {}
        while cursor.rest:
            kind, section = self._section(cursor)
            self._sections[kind] = section
        attributes: list[Stored] = []
        types: list[Stored] = []
        self._tables = Tables(data, weights, self._strings(), attributes, types)
        self._read_dialects()
        self._read_entries(attributes, types)
        self._properties: list[range] = []
        if _PROPERTY_LISTS in self._sections:
            cursor = self._open(_PROPERTY_LISTS)
            self._properties = cursor.repeat(cursor.blob)
        self._dictionaries: dict[int, dict[str, int]] = {}

    def module(self) -> Module:
        top = self._block(self._open(_OPS), [], 0, 0).ops
        if len(top) != 1 or top[0].name != "builtin.module" or len(top[0].regions) != 1:
            raise damaged("it does not hold one module")
        functions = {}
        for op in top[0].regions[0].ops:
            if op.name == "func":
                name = op.attributes["sym_name"]
                if not isinstance(name, str) or len(op.regions) != 1:
                    raise damaged("a function lacks its name or its body")
                functions[name] = op
        return Module(self._tables, functions)

    def _section(self, cursor: Cursor) -> tuple[int, range]:
        kind, length = cursor.byte(), cursor.number()
        if kind & _IS_ALIGNED:
            alignment = cursor.number() or 1
            if set(cursor.take((self._start - cursor.rest.start) % alignment)) - {_PADDING}:
                raise damaged("a section is misaligned")
        return kind & ~_IS_ALIGNED, cursor.skip(length)

    def _open(self, kind: int) -> Cursor:
        if kind not in self._sections:
            raise damaged(f"it is truncated, or lacks section {kind}")
        return Cursor(self._data, self._sections[kind])

    def _strings(self) -> list[range]:
        cursor = self._open(_STRINGS)
        return [cursor.skip(length) for length in reversed(cursor.repeat(cursor.number))]

    def _read_dialects(self) -> None:
        cursor = self._open(_DIALECTS)

        def dialect() -> str:
            if self._version < _DIALECT_VERSIONS:
                return self._tables.string(cursor.number())
            index, has_version = cursor.flagged()
            if has_version:
                self._section(cursor)
            return self._tables.string(index)

        self._dialects = cursor.repeat(dialect)
        if self._version >= _OPTIONAL_LOCATIONS:
            cursor.number()
        # Newer versions add a flag to each index.
        shift = self._version >= _PROPERTIES
        self._names = [
            _op_name(dialect, self._tables.string(index >> shift))
            for dialect, index in self._by_dialect(cursor)
        ]

    def _by_dialect(self, cursor: Cursor) -> Iterator[tuple[str, int]]:
        while cursor.rest:
            dialect = pick(self._dialects, cursor.number(), "dialect")
            yield from ((dialect, number) for number in cursor.repeat(cursor.number))

    def _read_entries(self, attributes: list[Stored], types: list[Stored]) -> None:
        sizes, contents = self._open(_ENTRY_SIZES), self._open(_ENTRIES)
        attribute_count, type_count = sizes.number(), sizes.number()
        entries = [
            Stored(dialect if size & 1 else None, contents.skip(size >> 1))
            for dialect, size in self._by_dialect(sizes)
        ]
        if len(entries) != attribute_count + type_count:
            raise damaged("its attributes and types are miscounted")
        attributes += entries[:attribute_count]
        types += entries[attribute_count:]

    def _region(self, cursor: Cursor, scope: list[Slot | None], depth: int) -> Region:
        """Its values take the numbers after all those of the regions around it."""
        if depth > limits.MAX_NESTING:
            raise damaged("its regions are nested too deeply")
        blocks = cursor.number()
        if not blocks:
            return Region([], [], [])
        count, first = cursor.number(), len(scope)
        if blocks > 1 or count > len(cursor.rest):
            raise damaged("a region has too many blocks or values")
        scope += [None] * count
        region = self._block(cursor, scope, first, depth)
        if count and scope[-1] is None:
            raise damaged("a region has fewer values than it states")
        del scope[first:]
        return region

    def _block(self, cursor: Cursor, scope: list[Slot | None], position: int, depth: int) -> Region:
        def define(slots: list[Slot]) -> None:
            nonlocal position
            if position + len(slots) > len(scope):
                raise damaged("a region has more values than it states")
            scope[position : position + len(slots)] = slots
            position += len(slots)

        def op() -> Op:
            found = self._op(cursor, scope, depth)
            define(found.results)
            return found

        count, has_arguments = cursor.flagged()
        arguments = cursor.repeat(lambda: self._argument(cursor)) if has_arguments else []
        if has_arguments and self._version >= _USE_LISTS and cursor.byte():
            _skip_use_orders(cursor, len(arguments))
        define(arguments)
        ops = cursor.repeat(op, count)
        return Region(
            arguments, ops, ops.pop().operands if ops and ops[-1].name == "return" else []
        )

    def _argument(self, cursor: Cursor) -> Slot:
        is_flagged = self._version >= _OPTIONAL_LOCATIONS
        type, has_location = cursor.flagged() if is_flagged else (cursor.number(), True)
        return Slot(self._tables.type(type), None, cursor.number() if has_location else None)

    def _op(self, cursor: Cursor, scope: list[Slot | None], depth: int) -> Op:
        name = pick(self._names, cursor.number(), "op")
        parts, location = cursor.byte(), cursor.number()
        op = Op(name.name, self._attributes(cursor, name, parts), location)
        if parts & _RESULTS:
            types = cursor.repeat(cursor.number)
            op.results = [Slot(self._tables.type(type), op, location) for type in types]
        if parts & _OPERANDS:
            op.operands = [_defined(scope, index) for index in cursor.repeat(cursor.number)]
        if parts & _SUCCESSORS:
            raise damaged("an op jumps to another block")
        if parts & _USE_ORDERS:
            _skip_use_orders(cursor, len(op.results))
        if parts & _REGIONS:
            count, is_isolated = cursor.flagged()
            if is_isolated and self._version >= _NESTED_SECTIONS:
                cursor = Cursor(self._data, self._section(cursor)[1])
            visible = [] if is_isolated else scope
            op.regions = cursor.repeat(lambda: self._region(cursor, visible, depth + 1), count)
        return op

    def _attributes(self, cursor: Cursor, name: _OpName, parts: int) -> Attributes:
        indices: dict[str, int] = {}
        if parts & _ATTRIBUTES:
            index = cursor.number()
            if index not in self._dictionaries:
                self._dictionaries[index] = self._tables.dictionary(index)
            indices = self._dictionaries[index]
        if parts & _PROPERTY_LIST:
            stored = Cursor(self._data, pick(self._properties, cursor.number(), "property list"))
            indices = indices | {each: stored.number() for each in name.properties}
        for each in name.properties:
            if each not in indices:
                raise damaged(f"{name.name} lacks its attribute {each}")
        return Attributes(self._tables, indices)


def _header(cursor: Cursor) -> int:
    """The version of the bytecode."""
    if len(cursor.rest) < len(MAGIC) or cursor.take(len(MAGIC)) != MAGIC:
        raise damaged("it does not start as MLIR's bytecode does")
    version, producer = cursor.number(), cursor.text()
    if version > _NEWEST_VERSION:
        raise too_new(f"its bytecode has version {version}, and the newest is {_NEWEST_VERSION}")
    release = re.match(r"StableHLO_v([0-9]{1,9})\.([0-9]{1,9})", producer)
    if release and (int(release[1]), int(release[2])) > NEWEST_RELEASE:
        newest = ".".join(map(str, NEWEST_RELEASE))
        raise too_new(f"it is of StableHLO {release[1]}.{release[2]}, and the newest is {newest}")
    return version


def _op_name(dialect: str, name: str) -> _OpName:
    if dialect != "vhlo":
        return _OpName(f"{dialect}.{name}")
    if name not in ATTRIBUTES:
        raise too_new(f"it has the unknown op {name[:80]!r}")
    return _OpName(name.rpartition("_v")[0], ATTRIBUTES[name])


def _defined(scope: list[Slot | None], index: int) -> Slot:
    slot = pick(scope, index, "value")
    if slot is None:
        raise damaged("a value is used before it is defined")
    return slot


def _skip_use_orders(cursor: Cursor, values: int) -> None:
    def skip_one() -> None:
        if values > 1:
            cursor.number()
        cursor.repeat(cursor.number, cursor.flagged()[0])

    cursor.repeat(skip_one, None if values > 1 else 1)
