"""Balancing a tied head without samples, by the gains of the normalization ahead of it."""

from __future__ import annotations

import numpy as np

from converter.ir import Array, Node, Value
from converter.ir.types import F32
from converter.ops import Trait, is_op
from converter.quantize.algorithms.balancing import excess_over_median
from converter.quantize.schemes.weights import inputs_of

# The extra op is worth its time where some gain is this many times the typical one.
_LEAST_EXCESS = 4


def presumed_factors(layer: Node) -> Array | None:
    """Half of each excess moves into the weights. Layers that share those get the same factors.

    Ahead of other layers, uneven factors may well be what makes the channels even.
    """
    is_tied = any(user.op == "GATHER" for user in layer.operands[1].users)
    inputs = inputs_of(layer.operands[1]) if is_tied else []
    gains = _gains(inputs[0]) if inputs else None
    if gains is None or not np.isfinite(gains).all():
        return None
    excess = excess_over_median(np.abs(gains))
    return np.sqrt(excess).astype(F32) if excess.max() >= _LEAST_EXCESS else None


def _gains(x: Value) -> Array | None:
    """The constant by which each channel was last multiplied, but for offsets and moves."""
    channels = x.shape[-1]
    while (node := x.producer) and (x.type.dims or ())[-1:] == (channels,):
        stored = [each for each in node.operands if each.constant]
        if node.op == "MUL" and stored and stored[0].type.size == channels:
            return stored[0].array().reshape(-1)
        if not (is_op(node, Trait.MOVES_DATA) or (node.op == "ADD" and stored)):
            break
        x = next((each for each in node.operands if not each.constant), node.operands[0])
    return None
