"""Moving outliers from activations into weights, where each channel has a scale of its own.

One wide channel coarsens all of a tensor's others. Dividing it by a factor where it is made, and
multiplying the weights that read it by the same factor, leaves the float model as it was.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from converter.ir import Array, Node, Program, Value
from converter.ir.types import F32
from converter.ir.walk import reachable
from converter.ops import SPECS, Trait, is_op
from converter.quantize.algorithms.balancing import excess_over_median
from converter.quantize.calibration.channels import ChannelStatistics, Covariance
from converter.quantize.calibration.observations import Calibration
from converter.quantize.calibration.statistics import thinned
from converter.quantize.schemes.weights import LayerOperands, scaled, stored_weights

# How much of a channel's excess over the typical one is moved, as exponents.
_STRENGTHS = (0.25, 0.5, 0.75, 1.0)
_TRIED_UNITS = 256
# It must divide the noise of the layers that read the stream by this.
_LEAST_GAIN = 1.5


class _Operand(NamedTuple):
    """A constant of a node, and its axis that runs over the channels."""

    node: Node
    position: int
    axis: int = -1


class _Edit(NamedTuple):
    operand: _Operand
    factors: Array


class _Stream(NamedTuple):
    """Tensors whose channels can only be scaled together, such as those of a residual path."""

    values: list[Value]
    # The constants that make them, and the layers that read them.
    sources: list[_Operand]
    readers: list[Node]


class _Move(NamedTuple):
    """The tensors whose channels shrink by the factors, and the edits that bring that about."""

    values: list[Value]
    factors: Array
    edits: list[_Edit]


def rescalable_values(program: Program) -> list[Value]:
    """The tensors that smoothing may change, whose channels calibration must therefore watch."""
    return [value for stream in _streams(program) for value in stream.values]


def smooth(program: Program, calibration: Calibration) -> None:
    """Changes the statistics along with the program, so that the samples are read only once."""
    seen = calibration.channels
    moves = [move for stream in _streams(program) if (move := _move(stream, seen))]
    while len(kept := _sharing_kept(moves)) < len(moves):
        moves = kept
    covariances: dict[Covariance, Array] = {}
    for values, factors, edits in moves:
        for edit in edits:
            _scale(program, *edit)
        for value in values:
            seen[value].scale(1 / factors)
            calibration.statistics[value] = seen[value].pooled()
            covariances |= dict.fromkeys(calibration.covariances.get(value, ()), factors)
    for covariance, factors in covariances.items():
        covariance.scale(1 / factors)


def _move(stream: _Stream, seen: Mapping[Value, ChannelStatistics]) -> _Move | None:
    """What moves the stream's outliers, or None where that is useless."""
    values, sources, readers = stream
    factors = _best_factors(stream, seen) if all(value in seen for value in values) else None
    if factors is None:
        return None
    shrinking = [_Edit(source, 1 / factors) for source in sources]
    return _Move(values, factors, shrinking + [_Edit(_Operand(x, 1), factors) for x in readers])


def _sharing_kept(moves: list[_Move]) -> list[_Move]:
    """Without the moves that would have weights stored twice, as their users get other edits."""
    edits = defaultdict(list)
    for (node, position, axis), factors in itertools.chain(*(move.edits for move in moves)):
        edits[node, position].append((axis, factors.tobytes()))

    def splits(edit: _Edit) -> bool:
        node, position, _ = edit.operand
        value = node.operands[position]
        return value.rank > 1 and any(edits[use] != edits[node, position] for use in value.uses)

    return [move for move in moves if not any(map(splits, move.edits))]


def _reads_channels(node: Node, value: Value) -> bool:
    layer = LayerOperands.of(node)
    if layer is None or layer.x is not value or not stored_weights(node):
        return False
    return layer.weights.shape[-1] == value.shape[-1]


def _streams(program: Program) -> Iterator[_Stream]:
    visited: set[Value] = set()
    for layer in filter(None, map(LayerOperands.of, program.nodes)):
        if layer.x in visited or not layer.x.type.dims:
            continue
        values = reachable([layer.x], _linked)
        visited.update(values)
        sources = [_sources(value) for value in values]
        readers = [(x, node) for x in values for node in x.users if not _passes_scale(node)]
        if None not in sources and all(_reads_channels(node, x) for x, node in readers):
            constants = [operand for each in sources for operand in each or ()]
            yield _Stream(values, constants, [node for _, node in readers])


def _is_homogeneous(node: Node) -> bool:
    return node.options.get("fused_activation_function", "NONE") in ("NONE", "RELU")


def _data(node: Node) -> list[Value]:
    return [value for value in SPECS[node.op].data_operands(node) if not value.constant]


def _passes_scale(node: Node) -> bool:
    """Whether scaling a channel of its data scales the same channel of its result."""
    is_linear = node.op in ("ADD", "SUB", "RELU", "PAD") or is_op(node, Trait.POOL | Trait.RESHAPES)
    if node.op == "MEAN" and node.operands[1].constant:
        last = len(node.operands[0].type.dims or ()) - 1
        is_linear = {-1, last}.isdisjoint(node.operands[1].ints())
    if not (is_linear and _is_homogeneous(node) and node.out.type.dims):
        return False
    return all((value.type.dims or ())[-1:] == node.out.shape[-1:] for value in _data(node))


def _linked(value: Value) -> list[Value]:
    nodes = filter(_passes_scale, filter(None, (value.producer, *value.users)))
    return [each for node in nodes for each in (node.out, *_data(node))]


def _sources(value: Value) -> list[_Operand] | None:
    """The constants of its producer that scale with the value, or None if it cannot scale."""
    node = value.producer
    if node is None or not _is_homogeneous(node) or value.dtype != F32:
        return None
    if layer := LayerOperands.of(node):
        bias = [_Operand(node, node.inputs.index(layer.bias))] if layer.bias else []
        is_stored = all(x.constant and x.dtype == F32 for x in (layer.weights, layer.bias) if x)
        return [_Operand(node, 1, layer.axis), *bias] if is_stored else None
    stored = [_Operand(node, at) for at, each in enumerate(node.operands) if each.constant]
    if _passes_scale(node):
        return stored if node.op in ("ADD", "SUB") else []
    return stored if node.op == "MUL" and len(stored) == 1 else None


def _best_factors(stream: _Stream, seen: Mapping[Value, ChannelStatistics]) -> Array | None:
    inputs = {node: seen[node.operands[SPECS[node.op].input]] for node in stream.readers}
    peaks = [np.maximum(each.high, -each.low) for each in inputs.values() if each.is_telling]
    if not (peaks and all(np.isfinite(seen[value].energy).all() for value in stream.values)):
        return None
    excess = np.max([excess_over_median(each) for each in peaks], axis=0)
    for node, position, _ in stream.sources:
        if node.op == "MUL":
            # Its factors share one scale, so one that shrank below the others would lose digits.
            gains = np.abs(node.operands[position].array())
            excess = np.minimum(
                excess, excess_over_median(gains).min(axis=tuple(range(gains.ndim - 1)))
            )
    if excess.max() ** 2 < _LEAST_GAIN:
        return None
    trials = [excess**strength for strength in (0, *_STRENGTHS)]
    noises = np.sum([_noises(node, each, trials) for node, each in inputs.items()], axis=0)
    return trials[noises.argmin()] if noises.min() * _LEAST_GAIN < noises[0] else None


def _noises(reader: Node, channels: ChannelStatistics, trials: Sequence[Array]) -> list[float]:
    """For each set of factors, the layer's relative error from rounding its input and weights."""
    kernel = np.abs(thinned(reader.operands[1].array(), _TRIED_UNITS))
    taps = kernel.reshape(len(kernel), -1, kernel.shape[-1])
    energies, largest = np.einsum("otc,otc->c", taps, taps), taps.max(axis=1)
    noises, signal = [], max(float(energies @ channels.energy), 1e-30)
    for factors in trials:
        high, low = (channels.high / factors).max(), (channels.low / factors).min()
        step = (max(high, 0) - min(low, 0)) / 255
        noise = step**2 * (energies @ factors**2)
        # A depthwise filter's scale grows with its channel, so its own error does not change.
        if reader.op != "DEPTHWISE_CONV_2D":
            steps = (largest * factors).max(axis=1) / 127
            noise += (steps @ steps) * taps.shape[1] * (channels.energy @ factors**-2)
        noises.append(float(noise) / signal)
    return noises


def _scale(program: Program, operand: _Operand, factors: Array) -> None:
    node, position, axis = operand
    data = node.operands[position].constant
    assert data and node.graph
    along = factors.astype(F32).reshape(-1, *[1] * (len(data.shape) - 1 - axis if axis >= 0 else 0))
    node.graph.set_input(node, position, program.constant(scaled(data, along)))
