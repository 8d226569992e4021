"""The integer bias of a layer, whose scale is that of its input times that of its weights."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from converter.ir import Array, Constant, Node, Quantization, Value
from converter.ir.types import F32, I8, I16, I32, I64
from converter.quantize.encodings import Encoding
from converter.quantize.statistics import ChannelStatistics
from converter.quantize.weights import LayerOperands, by_channel, symmetric
from converter.runtime.quantized.affine import dequantize, quantize

# Half of what int32 holds, which leaves the other half for the sum of products.
_LARGEST_BIAS = 2**30
# A mean over fewer rows says more about the samples than about the data.
_FEWEST_ROWS = 32


def least_weight_scales(layer: LayerOperands, x: Encoding) -> Array:
    """With finer weights, as a near-dead channel's would be, the bias would overflow."""
    bias = layer.bias.array().reshape(-1) if layer.bias else np.zeros(1)
    return np.abs(bias.astype(np.float64)) / (x.scale * _LARGEST_BIAS)


def input_means(
    node: Node, layer: LayerOperands, seen: Mapping[Value, ChannelStatistics]
) -> Array | None:
    """What each weight is multiplied by on average, where that is known."""
    channels, kernel = seen.get(layer.x), layer.weights.shape
    if channels is None or channels.rows < _FEWEST_ROWS or len(channels.mean) != kernel[-1]:
        return None
    if node.op == "FULLY_CONNECTED":
        return channels.mean
    # Padding makes up much of what a wide window sees, and a transposed one skips most weights.
    sizes = zip(layer.x.type.sizes or (), layer.weights.type.sizes or (), strict=True)
    is_padded = any(0 <= size < taps for size, taps in list(sizes)[1:3])
    is_dilated = any(node.options.get(f"dilation_{side}_factor", 1) > 1 for side in "hw")
    return None if is_padded or is_dilated or node.op == "TRANSPOSE_CONV" else channels.mean


def integer_bias(
    layer: LayerOperands, x: Encoding, weights: Quantization, means: Array | None
) -> tuple[Constant, Quantization]:
    """With `means`, the bias also cancels the average error of the rounded weights."""
    assert layer.bias and layer.bias.constant
    dtype = I64 if x.dtype == I16 else I32
    quantization = symmetric(np.array(weights.scales) * x.scale)

    def compute(bias: Array, kernel: Array | None = None) -> Array:
        if kernel is not None and means is not None:
            error = dequantize(quantize(kernel, weights, I8), weights)
            error -= kernel
            error *= means.astype(F32)
            bias = bias.reshape(-1) - by_channel(error, layer.axis).sum(axis=1)
        return quantize(bias.reshape(-1), quantization, dtype)

    parents = [layer.bias.constant]
    if means is not None and layer.weights.constant:
        parents.append(layer.weights.constant)
    step = ("bias", x, weights, means is None or means.tobytes())
    return Constant.derived(step, parents, dtype, [parents[0].size], compute), quantization
