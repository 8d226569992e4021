"""UTF-8 to and from code points."""

from __future__ import annotations

import re

from converter.compose.indexing import true_positions
from converter.compose.rows import coordinates, kept_splits
from converter.compose.text import utf8
from converter.compose.text.joining import joined
from converter.compose.text.spans import bytes_of, checked, shortened
from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.text.operands import returned, taken
from converter.ir import DType, Value
from converter.ir.types import I32, I64

_ONLY_UTF8 = "Only UTF-8."
_DECODING = "input_encoding errors replacement_char replace_control_characters"
_LAST_CONTROL = 0x1F


def _require_utf8(encoding: str) -> None:
    if not re.fullmatch("utf[-_]?8", encoding, re.IGNORECASE):
        raise ConverterError(f"its encoding is {encoding}", "Keep the model's text in UTF-8.")


def _decoded(b: Scope, x: Value, node: TfNode) -> tuple[utf8.Characters, Value]:
    """The characters once faults are dealt with, and where each string starts among the bytes."""
    _require_utf8(node.attrs["input_encoding"])
    whole, policy = bytes_of(b, taken(b, x)), node.attrs["errors"]
    codes, positions, splits = utf8.decoded(b, whole)
    is_faulty = b.EQUAL(codes, utf8.MALFORMED)
    if policy == "strict":
        codes = checked(b, codes, is_faulty)
    if node.attrs["replace_control_characters"]:
        is_faulty = b.LOGICAL_OR(is_faulty, b.LESS_EQUAL(codes, _LAST_CONTROL))
    if policy != "ignore":
        codes = b.where(is_faulty, node.attrs["replacement_char"], codes)
        return utf8.Characters(codes, positions, splits), whole.splits
    is_kept = b.LOGICAL_NOT(is_faulty)
    codes, positions = (b.GATHER(each, true_positions(b, is_kept)) for each in (codes, positions))
    return utf8.Characters(codes, positions, kept_splits(b, is_kept, splits)), whole.splits


@lowers("UnicodeDecode", "UnicodeDecodeWithOffsets", limits=_ONLY_UTF8, ignores=_DECODING)
def decode(b: Scope, x: Value, *, Tsplits: DType, node: TfNode) -> list[Value]:
    (codes, positions, splits), starts = _decoded(b, x, node)
    offsets = b.SUB(positions, b.GATHER(starts, coordinates(b, splits)[0]))
    return [b.cast(splits, Tsplits), codes, b.cast(offsets, I64)][: len(node.output_dtypes)]


@lowers("UnicodeTranscode", limits=_ONLY_UTF8, ignores=_DECODING)
def transcode(b: Scope, x: Value, *, output_encoding: str, node: TfNode) -> Value:
    _require_utf8(output_encoding)
    characters = _decoded(b, x, node)[0]
    return returned(b, joined(b, utf8.encoded(b, characters.codes), characters.splits), x)


@lowers("UnicodeEncode", limits=_ONLY_UTF8)
def encode(
    b: Scope,
    codes: Value,
    splits: Value,
    *,
    errors: str,
    output_encoding: str,
    replacement_char: int,
) -> Value:
    _require_utf8(output_encoding)
    is_valid = utf8.is_character(b, codes)
    if errors == "strict":
        codes = checked(b, codes, b.LOGICAL_NOT(is_valid))
    text = utf8.encoded(b, b.where(is_valid, codes, replacement_char))
    if errors == "ignore":
        text = shortened(text, b.where(is_valid, text.lengths, 0))
    return returned(b, joined(b, text, b.cast(splits, I32)))


@lowers("UnicodeScript")
def script(b: Scope, codes: Value) -> Value:
    """What is no code point has the script -1."""
    from converter._schema.tensorflow_unicode import SCRIPTS

    return utf8.class_of(b, codes, {-1: -1, **SCRIPTS, utf8.CODE_POINTS: -1})
