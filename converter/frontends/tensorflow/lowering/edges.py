"""What a TensorFlow edge can stand for while it is lowered. Only values enter the graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeAlias

from converter.errors import ConverterError
from converter.ir import Array, Constant, DType, Type, Value
from converter.rewrite.builder import Size


class Failure(NamedTuple):
    """Why one step could not be lowered."""

    step: str
    error: ConverterError


class Refused:
    """A result that depends on failures. It matters only if an output or an effect needs it."""

    def __init__(self, failures: Iterable[Failure]) -> None:
        self.failures = dict.fromkeys(failures)

    @staticmethod
    def among(edges: Iterable[Edge]) -> Refused | None:
        found = list(dict.fromkeys(edge for edge in edges if isinstance(edge, Refused)))
        if len(found) > 1:
            return Refused(failure for edge in found for failure in edge.failures)
        return found[0] if found else None


class Variable:
    """A resource variable, or a TensorFlow 1 reference, which is read wherever it is used."""

    def __init__(
        self, name: str, declared: Type, initial: Constant | None, is_reference: bool
    ) -> None:
        self.name = name
        self.declared = declared
        self.initial: Constant | Refused | None = initial
        self.is_reference = is_reference
        # Until a signature is found to write it, it is frozen.
        self.is_written = False


class Table:
    """A lookup table, whose contents are fixed once the model is initialized."""

    def __init__(
        self, name: str, key_dtype: DType, value_dtype: DType, value_shape: tuple[int, ...]
    ) -> None:
        self.name = name
        self.key_dtype = key_dtype
        self.value_dtype = value_dtype
        self.value_shape = value_shape
        # The keys that only mark a bucket as unused.
        self.vacant_keys: list[int | bytes] = []
        # Yields the keys and the values. A vocabulary file is read only if a signature needs it.
        self.contents: Callable[[], tuple[Array, Array]] | Refused | None = None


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


Edge: TypeAlias = "Value | TensorList | Variable | Table | Refused"
