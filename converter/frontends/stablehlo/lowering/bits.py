"""Bitwise ops, and changes of element type."""

from __future__ import annotations

import numpy as np

from converter.compose import bitwise
from converter.compose.elementwise import clip, round_to_bfloat16
from converter.errors import ConverterError
from converter.frontends.stablehlo.format.elements import BFLOAT16, TensorType
from converter.frontends.stablehlo.format.module import Op
from converter.frontends.stablehlo.lowering.edges import Edge, compact, sizes_of, spread, whole
from converter.frontends.stablehlo.lowering.elementwise import Formula, as_complex, choose
from converter.frontends.stablehlo.lowering.registry import Takes, lowers, lowers_elements
from converter.frontends.stablehlo.lowering.scope import Scope
from converter.ir import DType, Value
from converter.ir.types import BOOL, F16, F32, I16, I32, U8
from converter.rewrite.builder import Builder


def _logical(op: str, on_integers: Formula) -> Formula:
    def lower(b: Builder, *operands: Value) -> Value:
        return b.emit(op, *operands) if operands[0].dtype == BOOL else on_integers(b, *operands)

    return lower


lowers_elements("and")(_logical("LOGICAL_AND", bitwise.bitwise_and))
lowers_elements("or")(_logical("LOGICAL_OR", bitwise.bitwise_or))
lowers_elements("xor")(_logical("NOT_EQUAL", lambda b, x, y: b.BITWISE_XOR(x, y)))
lowers_elements("not")(_logical("LOGICAL_NOT", bitwise.invert))


def _as_kind(b: Builder, x: Value, kind: str) -> Value:
    """The same bits as a signed or an unsigned integer."""
    return b.bitcast(x, np.dtype(f"{kind}{x.dtype.itemsize}"))


def _own_bits(b: Builder, x: Value, out: TensorType) -> Value:
    """Unsigned, and without the copies of the sign that fill the carrier of a narrow integer."""
    unsigned = _as_kind(b, x, "u")
    is_narrow = out.element.is_narrow_integer
    return b.FLOOR_MOD(unsigned, 2**out.element.bits) if is_narrow else unsigned


def _is_in_range(b: Builder, count: Value) -> Value:
    return b.LESS(_as_kind(b, count, "u"), 8 * count.dtype.itemsize)


@lowers_elements("shift_left")
def shift_left(b: Builder, x: Value, count: Value) -> Value:
    return choose(b, _is_in_range(b, count), bitwise.left_shift(b, x, count), 0)


@lowers_elements("shift_right_logical")
def shift_right_logical(b: Builder, x: Value, count: Value, *, out: TensorType) -> Value:
    shifted = bitwise.right_shift(b, _own_bits(b, x, out), _as_kind(b, count, "u"))
    return choose(b, _is_in_range(b, count), b.bitcast(shifted, x.dtype), 0)


@lowers_elements("shift_right_arithmetic")
def shift_right_arithmetic(b: Builder, x: Value, count: Value, *, out: TensorType) -> Value:
    spare = 8 * x.dtype.itemsize - out.element.bits
    signed = _as_kind(b, x, "i")
    if spare:
        signed = b.RIGHT_SHIFT(b.MUL(signed, 2**spare), spare)
    steps = _as_kind(b, b.MINIMUM(_as_kind(b, count, "u"), out.element.bits - 1), "i")
    return b.bitcast(b.RIGHT_SHIFT(signed, steps), x.dtype)


@lowers_elements("popcnt")
def population_count(b: Builder, x: Value, *, out: TensorType) -> Value:
    return b.cast(bitwise.population_count(b, _own_bits(b, x, out)), x.dtype)


@lowers_elements("count_leading_zeros")
def leading_zeros(b: Builder, x: Value, *, out: TensorType) -> Value:
    unsigned = _own_bits(b, x, out)
    powers = np.array([2**bit for bit in range(out.element.bits)], unsigned.dtype)
    return b.cast(b.SUM(b.cast(b.LESS(b.expand(unsigned, -1), powers), I32), [x.rank]), x.dtype)


def cast(b: Builder, x: Value, dtype: DType) -> Value:
    if x.dtype == dtype:
        return x
    if dtype == BOOL:
        return b.NOT_EQUAL(x, 0)
    if (x.dtype.kind == "c") != (dtype.kind == "c"):
        return cast(b, b.REAL(x), dtype) if x.dtype.kind == "c" else as_complex(b, x, dtype)
    return b.cast(x, dtype)


def _saturated(b: Builder, x: Value, out: TensorType) -> Value:
    """A float as an integer: the nearest one that the type holds, and 0 for NaN."""
    x = b.cast(x, F32) if x.dtype == F16 else x
    bits, is_signed = out.element.bits, out.dtype.kind == "i"
    lowest, stop = (-(2 ** (bits - 1)), 2 ** (bits - 1)) if is_signed else (0, 2**bits)
    numbers = b.where(b.EQUAL(x, x), x, 0)
    if bits <= 16:
        return b.cast(clip(b, numbers, lowest, stop - 1), out.dtype)
    is_large = b.GREATER_EQUAL(x, float(stop))
    within = b.where(is_large, 0, b.MAXIMUM(numbers, float(lowest)))
    return b.where(is_large, stop - 1, b.cast(within, out.dtype))


@lowers_elements("convert")
def convert(b: Builder, x: Value, *, op: Op, out: TensorType) -> Value:
    """bfloat16 is computed as float32. Only constants and explicit round trips are rounded."""
    source = op.operands[0]
    was_just_narrowed = source.producer is not None and source.producer.name == "convert"
    if source.tensor.element == BFLOAT16 != out.element and was_just_narrowed:
        x = _rounded(b, x)
    if x.dtype.kind in "fc" and out.dtype.kind in "iu":
        return _saturated(b, b.REAL(x) if x.dtype.kind == "c" else x, out)
    result = cast(b, x, out.dtype)
    is_narrowed = out.element == BFLOAT16 != source.tensor.element
    return _rounded(b, result) if is_narrowed and result.constant else result


def _rounded(b: Builder, x: Value) -> Value:
    return round_to_bfloat16(b, x, truncate=False)


@lowers("bitcast_convert", takes=Takes.EDGES)
def reinterpret(b: Scope, operand: Edge, *, op: Op, out: TensorType) -> Edge:
    source, target = op.operands[0].tensor.element, out.element
    if min(source.bits, target.bits) < 8 or source.float8:
        raise ConverterError(
            f"it reads the bits of {source.name} as {target.name}",
            "Use shifts and masks on 8-bit integers in this part of the model.",
        )
    keeps_shape = source.bits == target.bits
    x = compact(operand) if keeps_shape else whole(b, operand)
    if source == BFLOAT16:
        x = b.cast(b.RIGHT_SHIFT(b.bitcast(_rounded(b, x), I32), 16), I16)
    if target.float8:
        x = b.GATHER(b.const(target.float8.numbers()), b.cast(b.bitcast(x, U8), I32))
    elif target == BFLOAT16:
        x = b.bitcast(b.MUL(b.cast(b.bitcast(x, I16), I32), 2**16), F32)
    else:
        x = b.bitcast(x, out.dtype)
    return spread(x, sizes_of(b, operand)) if keeps_shape and not b.is_mapping else x


@lowers_elements("reduce_precision")
def reduce_precision(b: Builder, x: Value, *, exponent_bits: int, mantissa_bits: int) -> Value:
    result = b.cast(x, F32)
    if (dropped := 23 - mantissa_bits) > 0:
        bits = b.bitcast(result, I32)
        is_odd = b.FLOOR_MOD(b.RIGHT_SHIFT(bits, dropped), 2)
        bits = b.RIGHT_SHIFT(b.ADD(bits, b.ADD(is_odd, 2 ** (dropped - 1) - 1)), dropped)
        result = b.where(b.EQUAL(x, x), b.bitcast(b.MUL(bits, 2**dropped), F32), result)
    if exponent_bits < 8:
        bias, size = 2 ** (exponent_bits - 1) - 1, b.ABS(result)
        result = b.where(b.GREATER_EQUAL(size, 2.0 ** (bias + 1)), b.MUL(result, np.inf), result)
        result = b.where(b.LESS(size, 2.0 ** (1 - bias)), b.MUL(result, 0), result)
    return b.cast(result, x.dtype)
