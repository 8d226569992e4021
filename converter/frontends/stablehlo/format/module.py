"""A StableHLO module, as the lowering sees it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from converter.frontends.stablehlo.format.cursor import damaged
from converter.frontends.stablehlo.format.elements import StatedType, TensorType
from converter.frontends.stablehlo.format.tables import Location, Tables


class Slot:
    """An SSA value of the module: a region's argument, or a result of an op."""

    __slots__ = ("location", "producer", "type")

    def __init__(self, type: StatedType, producer: Op | None, location: int | None) -> None:
        self.type = type
        self.producer = producer
        self.location = location

    @property
    def tensor(self) -> TensorType:
        if not isinstance(self.type, TensorType):
            raise damaged(f"a {self.type.name} stands where a tensor must")
        return self.type


class Region(NamedTuple):
    """The body of a function, a loop, a branch or a reduction."""

    arguments: list[Slot]
    ops: list[Op]
    results: list[Slot]


class Attributes(Mapping[str, Any]):
    """An op's attributes, each decoded when it is read."""

    __slots__ = ("_indices", "_tables")

    def __init__(self, tables: Tables, indices: dict[str, int]) -> None:
        self._tables = tables
        self._indices = indices

    @property
    def identity(self) -> object:
        """Equal for equal attributes, since a module stores each only once."""
        return frozenset(self._indices.items())

    def __getitem__(self, name: str) -> Any:
        return self._tables.attribute(self._indices[name])

    def __contains__(self, name: object) -> bool:
        return name in self._indices

    def __iter__(self) -> Iterator[str]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)


class Op:
    """Its name is StableHLO's without a version, or for another dialect's op `dialect.name`."""

    __slots__ = ("attributes", "location", "name", "operands", "regions", "results")

    def __init__(self, name: str, attributes: Attributes, location: int) -> None:
        self.name = name
        self.attributes = attributes
        self.location = location
        self.operands: list[Slot] = []
        self.results: list[Slot] = []
        self.regions: list[Region] = []

    @property
    def kind(self) -> str:
        """Its name, or `@` and its target if it is a custom call."""
        return (
            f"@{self.attributes['call_target_name']}" if self.name == "custom_call" else self.name
        )


class Module:
    def __init__(self, tables: Tables, functions: dict[str, Op]) -> None:
        self._tables = tables
        self.functions = functions

    def function(self, name: object) -> Region:
        if not isinstance(name, str) or name not in self.functions:
            raise damaged("a function that it calls is missing")
        return self.functions[name].regions[0]

    def walk(self) -> Iterator[Op]:
        """The ops of all functions, also those in regions."""
        regions = [function.regions[0] for function in self.functions.values()]
        for region in regions:
            for op in region.ops:
                regions += op.regions
                yield op

    @property
    def has_half_precision(self) -> bool:
        types = {slot.type for op in self.walk() for slot in op.results}
        elements = (type.element for type in types if isinstance(type, TensorType))
        return any(element.name in ("float16", "bfloat16") for element in elements)

    def location(self, item: Op | Slot) -> Location:
        return Location() if item.location is None else self._tables.location(item.location)
