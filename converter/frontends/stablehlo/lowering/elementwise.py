"""Arithmetic, comparisons and selection, element by element."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from converter.compose import elementary
from converter.compose.complexes import join_complex
from converter.compose.elementwise import is_finite, round_half_away, truncate_mod
from converter.compose.layout import broadcast_together
from converter.frontends.stablehlo.format.elements import TensorType
from converter.frontends.stablehlo.lowering.registry import lowers_elements
from converter.frontends.stablehlo.lowering.scope import Scope
from converter.ir import DType, Value
from converter.ir.types import BOOL, F32, I32
from converter.rewrite.builder import Builder
from converter.rewrite.emitter import Operand
from converter.rewrite.patterns import scalar_of

Formula = Callable[..., Value]

# The builtin for numbers, and the one for booleans.
ARITHMETIC = {
    "add": ("ADD", "LOGICAL_OR"),
    "multiply": ("MUL", "LOGICAL_AND"),
    "maximum": ("MAXIMUM", "LOGICAL_OR"),
    "minimum": ("MINIMUM", "LOGICAL_AND"),
    "subtract": ("SUB", "NOT_EQUAL"),
}
_COMPARISONS = {
    "EQ": "EQUAL",
    "NE": "NOT_EQUAL",
    "GE": "GREATER_EQUAL",
    "GT": "GREATER",
    "LE": "LESS_EQUAL",
    "LT": "LESS",
}


def builtin(op: str, on_booleans: str | None = None) -> Formula:
    def lower(b: Builder, *operands: Value) -> Value:
        return b.emit(on_booleans if on_booleans and operands[0].dtype == BOOL else op, *operands)

    return lower


def _complex_power(b: Builder, x: Value, y: Operand) -> Value:
    exponent = b.const(y, x.dtype)
    at_zero = b.cast(b.EQUAL(exponent, 0), F32)
    return b.where(b.EQUAL(x, 0), as_complex(b, at_zero, x.dtype), b.EXP(b.MUL(b.LOG(x), exponent)))


def as_complex(b: Builder, real: Value, dtype: DType) -> Value:
    return b.cast(join_complex(b, real, b.fill_like(real, 0)), dtype)


def _complex_wave(sign: int, scale: complex) -> Formula:
    """The cosine or sine, from the exponential function."""

    def lower(b: Builder, x: Value) -> Value:
        return b.MUL(b.ADD(b.EXP(b.MUL(x, 1j)), b.MUL(b.EXP(b.MUL(x, -1j)), sign)), scale)

    return lower


def _complex_tanh(b: Builder, x: Value) -> Value:
    """On the half plane where the exponential cannot overflow."""
    side = as_complex(b, b.where(b.LESS(b.REAL(x), 0), b.const(-1.0), 1.0), x.dtype)
    decay = b.EXP(b.MUL(b.MUL(x, side), -2))
    return b.MUL(b.DIV(b.SUB(1, decay), b.ADD(decay, 1)), side)


def _complex_sign(b: Builder, x: Value) -> Value:
    return b.where(b.EQUAL(x, 0), x, b.DIV(x, as_complex(b, b.COMPLEX_ABS(x), x.dtype)))


def _sign(b: Builder, x: Value) -> Value:
    if x.dtype.kind == "f":
        # NaN and zeros stay as they are.
        return b.where(b.GREATER(b.ABS(x), 0), b.SIGN(x), x)
    return b.MINIMUM(x, 1) if x.dtype.kind == "u" else b.SIGN(x)


_real = elementary.real_function
# The formula for real operands, and the one for complex operands if that is another.
_FUNCTIONS: dict[str, tuple[Formula, Formula | None]] = {
    "abs": (builtin("ABS"), builtin("COMPLEX_ABS")),
    "atan2": (builtin("ATAN2"), None),
    "cbrt": (_real(lambda b, x: b.MUL(b.SIGN(x), b.POW(b.ABS(x), 1 / 3))), None),
    "ceil": (builtin("CEIL"), None),
    "cosine": (builtin("COS"), _complex_wave(1, 0.5)),
    "exponential": (builtin("EXP"), None),
    "exponential_minus_one": (_real(elementary.expm1), lambda b, x: b.SUB(b.EXP(x), 1)),
    "floor": (builtin("FLOOR"), None),
    "imag": (lambda b, x: b.const(0, x.dtype), builtin("IMAG")),
    "is_finite": (is_finite, None),
    "log": (builtin("LOG"), None),
    "log_plus_one": (_real(elementary.log1p), lambda b, x: b.LOG(b.ADD(x, 1))),
    "logistic": (builtin("LOGISTIC"), lambda b, x: b.DIV(1, b.ADD(b.EXP(b.NEG(x)), 1))),
    "negate": (builtin("NEG"), None),
    "power": (builtin("POW"), _complex_power),
    "real": (lambda b, x: x, builtin("REAL")),
    "round_nearest_afz": (round_half_away, None),
    "round_nearest_even": (builtin("ROUND"), None),
    "rsqrt": (builtin("RSQRT"), lambda b, x: b.DIV(1, _complex_power(b, x, 0.5))),
    "sign": (_sign, _complex_sign),
    "sine": (builtin("SIN"), _complex_wave(-1, -0.5j)),
    "sqrt": (builtin("SQRT"), lambda b, x: _complex_power(b, x, 0.5)),
    "tan": (_real(elementary.tan), lambda b, x: b.MUL(_complex_tanh(b, b.MUL(x, 1j)), -1j)),
    "tanh": (builtin("TANH"), _complex_tanh),
}


def _by_kind(real: Formula, on_complex: Formula | None) -> Formula:
    def lower(b: Builder, *operands: Value) -> Value:
        is_complex = operands[0].dtype.kind == "c"
        return (on_complex if on_complex and is_complex else real)(b, *operands)

    return lower


for _name, _builtins in ARITHMETIC.items():
    lowers_elements(_name)(builtin(*_builtins))
for _name, _formulas in _FUNCTIONS.items():
    lowers_elements(_name)(_by_kind(*_formulas))


def choose(b: Builder, condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """A selection, or one of two values where the condition is the same constant throughout."""
    if condition.constant and condition.constant.size <= 4096:
        truths = condition.array()
        chosen = if_true if truths.all() else None if truths.any() else if_false
        if isinstance(chosen, Value):
            return chosen
    return b.where(condition, if_true, if_false)


def _is_safe_divisor(y: Value) -> bool:
    return y.constant is not None and not np.isin(y.array(), (0, -1)).any()


def _integer_quotient(b: Builder, x: Value, y: Value) -> Value:
    """LiteRT fails on a division by 0, and crashes on the lowest integer over -1."""
    if _is_safe_divisor(y):
        return b.DIV(x, y)
    is_zero, all_ones = b.EQUAL(y, 0), b.const(np.invert(np.zeros((), x.dtype)))
    is_minus_one = b.EQUAL(y, -1) if x.dtype.kind == "i" else b.const(False)
    quotient = b.DIV(x, b.where(b.LOGICAL_OR(is_zero, is_minus_one), 1, y))
    return choose(b, is_zero, all_ones, choose(b, is_minus_one, b.NEG(x), quotient))


@lowers_elements("divide")
def divide(b: Builder, x: Value, y: Value) -> Value:
    return _integer_quotient(b, x, y) if x.dtype.kind in "iu" else b.DIV(x, y)


@lowers_elements("remainder")
def remainder(b: Builder, x: Value, y: Value) -> Value:
    if x.dtype.kind == "f":
        return truncate_mod(b, x, y)
    return b.SUB(x, b.MUL(_integer_quotient(b, x, y), y))


def total_order(b: Builder, x: Value) -> Value:
    """Integers in the order of these floats, with -0 below 0 and NaN beyond infinity."""
    bits = b.bitcast(b.cast(x, F32), I32)
    return b.where(b.LESS(bits, 0), b.BITWISE_XOR(bits, 2**31 - 1), bits)


@lowers_elements("compare")
def compare(b: Scope, *pair: Value, comparison_direction: str, compare_type: str) -> Value:
    if pair[0] in b.stops and comparison_direction == "LT" and scalar_of(pair[1]) == 0:
        # JAX asks of every index whether it counts from the end.
        return b.const(False)
    if compare_type == "TOTALORDER":
        pair = tuple(total_order(b, x) for x in pair)
    elif pair[0].dtype == BOOL and comparison_direction not in ("EQ", "NE"):
        pair = tuple(b.cast(x, I32) for x in pair)
    return b.emit(_COMPARISONS[comparison_direction], *pair)


@lowers_elements("select")
def select(b: Builder, condition: Value, if_true: Value, if_false: Value) -> Value:
    return choose(b, condition, if_true, if_false)


@lowers_elements("clamp")
def clamp(b: Builder, lowest: Value, x: Value, highest: Value) -> Value:
    return b.MINIMUM(b.MAXIMUM(x, lowest), highest)


@lowers_elements("complex")
def complex_(b: Builder, real: Value, imag: Value, *, out: TensorType) -> Value:
    return b.cast(join_complex(b, *broadcast_together(b, real, imag)), out.dtype)
