"""Running the float model on samples, some of which are kept out to measure on."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from converter.ir import Array, Node, Program, Signature, Value
from converter.ops import Trait, has_trait
from converter.parsers import Samples
from converter.progress import Progress
from converter.quantize.calibration.observations import Calibration, Example, Need, excerpt
from converter.runtime.executor import Executor
from converter.samples.signatures import samples_by_signature

# Calls are kept to measure the quantized model on, up to these limits.
_MOST_CALLS = 64
_MOST_BYTES = 2**27
_SMALL_OUTPUT = 64
# Of each so many calls, the last is held out of calibration, if there are enough to spare it.
_PERIOD = 4
_FEWEST_TO_SPARE = 8
# Weights learn little from more calls than this, so only ranges read them all.
_ENOUGH_FOR_WEIGHTS = 256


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
        turn = number // _PERIOD
        kept.append(Example(index, turn, inputs, [excerpt(x, turn) for x in outputs]))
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
