"""Giving every tensor of the integer ops an encoding, within what their kernels demand."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from converter.ir import DType, Node, Value
from converter.ir.graph import RETURN
from converter.ir.types import F32, I8
from converter.ops import SPECS, Quant, Trait, is_op
from converter.quantize.calibration.ranges import Ranges
from converter.quantize.schemes.encodings import Encoding, Range, Scales, least_error_range
from converter.quantize.schemes.overflow import least_result_scale
from converter.quantize.schemes.trained import trained_quantization
from converter.quantize.schemes.weights import LayerOperands

# A tensor with other readers is converted, rather than given a range this many times its own.
_MOST_WIDENING = 4
# Keeps a scale clear of its limit, whatever float32 rounds it to.
_CLEARANCE = 1.01
# XNNPACK adds only operands whose step is at least a 1024th of the result's.
_FINEST_ADDEND = 2**-9


def activations(node: Node) -> dict[int, Value]:
    """The operands that an integer kernel takes in the type of its activations, by position."""
    layer = LayerOperands.of(node)
    if layer is None:
        data = ((each, node.inputs[each]) for each in SPECS[node.op].data_positions(node))
        return {position: value for position, value in data if value and value.dtype == F32}
    return {SPECS[node.op].input: layer.x} | ({} if layer.weights.constant else {1: layer.weights})


def results(node: Node) -> dict[int, Value]:
    return {position: value for position, value in enumerate(node.outputs) if value.dtype == F32}


class _Group:
    """Tensors that share one encoding, each with a node that it belongs to."""

    def __init__(self, value: Value, node: Node, span: Range) -> None:
        self.members = [(value, node)]
        self.span = span
        # Set from the start where a kernel or training dictates it.
        self.encoding: Encoding | None = None
        self.merged_into: _Group | None = None

    def accepts(self, other: _Group) -> bool:
        if self.encoding is None or other.encoding is None:
            return self.encoding is None or self.encoding.covers(other.span)
        return self.encoding == other.encoding

    def absorb(self, other: _Group) -> None:
        if len(other.members) > len(self.members):
            other.absorb(self)
        elif other is not self:
            self.members += other.members
            self.span = self.span.hull(other.span)
            self.encoding = self.encoding or other.encoding
            other.merged_into = self


def assign_scales(
    dtypes: Mapping[Node, DType], ranges: Ranges, tables: Mapping[Node, Encoding]
) -> dict[Node, Scales]:
    """`dtypes` holds the integer nodes, in the order in which they run.

    `tables` holds the encodings that lookups must have, to share their table with a layer.
    """
    groups = _Groups(dtypes, ranges)
    for node, encoding in tables.items():
        groups.dictate(node, encoding)
    for node in dtypes:
        groups.constrain(node)
    return {node: groups.scales(node) for node in dtypes}


class _Groups:
    def __init__(self, dtypes: Mapping[Node, DType], ranges: Ranges) -> None:
        self._dtypes = dtypes
        self._ranges = ranges
        self._groups: dict[tuple[Value, DType, Node | None], _Group] = {}

    def dictate(self, node: Node, encoding: Encoding) -> None:
        self._group(node.out, node).encoding = encoding

    def constrain(self, node: Node) -> None:
        spec, dtype = SPECS[node.op], self._dtypes[node]
        if node.op == "FAKE_QUANT":
            self._group(node.out, node).encoding = Encoding(dtype, trained_quantization(node))
        elif spec.fixed_range:
            self._group(node.out, node).encoding = Encoding.dictated(
                Range(*spec.fixed_range), dtype
            )
        if not _keeps_scale(node):
            return
        for value in results(node).values():
            self._group(node.out, node).absorb(self._group(value, node))
        for value in activations(node).values():
            result, operand = self._group(node.out, node), self._group(value, node)
            is_coarsened = result.span.width > _MOST_WIDENING * operand.span.width
            if is_coarsened and len(value.uses) > 1 and not value.constant and not result.encoding:
                continue
            if result.accepts(operand) and operand.accepts(result):
                result.absorb(operand)

    def scales(self, node: Node) -> Scales:
        operands = {} if _keeps_scale(node) else activations(node)
        inputs = {at: self._encoding(value, node) for at, value in operands.items()}
        least = 0 if LayerOperands.of(node) else least_result_scale(node, inputs) * _CLEARANCE
        outputs = {at: self._encoding(value, node, least) for at, value in results(node).items()}
        if _keeps_scale(node):
            return Scales(dict.fromkeys(activations(node), outputs[0]), outputs)
        for position, value in activations(node).items():
            if position == 1 and (LayerOperands.of(node) or self._is_lone_product(node)):
                inputs[position] = Encoding.symmetric(self._ranges.of(value, node), I8)
            elif value.constant and node.op in ("ADD", "SUB"):
                inputs[position] = inputs[position].at_least(outputs[0].scale * _FINEST_ADDEND)
        return Scales(inputs, outputs)

    def _is_lone_product(self, node: Node) -> bool:
        """XNNPACK only takes a symmetric second operand, which costs no op after a float one."""
        source = node.operands[1].producer
        return node.op == "BATCH_MATMUL" and self._dtypes[node] == I8 and source not in self._dtypes

    def _group(self, value: Value, node: Node) -> _Group:
        key = (value, self._dtypes[node], node if value.constant else None)
        group = self._groups.get(key) or _Group(value, node, self._ranges.of(value, node))
        while group.merged_into:
            group = group.merged_into
        self._groups[key] = group
        return group

    def _encoding(self, value: Value, node: Node, least_scale: float = 0) -> Encoding:
        group, dtype = self._group(value, node), self._dtypes[node]
        if group.encoding is None:
            span = self._clipped(group) if dtype == I8 else group.span
            group.encoding = Encoding.covering(span, dtype).at_least(least_scale)
        return group.encoding

    def _clipped(self, group: _Group) -> Range:
        for value, _ in group.members:
            if value.constant or any(map(_needs_peaks, value.users)):
                return group.span
        histograms = [self._ranges.histogram(*member) for member in group.members]
        values, shares = map(np.concatenate, zip(*histograms, strict=True))
        return least_error_range(group.span, values, shares)


def _keeps_scale(node: Node) -> bool:
    return SPECS[node.op].quant is Quant.SAME_SCALE or node.op == "FAKE_QUANT"


def _needs_peaks(node: Node) -> bool:
    """What it reads is never clipped: the largest values are the ones that matter."""
    return node.op in (RETURN, "SOFTMAX", "LOG_SOFTMAX") or is_op(node, Trait.RANKS)
