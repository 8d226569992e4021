"""An embedding whose table is also a layer's weights, as a language model's head has."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from converter.ir import Node
from converter.quantize.applying.treatments import ChannelMap, Treatment
from converter.quantize.modes import FLOAT16, FLOAT32, WEIGHTS_INT4, WEIGHTS_INT8
from converter.quantize.schemes import weights
from converter.quantize.schemes.weights import is_lookup, is_table


def tied_layers(node: Node) -> list[Node]:
    """The layers whose weights are this node's table."""
    return weights.layers_of(node.operands[0]) if is_table(node) else []


def tied_table(node: Node, mode: str, treatments: Mapping[Node, Treatment]) -> Iterator[Treatment]:
    """Lookups in the integers that a layer has, if those have as many bits as the mode gives."""
    layers = tied_layers(node) if is_lookup(node) and mode not in (FLOAT32, FLOAT16) else []
    for layer in filter(None, map(treatments.get, layers)):
        stored = layer.rounded.quantization if layer.rounded else layer.weights.get(1)
        if not stored or len(stored.scales) == 1:
            continue
        if stored.bits and (mode != WEIGHTS_INT4 or not stored.block_size):
            continue
        factors = layer.rounded.balance.factors if layer.rounded else None
        yield Treatment(
            WEIGHTS_INT4 if stored.bits else WEIGHTS_INT8,
            weights={0: stored},
            rounded=layer.rounded,
            after=None if factors is None else ChannelMap(1 / factors),
        )
