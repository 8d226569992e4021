"""The strings that a lowering takes and returns."""

from __future__ import annotations

from converter.compose.text.spans import Text
from converter.compose.text.strings import shaped_like, strings_of, text_of
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.strings import NEEDS_BYTES, is_made_here
from converter.ir import Value


def taken(b: Scope, strings: Value) -> Text:
    _admit(b, b.options.text_as_bytes or is_made_here(strings))
    return text_of(b, strings)


def returned(b: Scope, text: Text, like: Value | None = None) -> Value:
    """A vector of strings, or a tensor in the shape of `like`."""
    _admit(b)
    strings = strings_of(b, text)
    return strings if like is None else shaped_like(b, strings, like)


def _admit(b: Scope, has_bytes: bool = True) -> None:
    if not has_bytes or b.source in b.state.string_steps:
        raise ConverterError(NEEDS_BYTES)
    b.state.has_text = True


def constant_bytes(x: Value, role: str) -> bytes:
    return bytes(x.array(role).item())


def as_bytes(attribute: str) -> bytes:
    return attribute.encode(errors="surrogateescape")
