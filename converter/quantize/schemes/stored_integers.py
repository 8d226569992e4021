"""Weights that a model stores in eight bits and casts, which folding has turned into floats."""

from __future__ import annotations

import numpy as np

from converter.ir import Array, Constant, Node, Program, Quantization, Value
from converter.ir.types import F32, I8, U8
from converter.ir.walk import reachable
from converter.rewrite.builder import Builder
from converter.rewrite.driver import apply_rules
from converter.rewrite.patterns import ACTIVATION, Const, Op, Rewrite, rule
from converter.runtime.quantized.affine import dequantize, quantize
from converter.targets import Target

# Fewer save less than their scales and an extra op cost.
_FEWEST, _FEWEST_FOR_SCALE = 1024, 16
# In steps: how far float arithmetic may have moved a weight from its grid.
_SLACK = 2e-4


def comes_from_bytes(data: Constant) -> bool:
    if data.dtype != F32 or data.size < _FEWEST:
        return False
    sources = [each for each in reachable([data], lambda x: x.parents) if not each.parents]
    return 2 * sum(each.size for each in sources if each.dtype in (I8, U8)) >= data.size


def restore_integers(program: Program, target: Target) -> None:
    """Store them as int8 again, and have the runtime make the same floats as it loads them."""
    if target.has_xnnpack and _from_bytes(program):
        apply_rules(program, [add_offsets_apart])
    for value in _from_bytes(program):
        if grid := _grid(value.array()):
            _replace(program, target, value, grid)


def _from_bytes(program: Program) -> list[Value]:
    values = dict.fromkeys(x for node in program.nodes for x in node.operands)
    return [value for value in values if value.constant and comes_from_bytes(value.constant)]


@rule(
    Op(("FULLY_CONNECTED", "CONV_2D"), "x", Const("weights"), activated=True),
    Op("GATHER", Const("weights"), "x", axis=0, batch_dims=0),
)
def add_offsets_apart(b: Builder, node: Node, x: Value, weights: Value) -> Rewrite:
    """A zero point is whole. What is left of an offset adds a multiple of the inputs' sum."""
    assert weights.constant
    if not comes_from_bytes(weights.constant) or _grid(array := weights.array()):
        return None
    is_grouped = node.op == "CONV_2D" and x.shape[-1] != weights.shape[-1]
    offsets = None if is_grouped else _offsets(array)
    if offsets is None:
        return None
    whole = b.SUB(weights, offsets)
    if node.op == "GATHER":
        picked = b.like(node, offsets, x) if offsets.size > 1 else offsets.item()
        return b.ADD(b.like(node, whole, x), picked)
    plain = {ACTIVATION: "NONE"}
    sums = b.like(node, x, np.ones_like(array[:1]), np.zeros(1, F32), **plain)
    product = b.like(node, x, whole, *node.inputs[2:], **plain)
    return b.ADD(product, b.MUL(sums, offsets.ravel()), **{ACTIVATION: node.options[ACTIVATION]})


def _offsets(weights: Array) -> Array | None:
    """The value nearest zero, of the tensor or else of each unit, if the rest lie on its grid."""
    for rows in (weights.reshape(1, -1), weights.reshape(len(weights), -1)):
        nearest = np.take_along_axis(rows, np.abs(rows).argmin(axis=1, keepdims=True), 1)
        offsets: Array = nearest.reshape(-1, *[1] * (weights.ndim - 1))
        if rows.shape[1] >= _FEWEST_FOR_SCALE and _grid(weights - offsets):
            return offsets
    return None


def _replace(program: Program, target: Target, value: Value, grid: Quantization) -> None:
    data = value.constant
    assert data
    integers = Constant.derived(
        ("quantize", grid), [data], I8, data.shape, lambda array: quantize(array, grid, I8)
    )
    for graph in program.graphs:
        floats = Value(value.type)
        first = next((node for node in graph.nodes if value in node.inputs), None)
        node = Node("DEQUANTIZE", [program.constant(integers, grid)], [floats], {})
        if first and not any(refusal(node) for refusal in target.refusals):
            node.source = first.source
            graph.insert(node, first)
            graph.replace_uses(value, floats)


def _grid(weights: Array) -> Quantization | None:
    """One that holds every weight: for the whole tensor, or else for each index of an axis."""
    if not np.isfinite(weights).all():
        return None
    axes = [
        axis for axis, size in enumerate(weights.shape) if size * _FEWEST_FOR_SCALE <= weights.size
    ]
    for axis in (None, *axes):
        moved = weights[None] if axis is None else np.moveaxis(weights, axis, 0)
        if found := _steps(moved.reshape(len(moved), -1)):
            scales, zero_points = found
            grid = Quantization(tuple(scales.tolist()), tuple(zero_points.tolist()), axis or 0)
            errors = np.abs(dequantize(quantize(weights, grid, I8), grid) - weights)
            if (errors <= 1e-6 * np.abs(weights) + _SLACK * scales.min()).all():
                return grid
    return None


def _steps(rows: Array) -> tuple[Array, Array] | None:
    """Each row's scale and zero point, if 255 steps or fewer span its values and zero."""
    low, high = rows.min(axis=1, initial=0), rows.max(axis=1, initial=0)
    spans = np.where(high > low, high.astype(np.float64) - low, 1)
    some = np.column_stack([low, rows[:, :: max(rows.shape[1] // 251, 1)]]) / spans[:, None]
    counts, pending = np.zeros(len(rows)), np.arange(len(rows))
    for count in range(255, 0, -1):
        multiples = some[pending] * count
        fits = np.abs(multiples - np.rint(multiples)).max(axis=1) < _SLACK
        counts[pending[fits]], pending = count, pending[~fits]
    if pending.size:
        return None
    first, last = np.rint(low / spans * counts), np.rint(high / spans * counts)
    zero_points = np.clip(0, -128 - first, 127 - last)
    return (spans / counts).astype(F32), zero_points.astype(int)
