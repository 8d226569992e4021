"""Running the float model on samples, to learn its ranges and to have answers to compare with."""

from __future__ import annotations

import enum
import functools
import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from converter.ir import Array, Node, Program, Signature, Value
from converter.ir.types import F32
from converter.ops import Trait, has_trait
from converter.parsers import Samples
from converter.progress import Progress
from converter.quantize.channels import ChannelStatistics, Covariance
from converter.quantize.statistics import LEAST_MASK, Statistics, thinned
from converter.quantize.weights import LayerOperands, inputs_of
from converter.runtime.executor import Executor
from converter.samples.signatures import samples_by_signature

# Calls are kept to measure the quantized model on, up to these limits.
_MOST_CALLS = 64
_MOST_BYTES = 2**27
_MOST_COMPARED = 2**19
_SMALL_OUTPUT = 64
# Of each so many calls, the last is held out of calibration, if there are enough to spare it.
_PERIOD = 4
_FEWEST_TO_SPARE = 8
# Weights learn little from more calls than this, so only ranges read them all.
_ENOUGH_FOR_WEIGHTS = 256


class Need(enum.IntEnum):
    """What a mode takes from the samples. Each includes those before it."""

    ANSWERS = enum.auto()
    WEIGHTS = enum.auto()
    RANGES = enum.auto()


# Covariances slow a call by a third. Beside rounded activations, weights gain little from them.
_COVARIANCE_ROWS = {Need.ANSWERS: 0, Need.WEIGHTS: 2**13, Need.RANGES: 2**11}
_WIDEST_COVARIANCE = 2**14


class Example(NamedTuple):
    # The index of the signature.
    signature: int
    # Among the calls of that signature.
    number: int
    inputs: list[Array]
    # The excerpt of each.
    outputs: list[Array]


def excerpt(output: Array, number: int) -> Array:
    """Of a huge output, such as a language model's logits, some rows: others for each call."""
    if output.size <= _MOST_COMPARED or output.ndim < 2:
        return output
    rows = output.reshape(-1, output.shape[-1])
    places = thinned(np.arange(len(rows)), max(_MOST_COMPARED // rows.shape[1], 1))
    return np.asarray(rows.take(places + number // _PERIOD, axis=0, mode="wrap"))


class Calibration:
    """What the samples showed. A tensor that no sample reached has no statistics."""

    def __init__(self, program: Program, need: Need, watched: Collection[Value] = ()) -> None:
        # To measure on, and whether they also had a say in ranges or weights.
        self.calls: list[Example] = []
        self.is_held_out = need is Need.ANSWERS
        # Some of those that were not held out, with outputs so small that more calls are needed.
        self.seen_calls: list[Example] = []
        self.statistics: dict[Value, Statistics] = {}
        # Of the tensors that layers read, and those that are `watched`.
        self.channels: dict[Value, ChannelStatistics] = {}
        # For each softmax, the logit at which an element counts as much as a row's largest would,
        # were the whole row at that level: the least over all rows.
        self.softmax_levels: dict[Node, float] = {}
        self.reached: set[Node] = set()
        self._has_ranges = need is Need.RANGES
        most_rows = _COVARIANCE_ROWS[need]
        layers = [each for each in map(LayerOperands.of, program.nodes) if each]
        self._watched = {*watched, *(layer.x for layer in layers if layer.weights.constant)}
        # Weights that read the same tensors, as a query's and a key's do, have the same one.
        self._covariances: dict[frozenset[Value], Covariance] = {}
        self.covariances: dict[Value, list[Covariance]] = {}
        for weights in dict.fromkeys(layer.weights for layer in layers if layer.weights.constant):
            inputs = frozenset(inputs_of(weights))
            width = (weights.type.sizes or ())[-1]
            if inputs and inputs not in self._covariances and 0 < width <= _WIDEST_COVARIANCE:
                self._covariances[inputs] = Covariance(width, most_rows)
                for x in inputs:
                    self.covariances.setdefault(x, []).append(self._covariances[inputs])

    def covariance_of(self, weights: Value) -> Covariance | None:
        return self._covariances.get(frozenset(inputs_of(weights)))

    def observe(self, node: Node, inputs: Sequence[Array | None], outputs: Sequence[Array]) -> None:
        self.reached.add(node)
        for value, array in zip(node.inputs, inputs, strict=True):
            if value and array is not None and not (value.producer or value.constant):
                self.record(value, array)
        for value, array in zip(node.outputs, outputs, strict=True):
            self.record(value, array)
        if node.op == "SOFTMAX" and inputs[0] is not None and self._has_ranges:
            self._record_softmax(node, inputs[0])

    def record(self, value: Value, array: Array) -> None:
        if value.dtype != F32:
            return
        if self._has_ranges:
            if value not in self.statistics:
                self.statistics[value] = Statistics()
            self.statistics[value].add(array)
        width = value.shape[-1] if value in self._watched and value.type.dims else None
        if isinstance(width, int) and array.size:
            if value not in self.channels:
                self.channels[value] = ChannelStatistics(width)
            self.channels[value].add(array)
            for covariance in self.covariances.get(value, ()):
                covariance.add(array)

    def _record_softmax(self, node: Node, logits: Array) -> None:
        peaks = logits.max(axis=-1, initial=-np.inf)
        # A row that is masked entirely comes out even, at whatever level the mask is.
        peak = float(peaks[peaks > -LEAST_MASK].min(initial=np.inf))
        level = peak - math.log(max(logits.shape[-1], 1)) / node.options["beta"]
        self.softmax_levels[node] = min(level, self.softmax_levels.get(node, math.inf))


def calibrate(
    program: Program,
    sources: Mapping[str | None, Samples],
    progress: Progress,
    need: Need,
    watched: Collection[Value] = (),
) -> Calibration:
    calibration = Calibration(program, need, watched)
    if sources:
        with progress("calibrating", None) as advance:
            run = _Run(program, calibration, need)
            for _ in run.over(_calls(program.signatures, sources)):
                advance()
        calibration.is_held_out &= not run.measures_repeats()
    return calibration


class _Run:
    """Gives each call to the calibration, to measuring, or to both."""

    def __init__(self, program: Program, calibration: Calibration, need: Need) -> None:
        self._program, self._calibration, self._need = program, calibration, need
        self._is_calibrating = False
        self._reached: set[Node] = set()
        self._kept_bytes = 0
        self._calibrated: set[int] = set()

    def over(self, calls: Iterator[tuple[int, list[Array]]]) -> Iterator[None]:
        first = list(itertools.islice(calls, _FEWEST_TO_SPARE * len(self._program.signatures)))
        counts = Counter(index for index, _ in first)
        is_used = self._need is not Need.ANSWERS
        # The calls of a model with state only mean something in their order.
        holds_out = is_used and min(counts.values()) >= _FEWEST_TO_SPARE and not self._has_state()
        self._calibration.is_held_out |= holds_out
        counts.clear()
        run = functools.partial(self._run, Executor(self._program, observe=self._observe))
        for index, inputs in itertools.chain(first, calls):
            counts[index] += 1
            has_room = len(self._calibration.calls) < _MOST_CALLS and self._kept_bytes < _MOST_BYTES
            is_enough = not is_used or counts.total() > _ENOUGH_FOR_WEIGHTS
            if self._need is not Need.RANGES and is_enough and not has_room:
                return
            is_held = holds_out and has_room and not counts[index] % _PERIOD
            outputs = run(index, inputs, calibrating=is_used and not is_held)
            if is_held and not self._reached <= self._calibration.reached:
                # It took a branch that would otherwise have no ranges.
                run(index, inputs, calibrating=True)
            elif is_held or (has_room and not holds_out):
                self._keep(self._calibration.calls, index, counts[index], inputs, outputs)
            elif self._takes_seen_call(outputs):
                self._keep(self._calibration.seen_calls, index, counts[index], inputs, outputs)
            yield

    def measures_repeats(self) -> bool:
        """Whether most of the calls to measure on are copies of calls that calibrated."""
        calls = self._calibration.calls
        repeats = sum(_digest(call.signature, call.inputs) in self._calibrated for call in calls)
        return 2 * repeats > len(calls)

    def _takes_seen_call(self, outputs: list[Array]) -> bool:
        calibration = self._calibration
        has_room = len(calibration.seen_calls) < _MOST_CALLS and self._kept_bytes < _MOST_BYTES // 4
        return has_room and calibration.is_held_out and sum(map(np.size, outputs)) <= _SMALL_OUTPUT

    def _keep(
        self,
        kept: list[Example],
        index: int,
        number: int,
        inputs: list[Array],
        outputs: list[Array],
    ) -> None:
        kept.append(Example(index, number, inputs, [excerpt(x, number) for x in outputs]))
        self._kept_bytes += sum(np.asarray(x).nbytes for x in (*inputs, *kept[-1].outputs))

    def _has_state(self) -> bool:
        return any(
            has_trait(node, Trait.EFFECT) or any(x.is_variable for x in node.operands)
            for node in self._program.nodes
        )

    def _run(
        self, executor: Executor, index: int, inputs: list[Array], *, calibrating: bool
    ) -> list[Array]:
        graph = self._program.signatures[index].graph
        self._is_calibrating, self._reached = calibrating, set()
        if calibrating:
            self._calibrated.add(_digest(index, inputs))
        for value, array in zip(graph.inputs, inputs, strict=True):
            if calibrating and value.users in ([], [graph.end]):
                self._calibration.record(value, array)
        return executor.run(graph, inputs)

    def _observe(
        self, node: Node, inputs: Sequence[Array | None], outputs: Sequence[Array]
    ) -> None:
        self._reached.add(node)
        if self._is_calibrating:
            self._calibration.observe(node, inputs, outputs)


def _digest(signature: int, inputs: list[Array]) -> int:
    contents = (tuple(x.flat) if x.dtype.hasobject else x.tobytes() for x in inputs)
    return hash((signature, *contents))


def _calls(
    signatures: Sequence[Signature], sources: Mapping[str | None, Samples]
) -> Iterator[tuple[int, list[Array]]]:
    """The signatures take turns, so that the first calls cover them all.

    One that resets the state runs only at the start, or the others would never see any state.
    """
    found = samples_by_signature(signatures, sources)
    resets = [index for index, signature in enumerate(signatures) if _only_resets(signature)]
    yield from ((index, []) for index in resets)
    streams = [
        zip(itertools.repeat(index), found.get(signature.key, ()))
        for index, signature in enumerate(signatures)
        if index not in resets
    ]
    for index, call in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*streams))):
        yield index, [call[port.key] for port in signatures[index].inputs]


def _only_resets(signature: Signature) -> bool:
    ops = {node.op for node in signature.graph}
    may_read = not ops.isdisjoint({"READ_VARIABLE", "IF", "WHILE"})
    return "ASSIGN_VARIABLE" in ops and not (signature.inputs or may_read)
