"""TensorFlow 1's fused recurrent cells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from converter.compose.elementwise import clip
from converter.compose.loops import repeat
from converter.compose.matmul import matmul
from converter.compose.sizes import as_size
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Value
from converter.rewrite.builder import Builder


def _affine(b: Builder, x: Value, h: Value, weights: Value, bias: Value) -> Value:
    return b.ADD(matmul(b, b.concat([x, h], 1), weights), bias)


@lowers("GRUBlockCell")
def gru_cell(b: Builder, x: Value, h: Value, *parameters: Value) -> list[Value]:
    gate_weights, candidate_weights, gate_bias, candidate_bias = parameters
    gates = b.LOGISTIC(_affine(b, x, h, gate_weights, gate_bias))
    reset, update = b.emit_all("SPLIT", 1, gates, num_splits=2)
    candidate = b.TANH(_affine(b, x, b.MUL(h, reset), candidate_weights, candidate_bias))
    return [reset, update, candidate, b.ADD(b.MUL(update, b.SUB(h, candidate)), candidate)]


class _Lstm(NamedTuple):
    parameters: Sequence[Value]
    forget_bias: float
    cell_clip: float
    use_peephole: bool
    # The order of the gates in the weights.
    gates: str = "icfo"

    def step(self, b: Builder, x: Value, cell: Value, h: Value) -> list[Value]:
        """Every intermediate value is an output, for the gradient."""
        weights, *peepholes, bias = self.parameters
        parts = b.emit_all("SPLIT", 1, _affine(b, x, h, weights, bias), num_splits=4)
        sums = dict(zip(self.gates, parts, strict=True))
        sums["f"] = b.ADD(sums["f"], self.forget_bias)

        def gate(name: str, state: Value) -> Value:
            if not self.use_peephole:
                return b.LOGISTIC(sums[name])
            return b.LOGISTIC(b.ADD(sums[name], b.MUL(state, peepholes["ifo".index(name)])))

        admit, forget, candidate = gate("i", cell), gate("f", cell), b.TANH(sums["c"])
        cell = b.ADD(b.MUL(candidate, admit), b.MUL(cell, forget))
        if self.cell_clip > 0:
            cell = clip(b, cell, -self.cell_clip, self.cell_clip)
        emit, squashed = gate("o", cell), b.TANH(cell)
        return [admit, cell, forget, emit, candidate, squashed, b.MUL(squashed, emit)]


@lowers("LSTMBlockCell")
def lstm_cell(
    b: Builder, *inputs: Value, forget_bias: float, cell_clip: float, use_peephole: bool
) -> list[Value]:
    return _Lstm(inputs[3:], forget_bias, cell_clip, use_peephole).step(b, *inputs[:3])


@lowers("BlockLSTM", "BlockLSTMV2")
def lstm_sequence(
    b: Builder,
    *inputs: Value,
    node: TfNode,
    forget_bias: float = 0,
    cell_clip: float,
    use_peephole: bool,
) -> list[Value]:
    steps, x, cell, h, *parameters = inputs
    gates = "ifco" if node.op == "BlockLSTMV2" else "icfo"
    lstm = _Lstm(parameters, forget_bias, cell_clip, use_peephole, gates)

    def advance(b: Builder, step: Value, cell: Value, h: Value, *history: Value) -> list[Value]:
        outputs = lstm.step(b, b.GATHER(x, step), cell, h)
        written = [
            b.DYNAMIC_UPDATE_SLICE(sequence, b.expand(output, 0), b.vector([step, 0, 0]))
            for sequence, output in zip(history, outputs, strict=True)
        ]
        return [outputs[1], outputs[-1], *written]

    zeros = b.fill([b.dim(x, 0), *b.dims(h)], 0, x.dtype)
    return repeat(b, as_size(b, steps), advance, [cell, h, *[zeros] * 7])[2:]
