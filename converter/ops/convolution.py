"""Convolutions, as matrix products wherever there is one."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Dim, Node, Shape, Sym, Type, Value
from converter.ir.dims import unify
from converter.ir.types import I8, I16
from converter.ops.dense import (
    Layout,
    biased,
    check_bias,
    cost_by_input,
    define_layer,
    layer_dtype,
    states_bias_type,
)
from converter.ops.facts import FLOAT, Quant
from converter.ops.inference import as_shape, ranked, require, unknown_shape
from converter.ops.matrix import TILE_ROWS, Matrix, PackedMatrix, has_small_products
from converter.ops.runs import for_channels, rows_per_run
from converter.ops.spec import Kernel, define
from converter.ops.versions import is_hybrid, is_int4, is_per_channel
from converter.ops.windows import KernelWindow, check_padding

# Elements of patches that fit the cache, beside the weights.
_BLOCK = 2**16
_FEW_CHANNELS = 64
_FEW_OUTPUTS = 256


def _convolved_type(
    node: Node, x: Value, weights: Value, bias: Value | None, window: Shape, channels: Dim
) -> Type:
    batch, *spatial, _ = ranked(x, len(window) + 2)
    check_bias(bias, channels)
    sizes = [size for size in window if isinstance(size, int)]
    if len(sizes) == len(window):
        positions = KernelWindow.of(node, sizes).output_shape(tuple(spatial))
    else:
        positions = unknown_shape(len(window))
    return Type(layer_dtype(x, weights, bias), (batch, *positions, channels))


def _check_multiple(channels: Dim, unit: Dim) -> None:
    if isinstance(channels, int) and isinstance(unit, int) and (not unit or channels % unit):
        raise ConverterError(f"{channels} channels do not divide into groups of {unit}")


def _correlate(x: Array, matrix: Matrix, window: KernelWindow) -> Array:
    """`matrix` has a row for each element of a patch, and a column for each output channel."""
    result = window.result(x, matrix.width)
    # Patches are copied a block at a time, so that they are still in the cache when multiplied.
    most = max(2 * _BLOCK // max(matrix.depth, 1), 4 * matrix.width)
    for block, patches in window.blocks(x, most) if result.size else ():
        target = result[block].reshape(-1, matrix.width)
        matrix.multiply(patches.reshape(len(target), matrix.depth), target)
    return result


def _correlate_by_rows(x: Array, matrices: Sequence[Matrix], window: KernelWindow) -> Array:
    """With a matrix for each row of the window, whose inputs lie together and so need no copy."""
    result = window.result(x, matrices[0].width)
    for block, patches in window.blocks(x, _BLOCK // x.shape[3], TILE_ROWS) if result.size else ():
        for image, total in zip(patches, result[block], strict=True):
            # Neighboring patches overlap, which BLAS does not take. Those of a column do not.
            parts = image.transpose(2, 1, 0, 3, 4).reshape(len(matrices), *total.shape[1::-1], -1)
            matrices[0].multiply(parts[0], total.swapaxes(0, 1))
            term = np.empty_like(total)
            for matrix, part in zip(matrices[1:], parts[1:], strict=True):
                matrix.multiply(part, term.swapaxes(0, 1))
                total += term
    return result


def _is_faster_by_rows(x: Array, window: KernelWindow, width: int) -> bool:
    """Copying patches counts most for few outputs. Summing rows does for few inputs."""
    is_large = x.shape[1] >= TILE_ROWS * window.strides[0] and 4 * x[:1].size >= _BLOCK
    is_narrow = width <= min(window.sizes[1] * x.shape[3], _FEW_OUTPUTS)
    has_rows = max(window.sizes) > 1 and window.dilations[1] == 1
    return is_large and is_narrow and has_rows and has_small_products()


def _conv_type(x: Value, weights: Value, bias: Value | None = None, *, node: Node) -> Type:
    """The weights are (outputs, height, width, inputs of one group)."""
    channels, height, width, depth = ranked(weights, 4, "the weights")
    _check_multiple(ranked(x, 4)[3], depth)
    return _convolved_type(node, x, weights, bias, (height, width), channels)


def _load_conv(weights: Array, node: Node, layout: Layout) -> Kernel:
    window, (width, height, _, depth) = KernelWindow.of(node, weights.shape[1:3]), weights.shape
    columns = weights.reshape(width, math.prod(weights.shape[1:])).T
    groups = functools.cache(lambda count: list(map(layout, np.split(columns, count, 1))))
    rows = functools.cache(lambda: list(map(layout, np.split(columns, height))))
    is_pointwise = max(*window.sizes, *window.strides) == 1

    def apply(x: Array) -> Array:
        if is_pointwise and x.shape[3] == depth:
            return groups(1)[0].multiply(x.reshape(-1, depth)).reshape(*x.shape[:3], width)
        if layout is PackedMatrix and x.shape[3] == depth and _is_faster_by_rows(x, window, width):
            return _correlate_by_rows(x, rows(), window)
        matrices = groups(x.shape[3] // depth)
        if len(matrices) == 1:
            return _correlate(x, matrices[0], window)
        pairs = zip(np.split(x, len(matrices), 3), matrices, strict=True)
        return np.concatenate([_correlate(part, matrix, window) for part, matrix in pairs], 3)

    return apply


def _conv_version(node: Node) -> int:
    x, weights = node.operands[:2]
    if x.dtype == I16 and states_bias_type(node):
        return 8
    if is_int4(weights):
        return 7
    depth = ranked(x, 4)[3]
    if not isinstance(depth, Sym) and depth != weights.shape[3]:
        return 6
    if is_hybrid(x, weights):
        return 5 if is_per_channel(weights) else 2
    return {I8: 3, I16: 4}.get(x.dtype, 1)


def _has_one_group(node: Node) -> bool:
    x, weights = node.operands[:2]
    return x.type.dims is not None and x.shape[3] == weights.shape[3]


def _depthwise_type(x: Value, weights: Value, bias: Value | None = None, *, node: Node) -> Type:
    """The weights are (1, height, width, outputs). LiteRT takes the multiplier from the shapes."""
    one, height, width, channels = ranked(weights, 4, "the weights")
    unify(one, 1)
    _check_multiple(channels, ranked(x, 4)[3])
    return _convolved_type(node, x, weights, bias, (height, width), channels)


def _load_depthwise(weights: Array, node: Node, layout: Layout) -> Kernel:
    window, (_, *sizes, channels) = KernelWindow.of(node, weights.shape[1:3]), weights.shape
    repeated = functools.cache(lambda count: np.tile(weights[0], count))
    scale = for_channels(np.multiply, weights)
    is_shared = min(sizes) == 1 and bool((weights == weights[..., :1]).all())

    def apply(x: Array) -> Array:
        """Several neighboring columns are taken as one run of channels."""
        if channels != x.shape[3]:
            x = x.repeat(channels // x.shape[3], 3)
        if max(*sizes, *window.strides) == 1:
            return scale(x)
        result, stride = window.result(x, channels), window.strides[1]
        if not result.size:
            return result
        width = result.shape[2]
        # With the same taps for all channels, over rows that do not overlap, BLAS can sum them.
        mixes_rows = is_shared and stride == 1 and (sizes[1] == 1 or window.dilations[1] >= width)
        # Under a stride, joining columns takes a copy, which only repays itself for few channels.
        joins = stride == 1 or channels < _FEW_CHANNELS
        count = width if mixes_rows else rows_per_run(width, channels) if joins else 1
        for block, patches in window.blocks(x, 4 * _BLOCK // (channels * stride)):
            leading = (*patches.shape[:2], -1)
            runs = patches.reshape(*leading, count, *sizes, channels).transpose(0, 1, 2, 4, 5, 3, 6)
            runs = runs.reshape(*leading, *sizes, count * channels)
            target = result[block].reshape(*leading, count * channels)
            if mixes_rows:
                rows = runs.reshape(*leading, count * channels)
                np.matmul(weights[..., 0].reshape(1, -1), rows, out=target)
            else:
                np.einsum("nhwijc,ijc->nhwc", runs, repeated(count), out=target)
        return result

    return apply


def _depthwise_version(node: Node) -> int:
    x, weights = node.operands[:2]
    if is_int4(weights):
        return 7
    if is_hybrid(x, weights):
        return 6 if is_per_channel(weights) else 4
    is_dilated = max(node.options["dilation_h_factor"], node.options["dilation_w_factor"]) > 1
    return {I8: 3, I16: 5}.get(x.dtype, 2 if is_dilated else 1)


def _conv_3d_type(x: Value, weights: Value, bias: Value | None = None, *, node: Node) -> Type:
    """The weights are (depth, height, width, inputs, outputs)."""
    *window, depth, channels = ranked(weights, 5, "the weights")
    unify(ranked(x, 5)[4], depth)
    return _convolved_type(node, x, weights, bias, tuple(window), channels)


def _load_conv_3d(weights: Array, node: Node, layout: Layout) -> Kernel:
    window = KernelWindow.of(node, weights.shape[:3])
    matrix = layout(weights.reshape(-1, weights.shape[4]))
    return lambda x: _correlate(x, matrix, window)


_CONV = {"versions": _conv_version, "quant": Quant.RESCALES, "hybrid": _has_one_group}
_DEPTHWISE = {"versions": _depthwise_version, "quant": Quant.RESCALES}
define_layer("CONV_2D", _conv_type, _load_conv, channel_axis=0, **_CONV)
define_layer("DEPTHWISE_CONV_2D", _depthwise_type, _load_depthwise, channel_axis=3, **_DEPTHWISE)
define_layer("CONV_3D", _conv_3d_type, _load_conv_3d, channel_axis=4)


def _spread(x: Array, weights: Array, spatial: Sequence[int], node: Node) -> Array:
    """The gradient of a convolution. The weights are (*window, outputs, inputs)."""
    window, counts = KernelWindow.of(node, weights.shape[:-2]), x.shape[1:-1]
    starts = [before for before, _ in window.paddings(spatial)]
    axes = zip(starts, spatial, counts, window.strides, window.extents, strict=True)
    room = [max(start + size, (n - 1) * step + extent) for start, size, n, step, extent in axes]
    check_padding(spatial, room)
    channels, depth = weights.shape[-2:]
    result, rows = np.zeros((len(x), *room, channels), x.dtype), x.reshape(-1, depth)
    for part, matrix in zip(window.taps(counts), weights.reshape(-1, channels, depth), strict=True):
        result[part] += (rows @ matrix.T).reshape(*x.shape[:-1], channels)
    kept = [slice(start, start + size) for start, size in zip(starts, spatial, strict=True)]
    return np.ascontiguousarray(result[(slice(None), *kept)])


def _transposed(name: str, rank: int, channel_axis: int, **facts: Any) -> None:
    def infer(sizes: Value, weights: Value, x: Value, bias: Value | None = None) -> Type:
        shape, source = as_shape(sizes) or unknown_shape(rank), ranked(x, rank)
        require(len(shape) == rank, f"the output's shape must have {rank} sizes")
        filters = ranked(weights, rank, "the weights")
        unify(source[-1], filters[-1])
        batch, channels = unify(source[0], shape[0]), unify(shape[-1], filters[channel_axis])
        check_bias(bias, channels)
        return Type(layer_dtype(x, weights, bias), (batch, *shape[1:-1], channels))

    def run(
        sizes: Array, weights: Array, x: Array, bias: Array | None = None, *, node: Node
    ) -> Array:
        filters = np.moveaxis(weights, channel_axis, -2)
        return biased(_spread(x, filters, sizes[1:-1].tolist(), node), bias)

    facts |= {"data": slice(1, 4), "weights": (1,), "input": 2, "bias": 3, "step": math.prod}
    define(name, infer, run, dtypes=FLOAT, channel_axis=channel_axis, cost=cost_by_input, **facts)


def _transposed_version(node: Node) -> int:
    if node.operands[2].dtype == I16 and states_bias_type(node):
        return 5
    if node.options["fused_activation_function"] != "NONE":
        return 4
    has_bias = len(node.operands) == 4
    return 3 if has_bias else {I8: 2}.get(node.operands[1].dtype, 1)


# The weights are (outputs, height, width, inputs).
_transposed("TRANSPOSE_CONV", 4, 0, versions=_transposed_version, quant=Quant.RESCALES)
# The weights are (depth, height, width, outputs, inputs).
_transposed("CONV_3D_TRANSPOSE", 5, 3)
