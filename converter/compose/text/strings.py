"""Between string tensors and spans.

A lowering takes a text out of a string tensor, and puts its result into another. All other ops
treat those tensors like any, until `replace_strings` gives each of them spans in its place.
"""

from __future__ import annotations

from converter.compose.layout import flatten
from converter.compose.text.spans import Text, constant, from_padded, to_padded
from converter.ir import Value
from converter.ops import Trait, has_trait
from converter.rewrite.builder import Builder


def text_of(b: Builder, strings: Value) -> Text:
    """The strings in row-major order."""
    if strings.constant:
        return constant(b, strings.array().ravel())
    source = strings.producer
    while source and has_trait(source, Trait.RESHAPES) and not source.subgraphs:
        source = source.operands[0].producer
    if source and source.op == "FROM_SPANS":
        data, starts, lengths, limit, is_packed = source.operands
        return Text(data, starts, lengths, next(iter(limit.ints()), None), bool(is_packed.array()))
    data, starts, lengths = b.emit_all("TO_SPANS", flatten(b, strings))
    return Text(data, starts, lengths)


def strings_of(b: Builder, text: Text) -> Value:
    limit = [] if text.limit is None else [text.limit]
    return b.FROM_SPANS(text.data, text.starts, text.lengths, limit, b.const(text.is_packed))


def shaped_like(b: Builder, vector: Value, model: Value) -> Value:
    if model.type.dims is not None and model.rank == 1:
        return vector
    return b.RESHAPE(vector, b.shape(model), out=model.type.with_dtype(vector.dtype))


def from_bytes(b: Builder, padded: Value) -> Value:
    """The strings that lie along the last axis, each followed by zeros."""
    shape, dims = b.shape(padded), padded.type.dims
    sizes = b.slice(shape, 0, 0, -1)
    if dims is None:
        rows = b.reshape(padded, [b.REDUCE_PROD(sizes, [0]), b.index(shape, 0, -1)])
    else:
        rows = b.reshape(padded, [b.product(b.dims(padded)[:-1]), b.dim(padded, -1)])
    strings = strings_of(b, from_padded(b, rows))
    return b.RESHAPE(strings, sizes, out=strings.type.with_shape(dims and dims[:-1]))


def to_bytes(b: Builder, strings: Value, width: int | None = None) -> Value:
    rows, dims = to_padded(b, text_of(b, strings), width), strings.type.dims
    sizes = b.concat([b.shape(strings), b.vector([b.dim(rows, 1)])], 0)
    return b.RESHAPE(
        rows, sizes, out=rows.type.with_shape(None if dims is None else (*dims, rows.shape[1]))
    )
