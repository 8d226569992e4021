"""Where each op keeps its weights, and rounding them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from converter.ir import Array, Constant, DType, Node, Quantization, Value
from converter.ir.types import F16, F32, I8
from converter.ops import SPECS, Quant
from converter.runtime.quantized.affine import quantize

BLOCK_SIZE = 32
# The shares of the full range that are tried.
_INT4_SHARES = np.array([1, 0.92, 0.83, 0.72, 0.58], F32).reshape(-1, 1, 1)
# The scale of weights that are all zero. Any would do; this one keeps multipliers in range.
_SMALLEST_SCALE = 1e-12


class LayerOperands(NamedTuple):
    """Of an op that has an integer kernel for weights and a bias."""

    x: Value
    weights: Value
    bias: Value | None
    # Of the weights' output channels.
    axis: int

    @classmethod
    def of(cls, node: Node) -> LayerOperands | None:
        spec = SPECS.get(node.op)
        if spec is None or spec.channel_axis is None or spec.quant is not Quant.RESCALES:
            return None
        x, weights = node.operands[spec.input], node.operands[1]
        return cls(x, weights, spec.bias_of(node), spec.channel_axis)


class Grid(NamedTuple):
    """How weights are stored: with one scale, one for each index of an axis, or one a block."""

    bits: int
    axis: int | None = None
    block_size: int | None = None

    def quantization(self, scales: Array) -> Quantization:
        return symmetric(scales, self.axis, None if self.bits == 8 else self.bits, self.block_size)


def layers_of(weights: Value) -> list[Node]:
    """The layers that have these weights."""
    return [node for node, at in weights.uses if at == 1 and LayerOperands.of(node)]


def inputs_of(weights: Value) -> list[Value]:
    """What those layers read, if a column of the weights meets each of its channels."""
    layers = [node for node in layers_of(weights) if node.op != "DEPTHWISE_CONV_2D"]
    inputs = dict.fromkeys(node.operands[SPECS[node.op].input] for node in layers)
    fit = all((x.type.dims or ())[-1:] == weights.shape[-1:] for x in inputs)
    return list(inputs) if fit else []


def stored_weights(node: Node) -> dict[int, Constant]:
    """The node's weights that are float constants, by position."""
    positions = SPECS[node.op].weights if node.op in SPECS else ()
    return {
        position: value.constant
        for position, value in enumerate(node.inputs)
        if position in positions and value and value.constant and value.dtype == F32
    }


def is_table(node: Node) -> bool:
    return node.op == "GATHER" and bool(stored_weights(node))


def is_lookup(node: Node) -> bool:
    """Whether the node picks rows of a matrix, which may then each have a scale."""
    if node.op != "GATHER" or node.options["batch_dims"]:
        return False
    table, ids = node.operands
    is_matrix = len(table.type.dims or ()) == 2
    return is_matrix and node.options["axis"] in (0, -2) and ids.type.dims is not None


def by_channel(weights: Array, axis: int | None) -> Array:
    """One row for each scale."""
    if axis is None:
        return weights.reshape(1, -1)
    return np.moveaxis(weights, axis, 0).reshape(weights.shape[axis], -1)


def magnitudes(rows: Array) -> Array:
    largest: Array = np.maximum(rows.max(axis=1, initial=0), -rows.min(axis=1, initial=0))
    return largest


def absolute_sums(weights: Array, axis: int | None) -> Array:
    return np.asarray(np.abs(by_channel(weights, axis)).sum(axis=1, dtype=np.float64))


def holds_ids(table: Array) -> bool:
    """Whole numbers stand for something, such as a class, and a near miss is another thing."""
    parts = (np.asarray(table.flat[:256]), table)
    return all(np.array_equal(part, np.rint(part)) for part in parts) and bool(table.any())


def int8_scales(weights: Array, axis: int | None) -> Array:
    return np.maximum(magnitudes(by_channel(weights, axis)) / 127, _SMALLEST_SCALE)


def trained_scales(weights: Array, axis: int | None) -> Array:
    """The steps to which training rounded the weights, whose largest need not be the 127th."""
    scales = int8_scales(weights, None)
    rows = by_channel(weights, axis)
    whole = _steps(by_channel(weights, None), scales)
    if whole > 0:
        return whole
    scales = int8_scales(weights, axis)
    steps = _steps(rows, scales)
    return np.where(steps > 0, steps, scales)


def _steps(rows: Array, scales: Array) -> Array:
    """For each row, the finest step of which all its values are multiples, or 0."""
    some = rows[:, :: max(rows.shape[1] // 256, 1)] / scales[:, None]
    steps = np.zeros_like(scales)
    for levels in range(1, 128):
        multiples = some * (levels / 127)
        fits = np.abs(multiples - np.rint(multiples)).max(axis=1) < 2e-3
        steps[fits] = scales[fits] * 127 / levels
    return steps


def scales_for(weights: Array, grid: Grid, importance: Array | None = None) -> Array:
    """`importance` says, for each index of the last axis, how much an error there counts."""
    if grid.bits == 8:
        return int8_scales(weights, grid.axis)
    rows = by_channel(weights, 0 if grid.block_size else grid.axis)
    costs = np.ones(1) if importance is None else importance + 0.1 * np.median(importance) + 1e-30
    costs = np.resize(costs / costs.mean(), rows.shape[1]).astype(F32)
    scales = _int4_scales(rows, costs.reshape(-1, grid.block_size or rows.shape[1]))
    return _exact_in_halves(scales) if grid.block_size else scales


def _int4_scales(rows: Array, costs: Array) -> Array:
    """The scales that lose least. With 16 levels, it pays to clip the extremes."""
    scales = np.empty((len(rows), len(costs)), F32)
    # A slice at a time, so that the trials stay in the cache.
    count = max(2**15 // rows.shape[1], 1)
    for start in range(0, len(rows), count):
        some = rows[start : start + count].reshape(-1, *costs.shape)
        widest = np.maximum(some.max(axis=2) / 7, -some.min(axis=2) / 8)
        trials = np.maximum(widest * _INT4_SHARES, _SMALLEST_SCALE)
        errors = some / trials[..., None]
        errors -= np.rint(errors).clip(-8, 7)
        losses = np.einsum("trbc,bc->trb", np.square(errors, out=errors), costs) * trials**2
        scales[start : start + count] = np.take_along_axis(trials, losses.argmin(axis=0)[None], 0)
    return scales.reshape(-1)


def _exact_in_halves(scales: Array) -> Array:
    """Files hold the scales of blocks as float16, and XNNPACK as bfloat16."""
    fractions, exponents = np.frexp(scales)
    scales = np.ldexp(np.rint(fractions * 2**8), exponents - 8)
    return np.asarray(np.clip(scales, np.finfo(F16).smallest_normal, 2.0**15))


def symmetric(
    scales: Array, axis: int | None = None, bits: int | None = None, block_size: int | None = None
) -> Quantization:
    stored = tuple(np.asarray(scales, F32).reshape(-1).tolist())
    axis = axis if axis and len(stored) > 1 else 0
    return Quantization(stored, (0,) * len(stored), axis, bits, block_size)


def rounded(weights: Constant, quantization: Quantization, dtype: DType = I8) -> Constant:
    return Constant.derived(
        ("quantize", quantization, dtype),
        [weights],
        dtype,
        weights.shape,
        lambda array: quantize(array, quantization, dtype),
    )


def scaled(weights: Constant, factors: Array) -> Constant:
    shape = np.broadcast_shapes(weights.shape, factors.shape)
    step = ("scale", factors.shape, factors.tobytes())
    return Constant.derived(step, [weights], F32, shape, lambda array: array * factors)


def halved(weights: Constant) -> Constant:
    return Constant.derived("float16", [weights], F16, weights.shape, lambda x: x.astype(F16))
