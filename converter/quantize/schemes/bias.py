"""A layer's bias. In integers, its scale is that of the input times that of the weights."""

from __future__ import annotations

import numpy as np

from converter.ir import Array, Constant, Quantization
from converter.ir.types import I16, I32, I64
from converter.quantize.schemes.encodings import Encoding
from converter.quantize.schemes.weights import LayerOperands, symmetric
from converter.runtime.quantized.affine import quantize

# Half of what int32 holds is for the sum of products, and a little for correcting the bias.
_LARGEST_BIAS = 2**30 - 2**26


def stored_bias(layer: LayerOperands) -> Array:
    """Zeros where there is none."""
    units = layer.weights.shape[layer.axis]
    assert isinstance(units, int)
    return layer.bias.array().reshape(-1).astype(np.float64) if layer.bias else np.zeros(units)


def least_weight_scales(bias: Array, x: Encoding) -> Array:
    """With finer weights, as a near-dead channel's would be, the bias would overflow."""
    return np.asarray(np.abs(bias) / (x.scale * _LARGEST_BIAS))


def integer_bias(bias: Array, x: Encoding, weights: Quantization) -> tuple[Constant, Quantization]:
    quantization = symmetric(np.array(weights.scales) * x.scale)
    return Constant.of(quantize(bias, quantization, I64 if x.dtype == I16 else I32)), quantization
