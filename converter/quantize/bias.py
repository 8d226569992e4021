"""A layer's bias. In integers, its scale is that of the input times that of the weights."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from converter.ir import Array, Constant, Node, Quantization, Value
from converter.ir.types import I16, I32, I64
from converter.quantize.channels import ChannelStatistics
from converter.quantize.encodings import Encoding
from converter.quantize.weights import LayerOperands, symmetric
from converter.runtime.quantized.affine import quantize

# Half of what int32 holds is for the sum of products, and a little for correcting the bias.
_LARGEST_BIAS = 2**30 - 2**26
# A mean over fewer rows says more about the samples than about the data.
_FEWEST_ROWS = 32


def stored_bias(layer: LayerOperands) -> Array:
    """Zeros where there is none."""
    units = layer.weights.shape[layer.axis]
    assert isinstance(units, int)
    return layer.bias.array().reshape(-1).astype(np.float64) if layer.bias else np.zeros(units)


def least_weight_scales(bias: Array, x: Encoding) -> Array:
    """With finer weights, as a near-dead channel's would be, the bias would overflow."""
    return np.asarray(np.abs(bias) / (x.scale * _LARGEST_BIAS))


def input_means(node: Node, seen: Mapping[Value, ChannelStatistics]) -> Array | None:
    """What each weight is multiplied by on average, where that is known and a bias can use it."""
    layer = LayerOperands.of(node)
    if layer is None or (layer.bias and not layer.bias.constant):
        return None
    channels, kernel = seen.get(layer.x), layer.weights.shape
    if channels is None or channels.rows < _FEWEST_ROWS or len(channels.mean) != kernel[-1]:
        return None
    if not np.isfinite(channels.energy).all():
        return None
    if node.op == "FULLY_CONNECTED":
        return channels.mean
    # Padding makes up much of what a wide window sees, and a transposed one skips most weights.
    sizes = zip(layer.x.type.sizes or (), layer.weights.type.sizes or (), strict=True)
    is_padded = any(0 <= size < taps for size, taps in list(sizes)[1:3])
    is_dilated = any(node.options.get(f"dilation_{side}_factor", 1) > 1 for side in "hw")
    return None if is_padded or is_dilated or node.op == "TRANSPOSE_CONV" else channels.mean


def integer_bias(bias: Array, x: Encoding, weights: Quantization) -> tuple[Constant, Quantization]:
    quantization = symmetric(np.array(weights.scales) * x.scale)
    return Constant.of(quantize(bias, quantization, I64 if x.dtype == I16 else I32)), quantization
