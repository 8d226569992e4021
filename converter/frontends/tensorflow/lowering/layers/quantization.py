"""TensorFlow's own quantization ops, as arithmetic on floats and plain integers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from converter.compose.elementwise import clip, round_half_away
from converter.compose.layout import align_leading
from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.ir import DType, Value
from converter.ir.types import F32
from converter.rewrite.builder import Builder

_ROUNDINGS: dict[str, Callable[[Builder, Value], Value]] = {
    "HALF_TO_EVEN": lambda b, x: b.ROUND(x),
    "HALF_UP": lambda b, x: b.FLOOR(b.ADD(x, 0.5)),
    "HALF_AWAY_FROM_ZERO": round_half_away,
}


def _along(b: Builder, limits: Value, x: Value, axis: int) -> Value:
    """One limit, or one for each index of `axis`, shaped to broadcast against `x`."""
    return b.reshape(limits, []) if axis == -1 else align_leading(b, limits, x.rank - axis)


def _symmetric_scale(b: Builder, low: Value, high: Value, first: int, last: int) -> Value:
    """The largest factor that keeps [low, high] within [first, last]."""
    most = np.finfo(low.dtype).max
    sides = [
        b.where(b.GREATER(b.MUL(limit, end), 0), b.DIV(end, limit), most)
        for limit, end in ((low, first), (high, last))
    ]
    return b.MINIMUM(*sides)


@lowers("QuantizeAndDequantize", ignores="input_min input_max")
@lowers("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4")
@lowers("QuantizeAndDequantizeV3", limits="`num_bits` must be constant.")
def quantize_and_dequantize(
    b: Scope,
    x: Value,
    *operands: Value,
    node: TfNode,
    signed_input: bool,
    num_bits: int = 0,
    range_given: bool,
    round_mode: str = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> Value:
    """The first form has its range as attributes, and the third its bits as an operand."""
    low, high, *bits = operands or (
        b.const(node.attrs[end], x.dtype) for end in ("input_min", "input_max")
    )
    num_bits = bits[0].ints("num_bits")[0] if bits else num_bits
    if not 0 < num_bits < 63:
        raise ConverterError(f"num_bits must be from 1 to 62, not {num_bits}")
    if not range_given:
        others = [each for each in range(x.rank) if each != axis]
        low, high = (b.emit(op, x, others) if others else x for op in ("REDUCE_MIN", "REDUCE_MAX"))
    last = 2 ** (num_bits - signed_input) - 1
    first = narrow_range - last - 1 if signed_input else 0
    scale = _symmetric_scale(b, _along(b, low, x, axis), _along(b, high, x, axis), first, last)
    is_trained = range_given and num_bits == 8 and scale.constant and scale.type.size == 1
    if is_trained and b.options.is_quantized and x.dtype == F32 and not x.constant:
        # The quantizer reads the range from this op, which rounds ties in its own way.
        step = 1 / scale.array().item()
        if 1e-30 < step < 1e30:
            x = b.MAXIMUM(x, first * step) if last - first < 255 else x
            return b.FAKE_QUANT(x, num_bits=8, min=(last - 255) * step, max=last * step)
    steps = b.MUL(x, scale)
    if range_given:
        steps = clip(b, steps, first, last)
    return b.DIV(_ROUNDINGS[round_mode](b, steps), scale)


@lowers("QuantizeV2", limits="To 8 or 16 bits.")
def quantize(
    b: Builder,
    x: Value,
    low: Value,
    high: Value,
    *,
    T: DType,
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> list[Value]:
    """The integers, and the range that they really stand for."""
    if T.itemsize > 2:
        raise ConverterError("float32 cannot hold every qint32", "Quantize to 8 or 16 bits.")
    first, last = int(np.iinfo(T).min), int(np.iinfo(T).max)
    low, high = _along(b, low, x, axis), _along(b, high, x, axis)
    least = b.MUL(b.MAXIMUM(b.MAXIMUM(b.ABS(low), b.ABS(high)), 1), ensure_minimum_range)
    low = b.MINIMUM(low, 0)
    high = b.MAXIMUM(b.MAXIMUM(high, b.ADD(low, least)), 0)
    rounded, scale = _ROUNDINGS[round_mode], b.DIV(last - first, b.SUB(high, low))
    if mode == "SCALED":
        first += narrow_range
        scale = _symmetric_scale(b, low, high, first, last)
        steps, low, high = b.MUL(x, scale), b.DIV(first, scale), b.DIV(last, scale)
    elif mode == "MIN_FIRST":
        steps = b.ADD(b.SUB(rounded(b, b.MUL(x, scale)), rounded(b, b.MUL(low, scale))), first)
    else:
        steps = b.ADD(b.MUL(b.SUB(x, low), scale), first)
    limits = [b.reshape(limit, [] if low.type.size == 1 else [-1]) for limit in (low, high)]
    return [b.cast(rounded(b, clip(b, steps, first, last)), T), *limits]


@lowers("Dequantize")
def dequantize(
    b: Builder, x: Value, low: Value, high: Value, *, mode: str, narrow_range: bool, axis: int
) -> Value:
    first, last = int(np.iinfo(x.dtype).min), int(np.iinfo(x.dtype).max)
    low, high, steps = _along(b, low, x, axis), _along(b, high, x, axis), b.cast(x, F32)
    if mode == "SCALED":
        step = b.DIV(high, last)
        return b.MUL(steps, b.MAXIMUM(step, b.DIV(low, first + narrow_range)) if first else step)
    step = b.DIV(b.SUB(high, low), last - first)
    if mode == "MIN_FIRST":
        low = b.where(b.EQUAL(step, 0), low, b.MUL(round_half_away(b, b.DIV(low, step)), step))
    return b.ADD(b.MUL(b.SUB(steps, first), step), low)
