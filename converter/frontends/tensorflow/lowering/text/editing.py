"""Ops that turn each string into another, or tell a fact about it."""

from __future__ import annotations

from converter.compose.elementwise import clip
from converter.compose.layout import broadcast_together, flatten
from converter.compose.rows import row_sums
from converter.compose.text.case import ascii_case, unicode_case
from converter.compose.text.regex.matching import matches_fully, replaced
from converter.compose.text.spans import bytes_of
from converter.compose.text.splitting import byte_range, character_range, starts_character, stripped
from converter.compose.text.strings import shaped_like
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.text.operands import (
    as_bytes,
    constant_bytes,
    returned,
    taken,
)
from converter.ir import Value
from converter.ir.types import I32

_PATTERNS = (
    "The pattern must be constant, and [not beyond what converts](text.md#regular-expressions)."
)


@lowers("StringLower", "StringUpper")
def change_case(b: Scope, x: Value, *, encoding: str, node: TfNode) -> Value:
    text, is_lower = taken(b, x), node.op == "StringLower"
    if encoding:
        return returned(b, unicode_case(b, text, is_lower=is_lower), x)
    return returned(b, ascii_case(b, text, bytes.lower if is_lower else bytes.upper), x)


@lowers("StringStrip")
def strip(b: Scope, x: Value) -> Value:
    return returned(b, stripped(b, taken(b, x)), x)


@lowers("StringLength")
def length(b: Scope, x: Value, *, unit: str) -> Value:
    text = taken(b, x)
    if unit == "BYTE":
        return shaped_like(b, text.lengths, x)
    whole = bytes_of(b, text)
    return shaped_like(b, row_sums(b, b.cast(starts_character(b, whole), I32), whole.splits), x)


@lowers("Substr")
def substring(b: Scope, x: Value, start: Value, count: Value, *, unit: str) -> Value:
    start, count = (b.cast(clip(b, each, -(2**31), 2**31 - 1), I32) for each in (start, count))
    if start.rank:
        x, start, count = *broadcast_together(b, x, start), broadcast_together(b, x, count)[1]
        start, count = flatten(b, start), flatten(b, count)
    cut = byte_range if unit == "BYTE" else character_range
    return returned(b, cut(b, taken(b, x), start, count), x)


@lowers("StaticRegexReplace", limits=_PATTERNS)
def replace(b: Scope, x: Value, *, pattern: str, rewrite: str, replace_global: bool) -> Value:
    text = replaced(
        b, taken(b, x), as_bytes(pattern), as_bytes(rewrite), only_first=not replace_global
    )
    return returned(b, text, x)


@lowers("RegexReplace", limits=_PATTERNS)
def replace_given(
    b: Scope, x: Value, pattern: Value, rewrite: Value, *, replace_global: bool
) -> Value:
    given = constant_bytes(pattern, "the pattern"), constant_bytes(rewrite, "the rewrite")
    return returned(b, replaced(b, taken(b, x), *given, only_first=not replace_global), x)


@lowers("StaticRegexFullMatch", limits=_PATTERNS)
def match(b: Scope, x: Value, *, pattern: str) -> Value:
    return shaped_like(b, matches_fully(b, taken(b, x), as_bytes(pattern)), x)


@lowers("RegexFullMatch", limits=_PATTERNS)
def match_given(b: Scope, x: Value, pattern: Value) -> Value:
    return shaped_like(b, matches_fully(b, taken(b, x), constant_bytes(pattern, "the pattern")), x)
