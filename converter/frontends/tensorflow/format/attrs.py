"""Attributes of nodes and functions, decoded on demand."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from converter.errors import ConverterError
from converter.frontends.tensorflow.format.protos import COPY_AGAIN, Proto
from converter.frontends.tensorflow.format.tensors import (
    decode_shape,
    decode_tensor,
    element_type,
    type_name,
)
from converter.ir.types import dtype_name


class FunctionRef(NamedTuple):
    """The value of an attribute that names a function."""

    name: str
    attrs: Mapping[str, Any]


class AttrSpec(NamedTuple):
    """What an op declares about an attribute."""

    # As TensorFlow spells it: `int`, `list(shape)`.
    kind: str
    default: Proto | None = None


# Attributes that TensorFlow adds to any node or function, and that no op declares.
_UNDECLARED_KINDS = {
    "_input_shapes": "list(shape)",
    "_output_shapes": "list(shape)",
    "_user_specified_name": "string",
}


class Attrs(Mapping[str, Any]):
    """Attributes as Python values. One that is missing or of the wrong kind is a ConverterError."""

    __slots__ = ("_specs", "_stored", "_values")

    def __init__(
        self,
        stored: Mapping[str, Proto],
        specs: Mapping[str, AttrSpec] | None = None,
        values: Mapping[str, Any] | None = None,
    ) -> None:
        """`stored` holds AttrValue messages. `values` need no decoding, and come first."""
        self._stored = stored
        self._specs = specs or {}
        self._values = dict(values or {})

    def encoded(self, name: str) -> Proto:
        """The attribute's AttrValue message."""
        # Indexing a protobuf map would insert the key.
        if name in self._stored:
            return self._stored[name]
        if not self._has_default(name):
            raise ConverterError(f"the attribute {name} is missing", COPY_AGAIN)
        return self._specs[name].default

    def type_name(self, name: str) -> str:
        if name in self._values and name not in self._stored:
            return dtype_name(self[name])
        return type_name(self.encoded(name).type)

    @property
    def undeclared(self) -> list[str]:
        """Those that are set although the op does not have them, apart from TensorFlow's hints."""
        return sorted([x for x in self._stored if x not in self._specs and x[:1] != "_"])

    def _has_default(self, name: str) -> bool:
        return name in self._specs and self._specs[name].default is not None

    def __getitem__(self, name: str) -> Any:
        if name in self._values:
            return self._values[name]
        kind = self._specs[name].kind if name in self._specs else _UNDECLARED_KINDS.get(name)
        value = _decode(name, self.encoded(name), kind)
        if name in self._stored:
            self._values[name] = value
        return value

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        return name in self._values or name in self._stored or self._has_default(name)

    def __iter__(self) -> Iterator[str]:
        # Protobuf's own order changes from run to run.
        return iter(sorted({*self._values, *self._stored, *filter(self._has_default, self._specs)}))

    def __len__(self) -> int:
        return sum(1 for _ in self)


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "i": int,
    "f": float,
    "b": bool,
    "s": lambda data: data.decode(errors="surrogateescape"),
    "type": lambda number: element_type(number).dtype,
    "shape": decode_shape,
    "tensor": decode_tensor,
    "func": lambda func: FunctionRef(func.name, Attrs(func.attr)),
}
_KINDS = {"i": "int", "f": "float", "b": "bool", "s": "string"}


def _decode(name: str, encoded: Proto, declared: str | None) -> Any:
    field = encoded.WhichOneof("value")
    if field == "placeholder":
        raise ConverterError(
            f"the attribute {name} is left for the function's caller to choose",
            "Export the model with tf.function, which fixes every attribute.",
        )
    if field in _DECODERS:
        _check_kind(name, _KINDS.get(field, field), declared)
        return _DECODERS[field](getattr(encoded, field))
    # Early TensorFlow wrote an empty list as no value at all.
    items: list[Any] = []
    for member, values in encoded.list.ListFields():
        _check_kind(name, f"list({_KINDS.get(member.name, member.name)})", declared)
        items += map(_DECODERS[member.name], values[:])
    if declared and not declared.startswith("list"):
        _check_kind(name, "list", declared)
    return items


def _check_kind(name: str, kind: str, declared: str | None) -> None:
    if declared not in (kind, None):
        raise ConverterError(f"the attribute {name} holds a {kind}, not a {declared}", COPY_AGAIN)
