"""Ops that round floats to the grid of a quantized type, and their gradients."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from converter.compose.elementwise import clip
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Value
from converter.ir.types import F32
from converter.rewrite.builder import Builder

_TIES = "A value halfway between two steps may round the other way."


class _Grid(NamedTuple):
    """A trained range, moved so that zero is one of its points."""

    low: Value
    high: Value
    step: Value
    inverse_step: Value
    # Whether the range is still [0, 0], as before training.
    is_unset: Value

    @classmethod
    def of(cls, b: Builder, low: Value, high: Value, num_bits: int, narrow_range: bool) -> _Grid:
        if not 2 <= num_bits <= 16:
            raise ConverterError(f"num_bits must be from 2 to 16, not {num_bits}")
        first, last = int(narrow_range), 2**num_bits - 1
        is_unset = b.LOGICAL_AND(b.EQUAL(low, 0), b.EQUAL(high, 0))
        width = b.where(is_unset, 1, b.SUB(high, low))
        step = b.DIV(width, last - first)
        zero = b.FLOOR(b.ADD(clip(b, b.SUB(first, b.DIV(low, step)), first, last), 0.5))
        low, high = (b.where(is_unset, 0, b.MUL(b.SUB(end, zero), step)) for end in (first, last))
        return cls(low, high, step, b.DIV(last - first, width), is_unset)

    def round(self, b: Builder, x: Value) -> Value:
        """In TensorFlow's order of operations, so that weights near a tie round the same way."""
        zero = b.FLOOR(b.SUB(0.5, b.MUL(self.low, self.inverse_step)))
        shifted = b.SUB(clip(b, x, self.low, self.high), self.low)
        steps = b.MUL(shifted, self.inverse_step) if self.low.rank else b.DIV(shifted, self.step)
        return b.MUL(b.FLOOR(b.ADD(b.SUB(steps, zero), 0.5)), self.step)


@lowers("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel", limits=_TIES)
def fake_quant(
    b: Builder, x: Value, low: Value, high: Value, *, num_bits: int, narrow_range: bool
) -> Value:
    """An activation keeps its trained range in a FAKE_QUANT, for the quantizer to read."""
    grid = _Grid.of(b, low, high, num_bits, narrow_range)
    if x.constant or low.rank or not grid.high.constant or grid.high.array() <= grid.low.array():
        return grid.round(b, x)
    bottom = grid.low
    if narrow_range:
        # LiteRT has no narrow range: this is the full one, whose lowest step is never reached.
        x, bottom = b.MAXIMUM(x, grid.low), b.SUB(grid.low, grid.step)
    limits = {"min": float(bottom.array()), "max": float(grid.high.array())}
    return b.FAKE_QUANT(x, num_bits=num_bits, **limits)


@lowers("FakeQuantWithMinMaxVarsGradient", "FakeQuantWithMinMaxVarsPerChannelGradient")
def fake_quant_grad(
    b: Builder, dy: Value, x: Value, low: Value, high: Value, *, num_bits: int, narrow_range: bool
) -> list[Value]:
    grid = _Grid.of(b, low, high, num_bits, narrow_range)
    below = b.LESS(x, b.where(grid.is_unset, -np.inf, grid.low))
    above = b.GREATER(x, b.where(grid.is_unset, np.inf, grid.high))
    axes = list(range(x.rank - low.rank))
    ends = [b.where(side, dy, 0) for side in (below, above)]
    dx = b.where(b.LOGICAL_OR(below, above), 0, dy)
    return [dx, *(b.SUM(end, axes) if axes else end for end in ends)]


@lowers("FakeQuantWithMinMaxArgs", limits=_TIES)
@lowers("FakeQuantWithMinMaxArgsGradient")
def with_stated_range(
    b: Builder, *inputs: Value, min: float, max: float, num_bits: int, narrow_range: bool
) -> Value:
    operands = *inputs, b.const(min, F32), b.const(max, F32)
    if len(inputs) == 1:
        return fake_quant(b, *operands, num_bits=num_bits, narrow_range=narrow_range)
    return fake_quant_grad(b, *operands, num_bits=num_bits, narrow_range=narrow_range)[0]
