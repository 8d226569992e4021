"""The flatbuffer that `jax.export` serializes: a module, and how to call it."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flatbuffers import number_types
from flatbuffers.table import Table

from converter import limits
from converter.errors import ConverterError
from converter.frontends.stablehlo.format.cursor import Data
from converter.ir import DType, types

# The slots of the fields of JAX's tables.
_IN_TREE, _IN_TYPES, _OUT_TREE, _PLATFORMS, _MODULE, _CONVENTION, _KEPT = 2, 3, 4, 9, 13, 14, 15
_DISTINCT_TYPES, _IN_TYPE_INDICES = 19, 22
_KIND, _CHILDREN, _KEYS = 0, 1, 2
_SHAPE, _DTYPE = 1, 2
_LEAF = 0
_NEWEST_CONVENTION = 10
# JAX's data types by number. A narrower or a rarer one matters only if the module reads it.
_DTYPES = {
    **dict(enumerate([types.BOOL, types.I8, types.I16, types.I32, types.I64])),
    **dict(enumerate([types.U8, types.U16, types.U32, types.U64], 5)),
    **dict(enumerate([types.F16, types.F32, types.F64, types.C64, types.C128], 9)),
    15: types.I8,
    16: types.U8,
}
# A random key is this many uint32 words.
_KEY_WORDS = {27: 2, 28: 4, 29: 4}

# From the root of a pytree to a leaf: the keys of dictionaries, and other positions.
Path = tuple[str | int, ...]


class Argument(NamedTuple):
    # Starts with its position in the call, or its keyword.
    path: Path
    dtype: DType
    # A symbolic size is its formula, such as `2*b`.
    shape: tuple[int | str, ...]


class Exported(NamedTuple):
    module: range
    platforms: list[str]
    arguments: list[Argument]
    # The positions of the arguments that the module takes. It drops those that it does not read.
    kept: list[int]
    results: list[Path]


def read_exported(data: Data) -> Exported:
    try:
        return _Reader(data).exported()
    except (struct.error, IndexError, TypeError, ValueError) as error:
        raise damaged_export("it is truncated, or an offset is out of range") from error


def damaged_export(detail: str) -> ConverterError:
    return ConverterError(f"the JAX export is damaged: {detail}", "Copy or export it again.")


class _Reader:
    def __init__(self, data: Data) -> None:
        self._data = data
        # Offsets may point at the same table many times, so a small file can describe a vast tree.
        self._budget = min(len(data), limits.MAX_INLINED_NODES)

    def exported(self) -> Exported:
        root = Table(self._data, struct.unpack_from("<I", self._data)[0])
        convention = root.GetSlot(_at(_CONVENTION), 0, number_types.Uint16Flags)
        if convention > _NEWEST_CONVENTION:
            raise ConverterError(
                f"the JAX export is newer than this liteconvert: its calling convention has "
                f"version {convention}, and the newest is {_NEWEST_CONVENTION}",
                "Upgrade liteconvert, or export the model with an older JAX.",
            )
        stated = self._tables(root, _IN_TYPES)
        if not stated:
            distinct = self._tables(root, _DISTINCT_TYPES)
            stated = [distinct[at] for at in self._numbers(root, _IN_TYPE_INDICES, "I")]
        # The tree of a call is a pair: the positional arguments, and the keywords.
        paths = [path[1:] for path in self._leaves(_child(root, _IN_TREE), ())]
        arguments = [self._argument(*pair) for pair in zip(paths, stated, strict=True)]
        kept = self._numbers(root, _KEPT, "H")
        if not all(paths) or max(kept, default=-1) >= len(arguments):
            raise damaged_export("its arguments are miscounted")
        return Exported(
            self._vector(root, _MODULE, 1),
            self._strings(root, _PLATFORMS),
            arguments,
            kept,
            list(self._leaves(_child(root, _OUT_TREE), ())),
        )

    def _argument(self, path: Path, type: Table) -> Argument:
        number = type.GetSlot(_at(_DTYPE), 0, number_types.Int8Flags)
        shape = [int(size) if size.isdecimal() else size for size in self._strings(type, _SHAPE)]
        if len(shape) > limits.MAX_RANK or any(isinstance(n, int) and n >= 2**31 for n in shape):
            raise damaged_export("an argument's shape is too large")
        if number in _KEY_WORDS:
            return Argument(path, types.U32, (*shape, _KEY_WORDS[number]))
        return Argument(path, _DTYPES.get(number, types.F32), tuple(shape))

    def _leaves(self, tree: Table, path: Path) -> Iterator[Path]:
        if len(path) > limits.MAX_NESTING:
            raise damaged_export("its arguments or results are nested too deeply")
        if tree.GetSlot(_at(_KIND), _LEAF, number_types.Int8Flags) == _LEAF:
            yield path
            return
        children = self._tables(tree, _CHILDREN)
        keys: Sequence[str | int] = self._strings(tree, _KEYS) or range(len(children))
        for key, child in zip(keys, children, strict=True):
            yield from self._leaves(child, (*path, key))

    def _vector(self, table: Table, slot: int, width: int) -> range:
        """Where each of its elements starts."""
        offset = table.Offset(_at(slot))
        start, count = (table.Vector(offset), table.VectorLen(offset)) if offset else (0, 0)
        if start + count * width > len(self._data):
            raise IndexError
        return range(start, start + count * width, width)

    def _spend(self, cost: int) -> None:
        self._budget -= cost
        if self._budget < 0:
            raise damaged_export("its tables overlap to describe far more than the file can hold")

    def _items(self, table: Table, slot: int, width: int = 4) -> range:
        items = self._vector(table, slot, width)
        self._spend(len(items))
        return items

    def _numbers(self, table: Table, slot: int, code: str) -> list[int]:
        items = self._items(table, slot, struct.calcsize(code))
        return list(struct.unpack_from(f"<{len(items)}{code}", self._data, items.start))

    def _tables(self, table: Table, slot: int) -> list[Table]:
        return [Table(self._data, table.Indirect(at)) for at in self._items(table, slot)]

    def _strings(self, table: Table, slot: int) -> list[str]:
        texts = []
        for at in self._items(table, slot):
            texts.append(table.String(at).decode(errors="replace"))
            self._spend(len(texts[-1]) // 64)
        return texts


def _at(slot: int) -> int:
    return 4 + 2 * slot


def _child(table: Table, slot: int) -> Table:
    offset = table.Offset(_at(slot))
    if not offset:
        raise damaged_export("it does not describe its arguments and results")
    return Table(table.Bytes, table.Indirect(table.Pos + offset))
