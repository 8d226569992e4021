"""What may become of one node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from converter.ir import Array, Node, Quantization
from converter.ir.types import F32
from converter.quantize.algorithms.rounding import Rounded
from converter.quantize.schemes.bias import stored_bias
from converter.quantize.schemes.encodings import Scales
from converter.quantize.schemes.weights import LayerOperands


class ChannelMap(NamedTuple):
    """`x * factors + offsets` in float, along the last axis, or whichever step there is."""

    factors: Array | None = None
    offsets: Array | None = None


class Treatment(NamedTuple):
    mode: str
    # Why the node is more precise than the model's mode.
    reason: str | None = None
    # By position. None stands for float16.
    weights: Mapping[int, Quantization | None] = {}
    # Of a node that computes in integers.
    scales: Scales | None = None
    # Whether the kernel takes the integer weights with float data.
    is_hybrid: bool = False
    # The weights, where the samples had a say in them, and the bias that goes with them.
    rounded: Rounded | None = None
    bias: Array | None = None
    # What is done to a layer's input, and to its result or a table's rows.
    before: ChannelMap | None = None
    after: ChannelMap | None = None
    # By position, what is added to the operands of a float op.
    epsilons: Mapping[int, float] = {}

    @property
    def changes(self) -> bool:
        return bool(self.scales or self.weights)

    def with_weights(self, node: Node, rounded: Rounded, means: Array | None = None) -> Treatment:
        """For a layer. `means` are its input's, which a centred balance subtracts."""
        layer, (factors, is_centred) = LayerOperands.of(node), rounded.balance
        assert layer
        gains = None if factors is None else 1 / factors
        offsets = None
        if is_centred and means is not None:
            offsets = np.asarray(-means * (1 if gains is None else gains), F32)
        correction = rounded.corrections.get(node)
        return self._replace(
            weights={1: rounded.quantization},
            rounded=rounded,
            bias=None if correction is None else stored_bias(layer) + correction,
            before=None if gains is None and offsets is None else ChannelMap(gains, offsets),
        )
