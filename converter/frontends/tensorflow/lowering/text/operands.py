"""The strings that a lowering takes and returns."""

from __future__ import annotations

from converter.compose.text.spans import Text
from converter.compose.text.strings import shaped_like, strings_of, text_of
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.strings import NEEDS_BYTES, is_made_here
from converter.ir import Value


def taken(b: Scope, strings: Value) -> Text:
    if not (b.options.text_as_bytes or is_made_here(strings)):
        raise ConverterError(NEEDS_BYTES)
    b.state.text_steps[b.source] = b.step
    return text_of(b, strings)


def returned(b: Scope, text: Text, like: Value | None = None) -> Value:
    """A vector of strings, or a tensor in the shape of `like`."""
    strings, options = strings_of(b, text), b.options
    # A foreign kernel gives real strings, which unlike ours may leave the model.
    prefers_foreign = (options.allow_flex or options.allow_custom_ops) and not options.text_as_bytes
    if prefers_foreign and not strings.constant:
        raise ConverterError(NEEDS_BYTES)
    b.state.text_steps[b.source] = b.step
    return strings if like is None else shaped_like(b, strings, like)


def constant_bytes(x: Value, role: str) -> bytes:
    return bytes(x.array(role).item())


def as_bytes(attribute: str) -> bytes:
    return attribute.encode(errors="surrogateescape")
