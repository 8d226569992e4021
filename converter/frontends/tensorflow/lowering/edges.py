"""What a TensorFlow edge can stand for while it is lowered. Only values enter the graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from converter.errors import ConverterError
from converter.ir import Array, Constant, DType, Type, Value
from converter.rewrite.builder import Size


class Failure(NamedTuple):
    """Why one step could not be lowered."""

    step: str
    error: ConverterError


class Refused(Exception):
    """A result that depends on failures. It matters only if an output or an effect needs it.

    A lowering that meets one raises it, and it becomes the result of that step.
    """

    def __init__(self, failures: Iterable[Failure]) -> None:
        self.failures = dict.fromkeys(failures)

    @staticmethod
    def among(edges: Iterable[Edge]) -> Refused | None:
        found = list({edge: None for edge in edges if isinstance(edge, Refused)})
        if len(found) > 1:
            return Refused(failure for edge in found for failure in edge.failures)
        return found[0] if found else None


@dataclass(eq=False)
class Variable:
    """A resource variable, or a TensorFlow 1 reference, which is read wherever it is used."""

    name: str
    declared: Type
    initial: Constant | Refused | None
    is_reference: bool
    # Until a signature is found to write it, it is frozen.
    is_written: bool = False


@dataclass(eq=False)
class Table:
    """A lookup table, whose contents are fixed once the model is initialized."""

    name: str
    key_dtype: DType
    value_dtype: DType
    value_shape: tuple[int, ...]
    is_mutable: bool = False
    # The keys that only mark a bucket as unused.
    vacant_keys: list[int | bytes] = field(default_factory=list)
    # Yields the keys and the values. A vocabulary file is read only if a signature needs it.
    contents: Callable[[], tuple[Array, Array]] | Refused | None = None


class TensorList(NamedTuple):
    """A tensor list or tensor array. An element that was never written is zeros."""

    dtype: DType
    length: Size
    # The shape that TensorFlow states for the elements, with -1 for an unknown size.
    element: Value | None = None
    # The elements that were written, for as long as there is no buffer.
    items: Mapping[int, Value] = {}
    # One row for each element.
    buffer: Value | None = None
    # The axes along which elements may differ. If there are any, `extents` holds their shapes.
    ragged: frozenset[int] = frozenset()
    extents: Value | None = None
    # A tensor array that a write past its end lengthens.
    grows: bool = False
    # Where the elements are the flat values of ragged tensors: a list for each ragged axis.
    row_lengths: tuple[TensorList, ...] | None = None

    @classmethod
    def of_ragged(cls, levels: Sequence[TensorList]) -> TensorList:
        return levels[-1]._replace(row_lengths=tuple(levels[:-1]))

    @property
    def levels(self) -> list[TensorList]:
        """The lists of plain tensors that it consists of, from the outermost axis in."""
        return [*(self.row_lengths or ()), self._replace(row_lengths=None)]

    def levels_like(self, other: TensorList) -> list[TensorList]:
        """Its levels, where a list that was never written gets as many as the other has."""
        if self.row_lengths is not None or other.row_lengths is None:
            return self.levels
        return [self._replace(dtype=level.dtype, element=None) for level in other.levels]


Edge: TypeAlias = "Value | TensorList | Variable | Table | Refused"
