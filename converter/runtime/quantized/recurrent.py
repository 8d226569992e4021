"""The integer LSTM and SVDF, whose state is rounded at every step."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Node, Value
from converter.ir.types import I8, I16
from converter.runtime.quantized.affine import round_away, to_stored

# A gate's input has 12 fraction bits, and its output 15.
_GATE_INPUT, _GATE_OUTPUT = 2.0**12, 2.0**15


def _scale(value: Value | None) -> float:
    assert value and value.type.quantization
    return value.type.quantization.scales[0]


def _centered(value: Value | None, stored: Array) -> Array:
    assert value and value.type.quantization
    return stored.astype(np.float64) - value.type.quantization.zero_points[0]


def _int16(real: Array) -> Array:
    return round_away(real).clip(-(2**15), 2**15 - 1)


def _logistic(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))


def _svdf(node: Node) -> Callable[..., list[Array]]:
    source, features, times, _, memory = node.inputs
    to_memory = _scale(source) * _scale(features) / _scale(memory)

    def run(x: Array, feature: Array, time: Array, bias: Array | None, state: Array) -> list[Array]:
        history = state.reshape(len(x), *time.shape)
        history[..., :-1] = history[..., 1:]
        newest = _int16(_centered(source, x) @ feature.T * to_memory)
        history[..., -1] = newest.clip(np.iinfo(state.dtype).min, np.iinfo(state.dtype).max)
        filtered = (history.astype(np.float64) * time).sum(axis=-1)
        units = filtered.reshape(len(x), -1, node.options["rank"]).sum(axis=-1)
        # LiteRT applies no activation but that of the output's range.
        total = units if bias is None else units + bias
        return [to_stored(total * _scale(memory) * _scale(times), node.out.type)]

    return run


def _lstm(node: Node) -> Callable[..., list[Array]]:
    values = node.inputs
    source, hidden, memory = values[0], values[18], values[19]
    is_plain = not any((*values[9:12], *values[16:18], *values[20:]))
    if not (is_plain and hidden and memory and (hidden.dtype, memory.dtype) == (I8, I16)):
        raise ConverterError(
            "the bundled interpreter runs an integer LSTM only in 8 bits, and without peepholes, "
            "projection or layer normalization",
            "Run the model on LiteRT, with --runtime litert.",
        )
    step, clip = _scale(memory), node.options["cell_clip"]
    limit = min(int(clip / step), 2**15) if clip > 0 else 2**15

    def run(*arrays: Array) -> list[Array]:
        x, output, cell = arrays[0], arrays[18], arrays[19]
        x = _centered(source, x if node.options["time_major"] else x.swapaxes(0, 1))

        def gate(index: int, now: Array, function: Callable[[Array], Array]) -> Array:
            direct = now @ arrays[1 + index].T + arrays[12 + index]
            recurrent = _centered(hidden, output).reshape(len(now), -1) @ arrays[5 + index].T
            total = _int16(direct * _scale(source) * _scale(values[1 + index]) * _GATE_INPUT)
            total += _int16(recurrent * _scale(hidden) * _scale(values[5 + index]) * _GATE_INPUT)
            return _int16(function(_int16(total) / _GATE_INPUT) * _GATE_OUTPUT) / _GATE_OUTPUT

        results = []
        for now in x:
            forget = gate(1, now, _logistic)
            admit = 1 - forget if values[1] is None else gate(0, now, _logistic)
            kept = _int16(forget * cell.reshape(forget.shape))
            state = _int16(kept + _int16(admit * gate(2, now, np.tanh) / step)).clip(-limit, limit)
            results.append(to_stored(gate(3, now, _logistic) * np.tanh(state * step), hidden.type))
            cell[...], output[...] = state.reshape(cell.shape), results[-1].reshape(output.shape)
        return [np.stack(results, axis=0 if node.options["time_major"] else 1)]

    return run


INTEGER_RECURRENT = {"SVDF": _svdf, "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm}
