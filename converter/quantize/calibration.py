"""Running the float model on samples, to learn its ranges and to have answers to compare with."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from converter.ir import Array, Node, Program, Signature, Value
from converter.ir.types import F32
from converter.parsers import Samples
from converter.progress import Progress
from converter.quantize.statistics import LEAST_MASK, ChannelStatistics, Statistics
from converter.quantize.weights import LayerOperands
from converter.runtime.executor import Executor
from converter.samples.signatures import samples_by_signature

# The first calls are kept to measure the quantized model on, up to these limits.
_MOST_CALLS = 64
_MOST_BYTES = 2**27


class Example(NamedTuple):
    # The index of the signature.
    signature: int
    inputs: list[Array]
    outputs: list[Array]


class Calibration:
    """What the samples showed. A tensor that no sample reached has no statistics."""

    def __init__(self) -> None:
        self.calls: list[Example] = []
        self.statistics: dict[Value, Statistics] = {}
        # Of the tensors that layers with weights read.
        self.channels: dict[Value, ChannelStatistics] = {}
        # For each softmax, the logit at which an element counts as much as a row's largest would,
        # were the whole row at that level: the least over all rows.
        self.softmax_levels: dict[Node, float] = {}

    def observe(self, node: Node, inputs: Sequence[Array | None], outputs: Sequence[Array]) -> None:
        for value, array in zip(node.inputs, inputs, strict=True):
            if value and array is not None and not (value.producer or value.constant):
                self.record(value, array)
        for value, array in zip(node.outputs, outputs, strict=True):
            self.record(value, array)
        if node.op == "SOFTMAX" and inputs[0] is not None:
            self._record_softmax(node, inputs[0])

    def record(self, value: Value, array: Array) -> None:
        if value.dtype != F32:
            return
        if value not in self.statistics:
            self.statistics[value] = Statistics()
            layers = filter(None, map(LayerOperands.of, value.users))
            is_read = any(layer.x is value for layer in layers)
            if is_read and value.type.dims and isinstance(channels := value.shape[-1], int):
                self.channels[value] = ChannelStatistics(channels)
        self.statistics[value].add(array)
        if value in self.channels:
            self.channels[value].add(array)

    def _record_softmax(self, node: Node, logits: Array) -> None:
        peaks = logits.max(axis=-1, initial=-np.inf)
        # A row that is masked entirely comes out even, at whatever level the mask is.
        peak = float(peaks[peaks > -LEAST_MASK].min(initial=np.inf))
        level = peak - math.log(max(logits.shape[-1], 1)) / node.options["beta"]
        self.softmax_levels[node] = min(level, self.softmax_levels.get(node, math.inf))


def calibrate(
    program: Program, sources: Mapping[str | None, Samples], progress: Progress, *, ranges: bool
) -> Calibration:
    """Without `ranges`, only as many samples are read as measuring takes."""
    calibration = Calibration()
    if not sources:
        return calibration
    executor = Executor(program, observe=calibration.observe if ranges else None)
    kept = 0
    with progress("calibrating", None) as advance:
        for index, inputs in _calls(program.signatures, sources):
            is_kept = len(calibration.calls) < _MOST_CALLS and kept < _MOST_BYTES
            if not (ranges or is_kept):
                break
            graph = program.signatures[index].graph
            outputs = list(executor.run(graph, inputs))
            for value, array in zip(graph.inputs, inputs, strict=True):
                if value.users in ([], [graph.end]):
                    calibration.record(value, array)
            if is_kept:
                calibration.calls.append(Example(index, inputs, outputs))
                kept += sum(np.asarray(array).nbytes for array in (*inputs, *outputs))
            advance()
    return calibration


def _calls(
    signatures: Sequence[Signature], sources: Mapping[str | None, Samples]
) -> Iterator[tuple[int, list[Array]]]:
    """The signatures take turns, so that the first calls cover them all."""
    found = samples_by_signature(signatures, sources)
    streams = [
        zip(itertools.repeat(index), found.get(signature.key, ()))
        for index, signature in enumerate(signatures)
    ]
    for index, call in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*streams))):
        yield index, [call[port.key] for port in signatures[index].inputs]
