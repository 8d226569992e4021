"""Strings as uint8 with one more axis, and the metadata that says which ports hold those."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Port, Signature, Type
from converter.ir.types import STRING, U8
from converter.tflite.elements import as_strings

# A line for each port: `input` or `output`, the signature's key and the port's, between tabs.
METADATA = "text_as_bytes"


def _line(side: str, signature: str, port: Port) -> bytes:
    return f"{side}\t{signature}\t{port.key}".encode(errors="surrogateescape")


def metadata_of(signatures: Iterable[Signature]) -> dict[str, bytes]:
    lines = [
        _line(side, signature.key, port)
        for signature in signatures
        for side, ports in (("input", signature.inputs), ("output", signature.outputs))
        for port in ports
        if port.is_text
    ]
    return {METADATA: b"\n".join(lines)} if lines else {}


def marked(signature: Signature, metadata: bytes) -> Signature:
    """With the ports that the metadata lists marked as text, if their types allow that."""
    lines, graph = set(metadata.split(b"\n")), signature.graph
    inputs, outputs = (
        [
            port._replace(is_text=_line(side, signature.key, port) in lines and x.dtype == U8)
            for port, x in zip(ports, values, strict=True)
        ]
        for side, ports, values in (
            ("input", signature.inputs, graph.inputs),
            ("output", signature.outputs, graph.outputs),
        )
    )
    return signature._replace(inputs=inputs, outputs=outputs)


def strings_type(padded: Type) -> Type:
    return Type(STRING, padded.dims and padded.dims[:-1])


def to_bytes(key: str, strings: Array, type: Type) -> Array:
    """As wide as the type says, or else as the longest string."""
    items = as_strings(strings)
    longest = max(map(len, items.flat), default=0)
    width = type.sizes[-1] if type.sizes and type.sizes[-1] > 0 else max(longest, 1)
    if longest > width:
        raise ConverterError(
            f"the input {key} takes strings of {width} bytes at most, but one has {longest}",
            "Shorten it, or convert the model with a larger --input-shape.",
        )
    return items.astype(f"S{width}")[..., np.newaxis].view(U8)


def with_strings(ports: Iterable[Port], arrays: Mapping[str, Array]) -> dict[str, Array]:
    """The arrays by key, with strings for the bytes of each text port."""
    return {**arrays, **{x.key: _to_strings(arrays[x.key]) for x in ports if x.is_text}}


def _to_strings(padded: Array) -> Array:
    rows = (padded[at].tobytes().rstrip(b"\0") for at in np.ndindex(padded.shape[:-1]))
    return np.fromiter(rows, STRING).reshape(padded.shape[:-1])
