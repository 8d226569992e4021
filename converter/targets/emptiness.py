"""Keeping the kernels that fail on an empty axis from meeting one, as when nothing is detected.

A guard pads the axis, and trims the result to match. It copies both, so it is left out where an
ordinary network would pay for it on every call, and the worst that an empty input does is to make
the call fail. docs/targets.md lists those cases.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from converter.compose.layout import pad
from converter.ir import Dim, Node, Program, Sym, Value
from converter.ir.dims import is_broadcast_of, is_size, may_be_zero
from converter.ir.types import F32, STRING
from converter.options import Options
from converter.rewrite.builder import Builder, Size
from converter.targets.repairs.layouts import LAYOUTS
from converter.targets.size_sources import SizeSources


class _Axis(NamedTuple):
    """An operand's axis on which the kernel fails when it is empty."""

    operand: int
    axis: int
    # The result's axis that is empty with it. None for one that is summed over.
    in_result: int | None


class _Guard(NamedTuple):
    # These always gain an element, so that LiteRT can work out all sizes ahead of a call.
    extended: Sequence[_Axis] = ()
    # These gain one only where they have none, since it would be dear or change the result.
    stretched: Sequence[_Axis] = ()
    filler: float | None = None


def guard_empty_axes(program: Program, options: Options) -> None:
    guards = _GUARDS | (_QUANTIZED_GUARDS if options.is_quantized else {})
    guards |= _INT4_GUARDS if options.quantize == "weights-int4" else {}
    sources = SizeSources(program)
    for node in list(program.nodes):
        types = [x.type for x in (*node.operands, *node.outputs)]
        if any(type.dims is None or type.dtype == STRING or type.quantization for type in types):
            continue
        b = Builder.at(program, node)
        if node.op in guards:
            _pad_and_trim(b, node, guards[node.op](node, sources))
        elif node.op in ("CONV_3D_TRANSPOSE", "TRANSPOSE_CONV"):
            _spread_zeros(b, node, sources)
        elif node.op in _NEEDS_SLICES and _NEEDS_SLICES[node.op](node, sources):
            slices = LAYOUTS[node.op](b, node)
            assert isinstance(slices, Value | list)
            _replace(b, node, [slices] if isinstance(slices, Value) else slices)


def _pad_and_trim(b: Builder, node: Node, guard: _Guard) -> None:
    extended, stretched = (
        [each for each in axes if may_be_zero(node.operands[each.operand].shape[each.axis])]
        for axes in (guard.extended, guard.stretched)
    )
    if not (extended or stretched):
        return
    widths: list[list[tuple[Size, Size]]] = [[(0, 0)] * x.rank for x in node.operands]
    dims = list(node.out.shape)
    for operand, axis, in_result in extended:
        widths[operand][axis] = (0, 1)
        if in_result is not None:
            dims[in_result] += 1
    # By the result's axis: factors that are 1, or 0 for an empty axis.
    fillings: dict[int, list[Value]] = {}
    for operand, axis, in_result in stretched:
        is_filled = b.MINIMUM(b.dim(node.operands[operand], axis), 1)
        widths[operand][axis] = (0, b.SUB(1, is_filled))
        if in_result is not None:
            fillings.setdefault(in_result % len(dims), []).append(is_filled)
            dims[in_result] = Sym()
    padded = (pad(b, x, each, guard.filler) for x, each in zip(node.operands, widths, strict=True))
    operands = [x and next(padded) for x in node.inputs]
    result = b.like(node, *operands, out=node.out.type.with_shape(dims))
    for each in extended:
        result = result if each.in_result is None else b.slice(result, each.in_result, None, -1)
    if fillings:
        sizes = [b.product([n, *fillings.get(axis, ())]) for axis, n in enumerate(b.dims(result))]
        result = b.SLICE(result, [0] * len(dims), b.vector(sizes))
    _replace(b, node, [result])


def _spread_zeros(b: Builder, node: Node, sources: SizeSources) -> None:
    """A transposed convolution is told its result's sizes, which must not be 0 either."""
    sizes, weights, x, *bias = node.inputs
    assert sizes and x
    axes = [axis for axis in guarded_axes(x, sources) if may_be_zero(x.shape[axis])]
    if not axes:
        return
    widths = [
        (0, b.SUB(1, b.MINIMUM(b.dim(x, at), 1)) if at in axes else 0) for at in range(x.rank)
    ]
    dims = [Sym() if at in axes else dim for at, dim in enumerate(node.out.shape)]
    operands = b.MAXIMUM(sizes, 1), weights, pad(b, x, widths), *bias
    result = b.like(node, *operands, out=node.out.type.with_shape(dims))
    _replace(b, node, [b.SLICE(result, [0] * x.rank, sizes)])


def _replace(b: Builder, node: Node, results: Sequence[Value]) -> None:
    for old, new in zip(node.outputs, results, strict=True):
        new.type, new.name = old.type, old.name
        b.graph.replace_uses(old, new)
    b.graph.remove(node)


def _softmax(node: Node, sources: SizeSources) -> _Guard:
    """The kernels read the first element of each row, which kills the process.

    Self-attention has no rows where it has no columns, so there the call only fails.
    """
    *rows, columns = node.operands[0].shape
    is_square = any(isinstance(dim, Sym) and _is_empty_with(dim, columns) for dim in rows)
    if is_square and not _is_at_risk(node, sources, columns):
        return _Guard()
    return _Guard([_Axis(0, -1, -1)], filler=-math.inf)


def _is_at_risk(node: Node, sources: SizeSources, dim: Dim) -> bool:
    """Anything but the length of an input's sequence, behind a layer with weights."""
    return dim in sources.by_data or dim in sources.leading or node.out not in sources.learned


def _is_empty_with(dim: Sym, other: Dim) -> bool:
    """Whether it is at most the other, or what a mask was broadcast against to give that."""
    return is_size(other - dim) or is_broadcast_of(other, dim)


def _matmul(node: Node, sources: SizeSources) -> _Guard:
    """XNNPACK refuses empty matrices, and an empty batch of them."""
    x, y = node.operands
    rows, x_inner = (-1, -2) if node.options["adj_x"] else (-2, -1)
    y_inner, columns = (-1, -2) if node.options["adj_y"] else (-2, -1)
    is_at_risk = functools.partial(_is_at_risk, node, sources)
    sides = [_Axis(0, rows, -2)] * is_at_risk(x.shape[rows])
    sides += [_Axis(1, columns, -1)] * is_at_risk(y.shape[columns])
    inner = x.shape[x_inner], y.shape[y_inner]
    if all(map(may_be_zero, inner)) and any(map(is_at_risk, inner)):
        sides += [_Axis(0, x_inner, None), _Axis(1, y_inner, None)]
    batches = [
        axis
        for at, operand in enumerate(node.operands)
        for axis in _by_data(node, sources, range(-operand.rank, -2), at)
    ]
    return _Guard(sides, batches)


def _batched(node: Node, sources: SizeSources) -> _Guard:
    """XNNPACK gives the result of an empty batch an arbitrary height and width."""
    return _Guard(stretched=list(_by_data(node, sources, [0])))


def _windowed(node: Node, sources: SizeSources) -> _Guard:
    return _Guard(stretched=[_Axis(0, at, at) for at in guarded_axes(node.operands[0], sources)])


def guarded_axes(x: Value, sources: SizeSources) -> list[int]:
    """The kernels also refuse an empty sequence: an image with one side that data decides."""
    sides = [axis for axis in range(1, x.rank - 1) if x.shape[axis] in sources.by_data]
    return [0] * (x.shape[0] in sources.by_data) + sides * (len(sides) == 1)


def _gather_nd(node: Node, sources: SizeSources) -> _Guard:
    """The kernel refuses to take empty slices."""
    x, indices = node.operands
    depth = indices.shape[-1] if isinstance(indices.shape[-1], int) else x.rank
    return _Guard([_Axis(0, axis, axis) for axis in range(depth - x.rank, 0)])


def _reverse_sequence(node: Node, sources: SizeSources) -> _Guard:
    """The kernel reads the first length of even an empty batch, which kills the process."""
    batch = node.options["batch_dim"]
    if not all(map(may_be_zero, (node.operands[0].shape[batch], node.operands[1].shape[0]))):
        return _Guard()
    return _Guard([_Axis(0, batch, batch), _Axis(1, 0, None)])


def _position_of_extreme(node: Node, sources: SizeSources) -> _Guard:
    """LiteRT prepares even a loop that never runs, and this kernel then refuses an empty axis."""
    x, axis = node.operands
    if node.graph not in sources.loop_bodies or not axis.constant or x.dtype.kind not in "fi":
        return _Guard()
    limits = None if x.dtype.kind == "f" else np.iinfo(x.dtype)
    low, high = (limits.min, limits.max) if limits else (-math.inf, math.inf)
    return _Guard([_Axis(0, axis.ints()[0], None)], filler=low if node.op == "ARG_MAX" else high)


def _quantized_sum(node: Node, sources: SizeSources) -> _Guard:
    """LiteRT leaves a sum of nothing unwritten."""
    x, axes = node.operands
    if x.dtype != F32 or not (axes.constant and x.rank):
        return _Guard()
    return _Guard([_Axis(0, axis, None) for axis in {axis % x.rank for axis in axes.ints()}])


def _dense_with_blocks(node: Node, sources: SizeSources) -> _Guard:
    """The builtin kernel takes no rows for no columns, and refuses those."""
    x = node.operands[0]
    is_by_row = x.shape[:-1] == node.out.shape[:-1]
    return _Guard(stretched=list(_by_data(node, sources, range(x.rank - 1) if is_by_row else ())))


def _by_data(
    node: Node, sources: SizeSources, axes: Iterable[int], operand: int = 0
) -> Iterator[_Axis]:
    shape = node.operands[operand].shape
    return (_Axis(operand, axis, axis) for axis in axes if shape[axis] in sources.by_data)


def _reverses_empty_rows(node: Node, sources: SizeSources) -> bool:
    """The kernel takes them for rows of one element, and corrupts memory."""
    x, axes = node.operands
    flipped = {axis % x.rank for axis in axes.ints("the list of axes")} if x.rank else set()
    later = set(range(min(flipped, default=x.rank), x.rank)) - flipped
    return any(may_be_zero(x.shape[axis]) for axis in later)


def _unpacks_nothing(node: Node, sources: SizeSources) -> bool:
    """The kernel refuses an empty tensor, such as the boxes of an image without any."""
    (x,) = node.operands
    return any(
        may_be_zero(dim) and (dim in sources.by_data or x not in sources.learned) for dim in x.shape
    )


_GUARDS: dict[str, Callable[[Node, SizeSources], _Guard]] = {
    "BATCH_MATMUL": _matmul,
    "GATHER_ND": _gather_nd,
    "REVERSE_SEQUENCE": _reverse_sequence,
    **dict.fromkeys(["ARG_MAX", "ARG_MIN"], _position_of_extreme),
    **dict.fromkeys(["LOG_SOFTMAX", "SOFTMAX"], _softmax),
    **dict.fromkeys(["DEPTH_TO_SPACE", "SPACE_TO_DEPTH"], _batched),
    **dict.fromkeys(["AVERAGE_POOL_2D", "MAX_POOL_2D"], _windowed),
    **dict.fromkeys(["CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D"], _windowed),
}
_QUANTIZED_GUARDS = {"SUM": _quantized_sum}
_INT4_GUARDS = {"FULLY_CONNECTED": _dense_with_blocks}
# Where one of these holds, strided slices take the op's place.
_NEEDS_SLICES = {"REVERSE_V2": _reverses_empty_rows, "UNPACK": _unpacks_nothing}
