"""Complex arithmetic, from that of the real and imaginary parts."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from converter.compose.complexes import join_complex
from converter.compose.elementwise import zero_where_zero
from converter.ir import Node, Value
from converter.ir.types import C64
from converter.ops import Trait, is_op
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Rewrite
from converter.targets.repairs.dtypes import only_copies

_Pair: TypeAlias = tuple[Value, Value]


def by_parts(b: Builder, node: Node) -> Rewrite:
    if is_op(node, Trait.ADDS) or node.op == "MEAN" or only_copies(node):
        halves = (_on_part(b, node, part) for part in (b.REAL, b.IMAG))
        return [join_complex(b, *parts) for parts in zip(*halves, strict=True)]
    if node.op not in _FORMULAS:
        return None
    result = _FORMULAS[node.op](b, node, *((b.REAL(x), b.IMAG(x)) for x in node.operands))
    return result if isinstance(result, Value) else join_complex(b, *result)


def _on_part(b: Builder, node: Node, part: Callable[[Value], Value]) -> list[Value]:
    operands = [part(x) if x and x.dtype == C64 else x for x in node.inputs]
    return b.emit_all(node.op, *operands, **node.options)


def _product(b: Builder, node: Node, x: _Pair, y: _Pair) -> _Pair:
    real = b.SUB(b.like(node, x[0], y[0]), b.like(node, x[1], y[1]))
    return real, b.ADD(b.like(node, x[0], y[1]), b.like(node, x[1], y[0]))


def _quotient(b: Builder, node: Node, x: _Pair, y: _Pair) -> _Pair:
    """The divisor is scaled first, so that its square neither overflows nor vanishes."""
    scale = b.MAXIMUM(b.ABS(y[0]), b.ABS(y[1]))
    real, imag = b.DIV(y[0], scale), b.DIV(y[1], scale)
    norm = b.ADD(b.MUL(y[0], real), b.MUL(y[1], imag))
    return (
        b.DIV(b.ADD(b.MUL(x[0], real), b.MUL(x[1], imag)), norm),
        b.DIV(b.SUB(b.MUL(x[1], real), b.MUL(x[0], imag)), norm),
    )


def _square(b: Builder, node: Node, x: _Pair) -> _Pair:
    return b.SUB(b.SQUARE(x[0]), b.SQUARE(x[1])), b.MUL(b.MUL(*x), 2)


def _exp(b: Builder, node: Node, x: _Pair) -> _Pair:
    size = b.EXP(x[0])
    return b.MUL(size, b.COS(x[1])), zero_where_zero(b, x[1], b.MUL(size, b.SIN(x[1])))


def _log(b: Builder, node: Node, x: _Pair) -> _Pair:
    return b.LOG(b.COMPLEX_ABS(node.operands[0])), b.ATAN2(x[1], x[0])


def _equal(b: Builder, node: Node, x: _Pair, y: _Pair) -> Value:
    return b.LOGICAL_AND(b.EQUAL(x[0], y[0]), b.EQUAL(x[1], y[1]))


_FORMULAS: dict[str, Callable[..., _Pair | Value]] = {
    "BATCH_MATMUL": _product,
    "DIV": _quotient,
    "EQUAL": _equal,
    "EXP": _exp,
    "LOG": _log,
    "MUL": _product,
    "NOT_EQUAL": lambda b, node, x, y: b.LOGICAL_NOT(_equal(b, node, x, y)),
    "SQUARE": _square,
}
