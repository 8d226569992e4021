"""Fused recurrent layers. Their states are variable operands, which the kernels update in place."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Dim, Node, Type, Value
from converter.ir.types import I8, I16
from converter.ops.activations import logistic
from converter.ops.dense import cost_by_input
from converter.ops.facts import FLOAT, Trait
from converter.ops.inference import ranked
from converter.ops.spec import ACTIVATIONS, Kernel, define
from converter.ops.versions import is_hybrid

# Which operands are absent depends on the variant of the layer.
_Operands: TypeAlias = Sequence[Any]
# Yields the output of each step, given for each step the inputs times their weights.
_Steps: TypeAlias = "Callable[[Array], Iterator[Array]]"

_NORMALIZATION_EPSILON = 1e-8


def _activation(node: Node) -> Kernel:
    name = node.options["fused_activation_function"]
    return np.signbit if name == "SIGN_BIT" else ACTIVATIONS.get(name, np.asarray)


def _clipped(x: Array, limit: float) -> Array:
    return np.clip(x, -limit, limit) if limit > 0 else x


def _weighted(x: Array, weights: _Operands) -> Array:
    """`x` times the weights of each gate that is present, side by side."""
    rows = x.reshape(-1, x.shape[-1])
    gates = np.hstack([rows @ matrix.T for matrix in weights if matrix is not None])
    return gates.reshape(*x.shape[:-1], gates.shape[-1])


def _rnn_steps(recurrent: Array, bias: Array, state: Array, node: Node) -> _Steps:
    def steps(inputs: Array) -> Iterator[Array]:
        for weighted in inputs + bias:
            state[...] = _activation(node)(weighted + state @ recurrent.T)
            yield state

    return steps


def _lstm_steps(
    weights: _Operands, state: Array, cell: Array, norms: _Operands, node: Node
) -> _Steps:
    """`weights` are the 17 of one direction. The gates are input, forget, candidate and output."""
    recurrent, biases, (projection, projection_bias) = weights[4:8], weights[11:15], weights[15:]
    peepholes = (weights[8], weights[9], None, weights[10])
    activation, is_coupled, units = _activation(node), weights[0] is None, cell.shape[-1]

    def gate(totals: Array, index: int) -> Array:
        start = (index - is_coupled) * units
        total = totals[:, start : start + units]
        if (peephole := peepholes[index]) is not None:
            total = total + peephole * cell
        if norms and norms[index] is not None:
            spread = np.sqrt(total.var(1, keepdims=True) + _NORMALIZATION_EPSILON)
            total = (total - total.mean(1, keepdims=True)) / spread * norms[index]
        return np.asarray(total + biases[index])

    def steps(inputs: Array) -> Iterator[Array]:
        is_diagonal = node.options.get("diagonal_recurrent_tensors")
        matrix = np.concatenate([part for part in recurrent if part is not None]).T
        for weighted in inputs:
            carried = np.tile(state, 4 - is_coupled) * matrix if is_diagonal else state @ matrix
            totals = weighted + carried
            forget = logistic(gate(totals, 1))
            admit = 1 - forget if is_coupled else logistic(gate(totals, 0))
            updated = forget * cell + admit * activation(gate(totals, 2))
            cell[...] = _clipped(updated, node.options["cell_clip"])
            output = logistic(gate(totals, 3)) * activation(cell)
            if projection is not None:
                output = output @ projection.T + (0 if projection_bias is None else projection_bias)
                output = _clipped(output, node.options["proj_clip"])
            state[...] = output
            yield state

    return steps


def _scan(steps: _Steps, inputs: Array, state: Array, node: Node, direction: int = 1) -> Array:
    """The outputs of all the steps. Inputs of rank 2 are a single step."""
    outputs = np.empty((*inputs.shape[:-1], state.shape[-1]), state.dtype)
    source, target = inputs, outputs
    if inputs.ndim == 2:
        source, target = inputs[None], outputs[None]
    elif not node.options.get("time_major", True):
        source, target = inputs.swapaxes(0, 1), outputs.swapaxes(0, 1)
    for slot, output in zip(target[::direction], steps(source[::direction]), strict=True):
        slot[...] = output
    return outputs


def _rnn(
    x: Array, weights: Array, recurrent: Array, bias: Array, state: Array, *, node: Node
) -> Array:
    return _scan(_rnn_steps(recurrent, bias, state, node), _weighted(x, [weights]), state, node)


def _lstm(x: Array, *operands: Any, node: Node) -> Array:
    weights, norms = operands[:17], operands[19:]
    state, cell = _states(operands[17:19], weights)
    steps = _lstm_steps(weights, state, cell, norms, node)
    return _scan(steps, _weighted(x, weights[:4]), state, node)


def _states(states: _Operands, weights: _Operands) -> tuple[Array, Array]:
    """Views with one row for each sequence. LiteRT only asks for the right number of elements."""
    state, cell = states
    return state.reshape(-1, weights[7].shape[-1]), cell.reshape(-1, len(weights[3]))


def _both_inputs(
    x: Array, extra: Array | None, weights: Sequence[_Operands], extra_weights: Sequence[_Operands]
) -> list[Array]:
    """The weighted inputs of both directions. An extra input without weights feeds the second."""
    if extra is None or extra_weights[0][-1] is None:
        return [_weighted(x, weights[0]), _weighted(x if extra is None else extra, weights[1])]
    pairs = zip(weights, extra_weights, strict=True)
    return [_weighted(x, own) + _weighted(extra, other) for own, other in pairs]


def _merged(outputs: list[Array], node: Node) -> list[Array]:
    return [np.concatenate(outputs, -1)] if node.options["merge_outputs"] else outputs


def _bidirectional_rnn(x: Array, *operands: Any, node: Node) -> list[Array]:
    weights, extra_weights = (operands[:1], operands[4:5]), (operands[9:10], operands[10:11])
    outputs = []
    for side, inputs in enumerate(_both_inputs(x, operands[8], weights, extra_weights)):
        recurrent, bias, state = operands[4 * side + 1 : 4 * side + 4]
        steps = _rnn_steps(recurrent, bias, state, node)
        outputs.append(_scan(steps, inputs, state, node, -1 if side else 1))
    return _merged(outputs, node)


def _bidirectional_lstm(x: Array, *operands: Any, node: Node) -> list[Array]:
    weights, extra_weights = (operands[:4], operands[17:21]), (operands[39:43], operands[43:47])
    outputs = []
    for side, inputs in enumerate(_both_inputs(x, operands[38], weights, extra_weights)):
        own = operands[17 * side : 17 * side + 17]
        state, cell = _states(operands[34 + 2 * side : 36 + 2 * side], own)
        steps = _lstm_steps(own, state, cell, (), node)
        outputs.append(_scan(steps, inputs, state, node, -1 if side else 1))
    return _merged(outputs, node)


def _svdf(
    x: Array, features: Array, times: Array, bias: Array | None, state: Array, *, node: Node
) -> Array:
    """The state holds each filter's latest activations, the oldest first."""
    memory = state.reshape(len(x), *times.shape)
    memory[..., :-1] = memory[..., 1:]
    memory[..., -1] = x @ features.T
    total = np.vecdot(memory, times).reshape(len(x), -1, node.options["rank"]).sum(2)
    return np.asarray(_activation(node)(total if bias is None else total + bias), x.dtype)


def _svdf_type(x: Value, features: Value, *others: Value | None, rank: int) -> Type:
    return Type(x.dtype, (ranked(x, 2)[0], ranked(features, 2, "the weights")[0] // rank))


def _output_types(*recurrent: int) -> Callable[..., list[Type]]:
    """The inference of a layer that has each direction's recurrent weights at these positions."""

    def infer(*operands: Value, node: Node) -> list[Type]:
        if node.options.get("kernel_type") == "BASIC":
            raise ConverterError("the BASIC kind of LSTM is not supported")
        x = operands[0]
        widths: list[Dim] = [operands[position].shape[-1] for position in recurrent]
        widths = [sum(widths)] if node.options.get("merge_outputs") else widths
        return [Type(x.dtype, (*x.shape[:-1], width)) for width in widths]

    return infer


def _versions(weights: int, hybrid: int = 2, asymmetric: int = 3) -> Callable[[Node], int]:
    """The versions of a layer that has weights at this position in all its variants."""

    def version(node: Node) -> int:
        x, matrix = node.operands[0], node.inputs[weights]
        if x.dtype == I16:
            return 5
        if node.options.get("diagonal_recurrent_tensors"):
            return 4
        if matrix and is_hybrid(x, matrix):
            return asymmetric if node.options["asymmetric_quantize_inputs"] else hybrid
        return 3 if node.op == "SVDF" and x.dtype == I8 else 1

    return version


def _has_plain_weights(node: Node) -> bool:
    """Peepholes would have to be rounded too."""
    is_stored = all(value is None or value.constant for value in node.inputs[1:9])
    return is_stored and not any(node.inputs[9:12])


_layer = functools.partial(
    define, traits=Trait.IMPURE | Trait.RECURRENT, dtypes=FLOAT, cost=cost_by_input
)
_layer("RNN", _output_types(2), _rnn, versions=_versions(1))
_layer("UNIDIRECTIONAL_SEQUENCE_RNN", _output_types(2), _rnn, versions=_versions(1))
_layer("BIDIRECTIONAL_SEQUENCE_RNN", _output_types(2, 6), _bidirectional_rnn, versions=_versions(1))
_layer("LSTM", _output_types(8), _lstm, versions=_versions(2, 3, 4))
_LSTM = {"versions": _versions(2), "weights": (*range(1, 9), 16), "hybrid": _has_plain_weights}
_layer("UNIDIRECTIONAL_SEQUENCE_LSTM", _output_types(8), _lstm, **_LSTM)
_layer(
    "BIDIRECTIONAL_SEQUENCE_LSTM", _output_types(8, 25), _bidirectional_lstm, versions=_versions(2)
)
_layer("SVDF", _svdf_type, _svdf, versions=_versions(1, 2, 4))
