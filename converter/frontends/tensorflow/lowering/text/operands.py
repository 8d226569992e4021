"""The strings that a lowering takes and returns."""

from __future__ import annotations

from collections.abc import Sequence

from converter.compose.indexing import extent
from converter.compose.text.comparing import ranks
from converter.compose.text.spans import Text, appended, picked
from converter.compose.text.strings import shaped_like, strings_of, text_of
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.strings import NEEDS_BYTES, can_read
from converter.ir import Value


def taken(b: Scope, strings: Value) -> Text:
    _admit(b, can_read(b, strings))
    return text_of(b, strings)


def returned(b: Scope, text: Text, like: Value | None = None) -> Value:
    """A vector of strings, or a tensor in the shape of `like`."""
    _admit(b, b.source not in b.state.string_steps)
    strings = strings_of(b, text)
    return strings if like is None else shaped_like(b, strings, like)


def _admit(b: Scope, has_bytes: bool) -> None:
    if not has_bytes:
        raise ConverterError(NEEDS_BYTES)
    b.state.has_text = True


def constant_bytes(x: Value, role: str) -> bytes:
    return bytes(x.array(role).item())


def as_bytes(attribute: str) -> bytes:
    return attribute.encode(errors="surrogateescape")


def numbered(b: Scope, tensors: Sequence[Value]) -> tuple[list[Value], Value]:
    """Integers that compare as the strings do, and a vector of the string for each."""
    texts = [taken(b, x) for x in tensors]
    together = appended(b, texts)
    numbers, sizes = ranks(b, together), b.vector([b.dim(text.lengths, 0) for text in texts])
    members = b.UNSORTED_SEGMENT_MAX(b.iota(b.dim(numbers, 0)), numbers, extent(b, numbers))
    parts = b.emit_all("SPLIT_V", numbers, sizes, 0, num_splits=len(texts))
    shaped = [shaped_like(b, part, x) for part, x in zip(parts, tensors, strict=True)]
    return shaped, returned(b, picked(b, together, members))
