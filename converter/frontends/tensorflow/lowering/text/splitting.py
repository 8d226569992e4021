"""Splitting strings, into a sparse tensor with a row for each."""

from __future__ import annotations

from converter.compose.rows import coordinates, sparse_layout
from converter.compose.text.regex.matching import occurrences
from converter.compose.text.spans import WHITESPACE, bytes_of
from converter.compose.text.splitting import (
    Parts,
    gaps,
    kept,
    single_bytes,
    with_remainder,
    without_empty,
)
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.text.operands import constant_bytes, returned, taken
from converter.ir import Value

_CONSTANT = "The separator must be constant."


def _sparse(b: Scope, parts: Parts) -> list[Value]:
    indices, shape = sparse_layout(b, parts.splits)
    return [indices, returned(b, parts.text), shape]


@lowers("StringSplit", limits=_CONSTANT)
def split_at_any(b: Scope, x: Value, delimiters: Value, *, skip_empty: bool) -> list[Value]:
    text = taken(b, x)
    whole, members = bytes_of(b, text), constant_bytes(delimiters, "the separator")
    if not members:
        return _sparse(b, single_bytes(b, whole, range(256)))
    fields = gaps(b, whole, single_bytes(b, whole, members))
    if skip_empty:
        return _sparse(b, without_empty(b, fields))
    # An empty string has no field at all.
    return _sparse(
        b, kept(b, fields, b.GATHER(b.GREATER(text.lengths, 0), coordinates(b, fields.splits)[0]))
    )


@lowers("StringSplitV2", limits=_CONSTANT)
def split(b: Scope, x: Value, separator: Value, *, maxsplit: int) -> list[Value]:
    whole, string = bytes_of(b, taken(b, x)), constant_bytes(separator, "the separator")
    if maxsplit == 0:
        return _sparse(b, gaps(b, whole, single_bytes(b, whole, b"")))
    if string:
        fields = gaps(b, whole, occurrences(b, whole, string))
    else:
        fields = without_empty(b, gaps(b, whole, single_bytes(b, whole, WHITESPACE)))
    if maxsplit > 0:
        fields = with_remainder(b, whole, fields, maxsplit, even_empty=not string)
    return _sparse(b, fields)
