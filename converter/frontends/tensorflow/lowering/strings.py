"""Which strings the text lowerings can read: with --text-as-bytes all, and else the model's own."""

from __future__ import annotations

from converter.frontends.tensorflow.lowering.scope import Scope
from converter.ir import Value
from converter.ir.types import STRING
from converter.ir.walk import reachable
from converter.ops import SPECS, Trait

NEEDS_BYTES = "no TFLite builtin computes it on strings"


def can_read(b: Scope, strings: Value) -> bool:
    """Without the flag, they must all be constant or the work of text lowerings."""
    if b.options.text_as_bytes:
        return True
    is_own = all(x.constant or _is_spans(x) for x in _sources(strings))
    return is_own and b.source not in b.state.string_steps


def holds_spans(strings: Value) -> bool:
    return any(map(_is_spans, _sources(strings)))


def _is_spans(x: Value) -> bool:
    return x.producer is not None and x.producer.op == "FROM_SPANS"


def _sources(strings: Value) -> list[Value]:
    return [x for x in reachable([strings], _moved_from) if not _moved_from(x)]


def _moved_from(x: Value) -> list[Value]:
    if x.producer is None or not SPECS[x.producer.op].has(Trait.MOVES_DATA):
        return []
    return [operand for operand in x.producer.operands if operand.dtype == STRING]
