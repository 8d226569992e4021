"""TensorFlow 1's fused recurrent cells."""

from __future__ import annotations

from converter.ir import Value
from converter.legalize.layers.matmul import matmul
from converter.legalize.layers.sizes import repeat
from converter.legalize.registry import lowers
from converter.legalize.tensors.idioms import as_size, clip
from converter.rewrite.builder import Builder
from converter.savedmodel import TfNode


def _affine(b: Builder, x: Value, h: Value, weights: Value, bias: Value) -> Value:
    return b.ADD(matmul(b, b.concat([x, h], 1), weights), bias)


@lowers("GRUBlockCell")
def gru_cell(b: Builder, x: Value, h: Value, *parameters: Value) -> list[Value]:
    gate_weights, candidate_weights, gate_bias, candidate_bias = parameters
    gates = b.LOGISTIC(_affine(b, x, h, gate_weights, gate_bias))
    reset, update = b.emit_all("SPLIT", 1, gates, num_splits=2)
    candidate = b.TANH(_affine(b, x, b.MUL(h, reset), candidate_weights, candidate_bias))
    return [reset, update, candidate, b.ADD(b.MUL(update, b.SUB(h, candidate)), candidate)]


@lowers("LSTMBlockCell")
def lstm_cell(
    b: Builder, x: Value, cell: Value, h: Value, *parameters: Value, node: TfNode
) -> list[Value]:
    """Every intermediate value is an output, for the gradient."""
    weights, *peepholes, bias = parameters
    gates = b.emit_all("SPLIT", 1, _affine(b, x, h, weights, bias), num_splits=4)
    named = dict(zip("ifco" if node.op == "BlockLSTMV2" else "icfo", gates, strict=True))
    if forget_bias := node.attrs.get("forget_bias"):
        named["f"] = b.ADD(named["f"], forget_bias)

    def gate(name: str, state: Value) -> Value:
        if not node.attrs["use_peephole"]:
            return b.LOGISTIC(named[name])
        return b.LOGISTIC(b.ADD(named[name], b.MUL(state, peepholes["ifo".index(name)])))

    admit, forget, candidate = gate("i", cell), gate("f", cell), b.TANH(named["c"])
    cell = b.ADD(b.MUL(candidate, admit), b.MUL(cell, forget))
    if (limit := node.attrs["cell_clip"]) > 0:
        cell = clip(b, cell, -limit, limit)
    emit, squashed = gate("o", cell), b.TANH(cell)
    return [admit, cell, forget, emit, candidate, squashed, b.MUL(squashed, emit)]


@lowers("BlockLSTM", "BlockLSTMV2")
def lstm_sequence(
    b: Builder, steps: Value, x: Value, cell: Value, h: Value, *parameters: Value, node: TfNode
) -> list[Value]:
    def advance(b: Builder, step: Value, cell: Value, h: Value, *history: Value) -> list[Value]:
        outputs = lstm_cell(b, b.GATHER(x, step), cell, h, *parameters, node=node)
        written = [
            b.DYNAMIC_UPDATE_SLICE(sequence, b.expand(output, 0), b.vector([step, 0, 0]))
            for sequence, output in zip(history, outputs, strict=True)
        ]
        return [outputs[1], outputs[-1], *written]

    zeros = b.fill([b.dim(x, 0), *b.dims(h)], 0, x.dtype)
    return repeat(b, as_size(b, steps), advance, [cell, h, *[zeros] * 7])[2:]
