"""Attributes of nodes and functions, decoded on demand."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from converter.errors import ConverterError
from converter.ir.types import dtype_name
from converter.savedmodel.protos import COPY_AGAIN, Proto
from converter.savedmodel.tensors import decode_shape, decode_tensor, element_type, type_name


class FunctionRef(NamedTuple):
    """The value of an attribute that names a function."""

    name: str
    attrs: Mapping[str, Any]


class Attrs(Mapping[str, Any]):
    """Attributes as Python values. Asking for one that is missing is the model's fault."""

    __slots__ = ("_defaults", "_stored", "_values")

    def __init__(
        self,
        stored: Mapping[str, Proto],
        defaults: Mapping[str, Proto] | None = None,
        values: Mapping[str, Any] | None = None,
    ) -> None:
        """`stored` and `defaults` hold AttrValue messages. `values` need no decoding, and win."""
        self._stored = stored
        self._defaults = defaults or {}
        self._values = dict(values or {})

    def encoded(self, name: str) -> Proto | None:
        """The attribute's AttrValue message, if it has one."""
        # Indexing a protobuf map would insert the key.
        return self._stored[name] if name in self._stored else self._defaults.get(name)

    def type_name(self, name: str) -> str:
        if name in self._stored or (name in self._defaults and name not in self._values):
            return type_name(self._require(name).type)
        return dtype_name(self[name])

    def _require(self, name: str) -> Proto:
        encoded = self.encoded(name)
        if encoded is None:
            raise ConverterError(f"the attribute {name} is missing", COPY_AGAIN)
        return encoded

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = _decode(name, self._require(name))
        return self._values[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __contains__(self, name: object) -> bool:
        return name in self._values or name in self._stored or name in self._defaults

    def __iter__(self) -> Iterator[str]:
        # Protobuf's own order changes from run to run.
        return iter(sorted({*self._values, *self._stored, *self._defaults}))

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


def _decode(name: str, encoded: Proto) -> Any:
    kind = encoded.WhichOneof("value")
    if kind in _DECODERS:
        return _DECODERS[kind](getattr(encoded, kind))
    if kind == "placeholder":
        raise ConverterError(
            f"the attribute {name} is left for the function's caller to choose",
            "Export the model with tf.function, which fixes every attribute.",
        )
    # Early TensorFlow wrote an empty list as no value at all.
    lists = encoded.list.ListFields()
    return [_DECODERS[field.name](item) for field, items in lists for item in items]
