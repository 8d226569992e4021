"""Layers that multiply in static int8, among ops that stay in float.

A transformer's residual stream has a few channels that are a hundred times wider than the rest,
so no one scale serves it. Here each layer's input is balanced and each channel of its result gets
a range of its own, by float ops that cost little beside the product.
"""

from __future__ import annotations

import numpy as np

from converter.ir import Node
from converter.ir.types import F32, I8
from converter.quantize.algorithms.balancing import InputRounding, presumed_extremes, typical
from converter.quantize.algorithms.rounding import Rounder
from converter.quantize.applying.treatments import ChannelMap, Treatment
from converter.quantize.calibration.observations import Calibration
from converter.quantize.calibration.ranges import Ranges
from converter.quantize.modes import INT8_PRODUCTS
from converter.quantize.schemes import overflow, weights
from converter.quantize.schemes.bias import least_weight_scales, stored_bias
from converter.quantize.schemes.encodings import Encoding, Range, Scales
from converter.quantize.schemes.weights import Grid, LayerOperands

# Every channel is near the end of the range, so new inputs pass it far more often than a tensor's.
_INPUT_HEADROOM, _RESULT_HEADROOM = 1.1, 1.25
_UNIT = Encoding.affine(I8, 1 / 127)


def is_product(node: Node) -> bool:
    """Whether the node is a layer whose stored weights mix all the channels of its input."""
    layer = LayerOperands.of(node)
    is_stored = layer and layer.weights.constant and node.op in ("FULLY_CONNECTED", "CONV_2D")
    return bool(layer and is_stored and (layer.x.type.dims or ())[-1:] == layer.weights.shape[-1:])


def as_product(
    node: Node, calibration: Calibration, ranges: Ranges, rounder: Rounder
) -> Treatment | None:
    """None where the samples say too little, or the kernel could overflow."""
    layer, count = LayerOperands.of(node), overflow.term_count(node)
    assert layer
    seen, results = (calibration.channels.get(value) for value in (layer.x, node.out))
    if not (seen and results and seen.is_telling and results.is_telling) or overflow.is_deep(count):
        return None
    rounded = rounder.rounded(node, Grid(8, axis=0), InputRounding.WHOLE)
    treatment = Treatment(INT8_PRODUCTS).with_weights(node, rounded, seen.mean)
    factors, is_centred = rounded.balance
    low, high = (
        end * _INPUT_HEADROOM / (1 if factors is None else factors)
        for end in presumed_extremes(seen, seen.mean if is_centred else 0)
    )
    x = Encoding.covering(Range(float(low.min()), float(high.max())), I8)

    low, high = (end.clip(*ranges.of(node.out, node)) for end in (results.low, results.high))
    middles, reaches = (high + low) / 2, (high - low) / 2
    gains = (np.maximum(reaches, typical(reaches)) * _RESULT_HEADROOM).astype(F32)
    bias = ((stored_bias(layer) if treatment.bias is None else treatment.bias) - middles) / gains
    scales = np.array(rounded.quantization.scales) / gains
    # The weights of a unit that has none are zeros at any scale.
    least = least_weight_scales(bias, x)
    if (coarse := np.flatnonzero(scales < least)).size:
        if rounded.integers.load()[coarse].any():
            return None
        scales = np.maximum(scales, least)
    step = float(scales.max())
    if _UNIT.scale <= overflow.least_result_scale(node, {0: x}, step, 127 * step * count):
        return None
    return treatment._replace(
        weights={1: weights.symmetric(scales, 0)},
        scales=Scales({0: x}, {0: _UNIT}),
        bias=bias,
        after=ChannelMap(gains, middles.astype(F32)),
    )
