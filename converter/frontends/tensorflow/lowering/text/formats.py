"""Text that encodes data: lines of CSV, and base64."""

from __future__ import annotations

import string

import numpy as np

from converter.compose.indexing import true_positions
from converter.compose.layout import flatten, pad
from converter.compose.rows import coordinates, kept_splits, splits_of, starts_and_lengths
from converter.compose.sizes import length
from converter.compose.text.comparing import equal
from converter.compose.text.joining import concatenated
from converter.compose.text.spans import (
    Bytes,
    Text,
    bytes_of,
    checked,
    from_lengths,
    is_among,
    picked,
    repeated,
    selected,
    shortened,
)
from converter.compose.text.splitting import Parts, between, ends_of, gaps, marked_bytes
from converter.compose.text.strings import shaped_like
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.text.numbers import parsed
from converter.frontends.tensorflow.lowering.text.operands import as_bytes, returned, taken
from converter.ir import DType, Value
from converter.ir.types import I32, STRING, U8

_BASE64 = f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}-_".encode()


def _fields(b: Scope, whole: Bytes, delimiter: bytes, has_quotes: bool) -> Parts:
    """Without their quotes. Within those, two quotes in a row stand for one."""
    is_quote = is_among(b, whole.codes, b'"' * has_quotes)
    quotes = splits_of(b, b.cast(is_quote, I32))
    ahead = b.SUB(b.slice(quotes, 0, 0, -1), b.GATHER(b.GATHER(quotes, whole.splits), whole.rows))
    is_outside = b.EQUAL(b.FLOOR_MOD(ahead, 2), 0)
    previous = b.slice(pad(b, whole.codes, [(1, 0)]), 0, 0, -1)
    is_doubled = b.LOGICAL_AND(b.EQUAL(previous, ord('"')), b.GREATER(whole.places, 0))
    is_markup = b.LOGICAL_OR(is_quote, b.LOGICAL_AND(is_outside, is_among(b, whole.codes, b"\r\n")))
    is_literal_quote = b.LOGICAL_AND(is_quote, b.LOGICAL_AND(is_outside, is_doubled))
    is_kept = b.LOGICAL_OR(b.LOGICAL_NOT(is_markup), is_literal_quote)
    is_delimiter = b.LOGICAL_AND(is_outside, is_among(b, whole.codes, delimiter))
    raw, splits = gaps(b, whole, marked_bytes(b, whole, is_delimiter))
    starts, ends = (kept_splits(b, is_kept, each) for each in (raw.starts, ends_of(b, raw)))
    return Parts(between(b, b.GATHER(whole.data, true_positions(b, is_kept)), starts, ends), splits)


@lowers("DecodeCSV", limits="Numbers are read as by `StringToNumber`.")
def decode_csv(
    b: Scope,
    lines: Value,
    *defaults: Value,
    field_delim: str,
    use_quote_delim: bool,
    na_value: str,
    select_cols: list[int],
) -> list[Value]:
    """All the columns of one type are parsed together."""
    fields, splits = _fields(
        b, bytes_of(b, taken(b, lines)), as_bytes(field_delim), use_quote_delim
    )
    firsts, counts = starts_and_lengths(b, splits)
    columns = np.array(select_cols or range(len(defaults)), I32)
    is_misfit = (
        b.LESS_EQUAL(counts, int(columns[-1])) if select_cols else b.NOT_EQUAL(counts, len(columns))
    )
    firsts, results = checked(b, firsts, is_misfit), {}
    for dtype in dict.fromkeys(x.dtype for x in defaults):
        group = [at for at, x in enumerate(defaults) if x.dtype == dtype]
        cells = b.ADD(b.expand(firsts, 1), columns[group])
        text, count = picked(b, fields, flatten(b, cells)), b.product(b.dims(cells))
        is_missing = b.LOGICAL_OR(
            b.EQUAL(text.lengths, 0), equal(b, text, repeated(b, as_bytes(na_value), count))
        )
        values = returned(b, text) if dtype == STRING else _numbers(b, text, is_missing, dtype)
        values, is_missing = (b.reshape(each, b.dims(cells)) for each in (values, is_missing))
        for place, at in enumerate(group):
            column = _completed(
                b, b.index(values, 1, place), b.index(is_missing, 1, place), defaults[at]
            )
            results[at] = shaped_like(b, column, lines)
    return [results[at] for at in range(len(defaults))]


def _numbers(b: Scope, text: Text, is_missing: Value, dtype: DType) -> Value:
    return parsed(
        b, selected(b, is_missing, repeated(b, b"0", b.dim(text.lengths, 0)), text), dtype
    )


def _completed(b: Scope, column: Value, is_missing: Value, default: Value) -> Value:
    """A column without a default is required."""
    if length(default):
        return b.where(is_missing, b.reshape(default, []), column)
    return b.GATHER(column, checked(b, b.iota(b.dim(column, 0)), is_missing))


def _regrouped(
    b: Scope, digits: Value, splits: Value, bits: int, lengths: Value, new_bits: int
) -> Value:
    """Each row's digits of 6 or 8 bits, as that many digits of the other size."""
    rows, places = coordinates(b, splits_of(b, lengths))
    offsets = b.MUL(places, new_bits)
    first = b.ADD(b.GATHER(splits, rows), b.FLOOR_DIV(offsets, bits))
    second, padded = b.ADD(first, 1), pad(b, digits, [(0, 1)])
    low = b.where(b.LESS(second, b.GATHER(splits, b.ADD(rows, 1))), b.GATHER(padded, second), 0)
    pair = b.ADD(b.MUL(b.GATHER(padded, first), 1 << bits), low)
    shifts = b.SUB(2 * bits - new_bits, b.FLOOR_MOD(offsets, bits))
    return b.FLOOR_MOD(b.RIGHT_SHIFT(pair, shifts), 1 << new_bits)


@lowers("EncodeBase64")
def encode_base64(b: Scope, x: Value, *, pad: bool) -> Value:
    text = taken(b, x)
    whole, lengths = bytes_of(b, text), b.FLOOR_DIV(b.ADD(b.MUL(text.lengths, 4), 2), 3)
    digits = _regrouped(b, whole.codes, whole.splits, 8, lengths, 6)
    result = from_lengths(b, b.GATHER(np.frombuffer(_BASE64, U8), digits), lengths)
    if pad:
        filler = repeated(b, b"==", b.dim(lengths, 0))
        result = concatenated(b, [result, shortened(filler, b.FLOOR_MOD(b.NEG(lengths), 4))])
    return returned(b, result, x)


@lowers("DecodeBase64")
def decode_base64(b: Scope, x: Value) -> Value:
    whole = bytes_of(b, taken(b, x))
    is_digit = b.NOT_EQUAL(whole.codes, ord("="))
    table = np.array([_BASE64.find(code) for code in range(256)], I32)
    digits = b.GATHER(table, b.GATHER(whole.codes, true_positions(b, is_digit)))
    splits = kept_splits(b, is_digit, whole.splits)
    lengths = b.FLOOR_DIV(b.MUL(starts_and_lengths(b, splits)[1], 3), 4)
    codes = _regrouped(b, checked(b, digits, b.LESS(digits, 0)), splits, 6, lengths, 8)
    return returned(b, from_lengths(b, b.cast(codes, U8), lengths), x)
