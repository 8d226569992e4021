"""Arithmetic, comparisons, logic and selection, element by element."""

from __future__ import annotations

import functools
from collections.abc import Callable

from converter.compose.complexes import conjugate
from converter.compose.elementwise import (
    clip,
    floor_div,
    is_finite,
    select_rows,
    truncate_div,
    truncate_mod,
    zero_where_zero,
)
from converter.frontends.tensorflow.lowering.registry import lowers, lowers_to
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.ir import Value
from converter.ir.types import STRING
from converter.rewrite.builder import Builder

_BUILTINS = {
    "ABS": "Abs",
    "ATAN2": "Atan2",
    "CEIL": "Ceil",
    "COS": "Cos",
    "EXP": "Exp",
    "FLOOR": "Floor",
    "FLOOR_MOD": "FloorMod",
    "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterEqual",
    "LESS": "Less",
    "LESS_EQUAL": "LessEqual",
    "LOG": "Log",
    "LOGICAL_AND": "LogicalAnd",
    "LOGICAL_NOT": "LogicalNot",
    "LOGICAL_OR": "LogicalOr",
    "LOGISTIC": "Sigmoid",
    "MUL": "Mul",
    "NEG": "Neg",
    "POW": "Pow",
    "SELECT_V2": "SelectV2",
    "SIGN": "Sign",
    "SIN": "Sin",
    "SQRT": "Sqrt",
    "SQUARE": "Square",
    "SUB": "Sub",
    "TANH": "Tanh",
}
for _builtin, _op in _BUILTINS.items():
    lowers_to(_builtin, _op)

_NAN_LIMIT = "Where one operand is NaN, LiteRT may return the other."
lowers_to("MAXIMUM", "Maximum", limits=_NAN_LIMIT)
lowers_to("MINIMUM", "Minimum", limits=_NAN_LIMIT)
lowers("ClipByValue", limits=_NAN_LIMIT)(clip)
lowers_to("RSQRT", "Rsqrt")
lowers_to("DIV", "Div", "RealDiv")
lowers("FloorDiv")(floor_div)
lowers("TruncateDiv")(truncate_div)
lowers("Mod", "TruncateMod")(truncate_mod)
lowers("IsFinite")(is_finite)


@lowers("Add", "AddV2", "AddN")
def add(b: Scope, *terms: Value) -> Value:
    if terms[0].dtype == STRING:
        from converter.frontends.tensorflow.lowering.text.joining import join

        return join(b, *terms)
    # A chain of ADDs runs twice as fast as one ADD_N.
    return functools.reduce(b.ADD, terms)


@lowers("SquaredDifference")
def squared_difference(b: Builder, x: Value, y: Value) -> Value:
    if x.dtype.kind != "c":
        return b.SQUARED_DIFFERENCE(x, y)
    difference = b.SUB(x, y)
    return b.MUL(difference, conjugate(b, difference))


@lowers("Reciprocal", "Inv")
def reciprocal(b: Builder, x: Value) -> Value:
    return b.DIV(1, x)


@lowers("Round", "Rint")
def round_to_even(b: Builder, x: Value) -> Value:
    return b.ROUND(x) if x.dtype.kind == "f" else x


@lowers("DivNoNan")
def div_no_nan(b: Builder, x: Value, y: Value) -> Value:
    if y.constant and y.array().all():
        return b.DIV(x, y)
    return zero_where_zero(b, y, b.DIV(x, y))


@lowers("MulNoNan")
def mul_no_nan(b: Builder, x: Value, y: Value) -> Value:
    return zero_where_zero(b, y, b.MUL(x, y))


@lowers("Xdivy")
def xdivy(b: Builder, x: Value, y: Value) -> Value:
    return zero_where_zero(b, x, b.DIV(x, y))


@lowers("Xlogy")
def xlogy(b: Builder, x: Value, y: Value) -> Value:
    return zero_where_zero(b, x, b.MUL(x, b.LOG(y)))


def _equality(op: str, if_incompatible: bool) -> Callable[..., Value]:
    def lower(b: Builder, x: Value, y: Value, *, incompatible_shape_error: bool) -> Value:
        if not incompatible_shape_error and _cannot_broadcast(x, y):
            return b.const(if_incompatible)
        return b.emit(op, x, y)

    return lower


def _cannot_broadcast(x: Value, y: Value) -> bool:
    pairs = zip(reversed(x.type.sizes or ()), reversed(y.type.sizes or ()), strict=False)
    return any(len({*pair} - {1, -1}) > 1 for pair in pairs)


_SHAPES_LIMIT = "Dynamic dimensions must broadcast, also with `incompatible_shape_error=False`."
lowers("Equal", limits=_SHAPES_LIMIT)(_equality("EQUAL", False))
lowers("NotEqual", limits=_SHAPES_LIMIT)(_equality("NOT_EQUAL", True))


@lowers("ApproximateEqual")
def approximate_equal(b: Builder, x: Value, y: Value, *, tolerance: float) -> Value:
    return b.LESS_EQUAL(b.ABS(b.SUB(x, y)), tolerance)


@lowers("IsNan")
def is_nan(b: Builder, x: Value) -> Value:
    return b.NOT_EQUAL(x, x)


@lowers("IsInf")
def is_inf(b: Builder, x: Value) -> Value:
    return b.EQUAL(b.ABS(x), float("inf"))


lowers("Select")(select_rows)


@lowers("TanhGrad")
def tanh_grad(b: Builder, y: Value, dy: Value) -> Value:
    return b.MUL(dy, b.SUB(1, b.SQUARE(y)))


@lowers("SigmoidGrad")
def sigmoid_grad(b: Builder, y: Value, dy: Value) -> Value:
    return b.MUL(b.MUL(dy, y), b.SUB(1, y))


@lowers("SqrtGrad")
def sqrt_grad(b: Builder, y: Value, dy: Value) -> Value:
    return zero_where_zero(b, dy, b.DIV(b.MUL(dy, 0.5), conjugate(b, y)))


@lowers("RsqrtGrad")
def rsqrt_grad(b: Builder, y: Value, dy: Value) -> Value:
    y = conjugate(b, y)
    return zero_where_zero(b, dy, b.MUL(b.MUL(b.MUL(dy, -0.5), y), b.SQUARE(y)))


@lowers("ReciprocalGrad", "InvGrad")
def reciprocal_grad(b: Builder, y: Value, dy: Value) -> Value:
    return zero_where_zero(b, dy, b.NEG(b.MUL(dy, b.SQUARE(conjugate(b, y)))))
