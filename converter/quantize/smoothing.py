"""Moving outliers from activations into weights, where each channel has a scale of its own.

One wide channel coarsens all of a tensor's others. Dividing it by a factor where it is made, and
multiplying the weights that read it by the same factor, leaves the float model as it was.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from converter.ir import Array, Constant, Node, Program, Value
from converter.ir.types import F32
from converter.ops import Trait, has_trait
from converter.quantize.statistics import ChannelStatistics
from converter.quantize.weights import LayerOperands

# With fewer rows, a channel that looks narrow may only not have been excited.
_FEWEST_ROWS = 64
# How much of a channel's excess over the typical one is moved, as exponents.
_STRENGTHS = (0.25, 0.5, 0.75, 1.0)
# It costs a second calibration, so it must at least halve a layer's noise.
_LEAST_GAIN = 2


class _Operand(NamedTuple):
    """A constant of a node, and its axis that runs over the channels."""

    node: Node
    position: int
    axis: int = -1


class _Edit(NamedTuple):
    operand: _Operand
    factors: Array


def smooth(program: Program, seen: Mapping[Value, ChannelStatistics]) -> bool:
    """Returns whether anything changed, in which case the statistics no longer hold."""
    moves = [move for value, channels in seen.items() if (move := _move(value, channels))]
    while len(kept := _sharing_kept(moves)) < len(moves):
        moves = kept
    for move in moves:
        for edit in move:
            _scale(program, *edit)
    return bool(moves)


def _move(value: Value, channels: ChannelStatistics) -> list[_Edit]:
    """The edits that move this tensor's outliers, or none where that is impossible or useless."""
    sources, readers = _sources(value), value.users
    if channels.rows < _FEWEST_ROWS or not sources:
        return []
    if not all(_reads_channels(reader, value) for reader in readers):
        return []
    factors = _best_factors(channels, readers, sources[-1])
    if factors is None:
        return []
    shrinking = [_Edit(source, 1 / factors) for source in sources]
    return shrinking + [_Edit(_Operand(reader, 1), factors) for reader in readers]


def _sharing_kept(moves: list[list[_Edit]]) -> list[list[_Edit]]:
    """Without the moves that would have weights stored twice, as their users get other edits."""
    edits = defaultdict(list)
    for (node, position, axis), factors in itertools.chain(*moves):
        edits[node, position].append((axis, factors.tobytes()))

    def splits(edit: _Edit) -> bool:
        node, position, _ = edit.operand
        value = node.operands[position]
        return value.rank > 1 and any(edits[use] != edits[node, position] for use in value.uses)

    return [move for move in moves if not any(map(splits, move))]


def _reads_channels(node: Node, value: Value) -> bool:
    layer = LayerOperands.of(node)
    if layer is None or layer.x is not value or not layer.weights.constant:
        return False
    return layer.weights.shape[-1] == value.shape[-1]


def _sources(value: Value) -> list[_Operand]:
    """The constants to scale for the value's channels to scale, or none if that cannot be done."""
    found: list[_Operand] = []
    channels = value.shape[-1]
    while node := value.producer:
        if node.options.get("fused_activation_function", "NONE") not in ("NONE", "RELU"):
            break
        if layer := LayerOperands.of(node):
            bias = [_Operand(node, node.inputs.index(layer.bias))] if layer.bias else []
            if layer.weights.constant and (layer.bias is None or layer.bias.constant):
                return [*found, _Operand(node, 1, layer.axis), *bias]
            break
        stored = [at for at, each in enumerate(node.operands) if each.constant]
        if node.op in ("MUL", "ADD") and len(stored) == 1:
            found.append(_Operand(node, stored[0]))
            if node.op == "MUL":
                return found
            value = node.operands[1 - stored[0]]
        elif node.op == "RELU" or has_trait(node, Trait.POOL | Trait.RESHAPES):
            value = node.operands[0]
        else:
            break
        if len(value.uses) > 1 or (value.type.dims or ())[-1:] != (channels,):
            break
    return []


def _excess(sizes: Array) -> Array:
    """How many times each exceeds the typical one."""
    return np.asarray(np.maximum(sizes / np.median(sizes[sizes > 0] if sizes.any() else 1), 1))


def _best_factors(
    channels: ChannelStatistics, readers: Sequence[Node], source: _Operand
) -> Array | None:
    peaks = np.maximum(channels.high, -channels.low)
    if not np.isfinite(peaks).all():
        return None
    excess = _excess(peaks)
    if source.node.op == "MUL":
        # Its factors share one scale, so one that shrank below the others would lose its digits.
        gains = np.abs(source.node.operands[source.position].array())
        excess = np.minimum(excess, _excess(gains).min(axis=tuple(range(gains.ndim - 1))))
    if excess.max() ** 2 < _LEAST_GAIN:
        return None
    trials = [excess**strength for strength in (0, *_STRENGTHS)]
    noises = np.sum([_noises(reader, channels, trials) for reader in readers], axis=0)
    return trials[noises.argmin()] if noises.min() * _LEAST_GAIN < noises[0] else None


def _noises(reader: Node, channels: ChannelStatistics, trials: Sequence[Array]) -> list[float]:
    """For each set of factors, the layer's error from rounding its input and its weights."""
    kernel = np.abs(reader.operands[1].array())
    taps = kernel.reshape(len(kernel), -1, kernel.shape[-1])
    energies, largest = np.einsum("otc,otc->c", taps, taps), taps.max(axis=1)
    noises = []
    for factors in trials:
        step = ((channels.high / factors).max() - (channels.low / factors).min()) / 255
        noise = step**2 * (energies @ factors**2)
        # A depthwise filter's scale grows with its channel, so its own error does not change.
        if reader.op != "DEPTHWISE_CONV_2D":
            steps = (largest * factors).max(axis=1) / 127
            noise += (steps @ steps) * taps.shape[1] * (channels.energy @ factors**-2)
        noises.append(float(noise))
    return noises


def _scale(program: Program, operand: _Operand, factors: Array) -> None:
    node, position, axis = operand
    data = node.operands[position].constant
    assert data and node.graph
    along = factors.astype(F32).reshape(-1, *[1] * (len(data.shape) - 1 - axis if axis >= 0 else 0))
    shape = np.broadcast_shapes(data.shape, along.shape)
    step = ("smooth", along.shape, along.tobytes())
    scaled = Constant.derived(step, [data], F32, shape, lambda array: array * along)
    node.graph.set_input(node, position, program.constant(scaled))
