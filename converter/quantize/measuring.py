"""Running what a plan makes of the model, and comparing it with the float model."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

import numpy as np

from converter.accuracy.noise import Noise
from converter.accuracy.outputs import Accuracy
from converter.errors import ConverterError
from converter.ir import Array, Node, Origin, Program, Signature
from converter.ir.graph import CUSTOM
from converter.ir.types import F32
from converter.ops.endings import gives_classes, last_step
from converter.options import BUNDLED
from converter.progress import Advance, Progress
from converter.quantize.applying.rewriting import Plan, alone, rewrite
from converter.quantize.calibration.observations import Example, excerpt
from converter.quantize.calibration.statistics import thinned
from converter.quantize.planning.planner import Planner
from converter.quantize.recipe import layer_of
from converter.runtime.executor import Executor
from converter.runtime.isolation import RuntimeCrash, default_runtime, isolated_engine
from converter.runtime.quantized.affine import to_real, to_stored
from converter.targets import finish
from converter.tflite.writer import write

# By the keys of the signature and the output.
Accuracies: TypeAlias = dict[tuple[str, str], Accuracy]
# Runs more calls, and returns the figures for all that it has run.
Measure: TypeAlias = Callable[[Sequence[Example]], Accuracies]

# A layer is tried on this many of the calls that reach it, or until it has yielded enough.
_MOST_TRIALS = 4
_ENOUGH_ELEMENTS = 2**14
# A few huge elements, as transformers have, must not hide that all the others are lost.
_ORDINARY_SHARE = 0.99


@contextmanager
def trial(planner: Planner, plan: Plan, advance: Advance) -> Iterator[Measure]:
    """For decisions, on the bundled interpreter, so that no file depends on what is installed."""
    with _planned(planner, plan) as quantized:
        executor = Executor(quantized)

        def run(signature: Signature, arrays: list[Array]) -> list[Array]:
            return executor.run(signature.graph, arrays)

        yield functools.partial(_compare, {}, planner.program, quantized, run, advance)


def file_accuracy(planner: Planner, plan: Plan, progress: Progress) -> tuple[Accuracies, str]:
    """For the report, with the name of the runtime that ran the file."""
    calls, runtime = planner.calibration.calls, planner.options.runtime or default_runtime()
    with progress("measuring", len(calls)) as advance:
        if runtime != BUNDLED and not any(node.op == CUSTOM for node in planner.program.nodes):
            try:
                return _native_accuracy(planner, plan, runtime, advance), runtime
            except ConverterError as error:
                planner.program.warn(f"the file could not be measured on {runtime}: {error.cause}")
        with trial(planner, plan, advance) as measure:
            return measure(calls), BUNDLED


def _native_accuracy(planner: Planner, plan: Plan, runtime: str, advance: Advance) -> Accuracies:
    failures: list[str] = []
    with _planned(planner, plan) as quantized, TemporaryDirectory() as scratch:
        finish(quantized, planner.target)
        path = Path(scratch, "trial.tflite")
        with path.open("wb") as file:
            write(quantized, file)
        with isolated_engine(path, runtime) as engine:

            def run(signature: Signature, arrays: list[Array]) -> list[Array]:
                keys = (port.key for port in signature.inputs)
                try:
                    answers = engine.run(signature.key, dict(zip(keys, arrays, strict=True)))
                except ConverterError as error:
                    failures.append(error.cause)
                    raise
                return [answers[port.key] for port in signature.outputs]

            calls = planner.calibration.calls
            found = _compare({}, planner.program, quantized, run, advance, calls)
    if failures:
        planner.program.warn(
            f"the file fails on {runtime} in {len(failures)} of {len(calls)} calls, "
            f"which count as noise: {failures[0]}"
        )
    return found


@contextmanager
def _planned(planner: Planner, plan: Plan) -> Iterator[Program]:
    quantized = Program()
    quantized.signatures = rewrite(planner.program, plan)
    try:
        yield quantized
    finally:
        for graph in quantized.graphs:
            graph.discard()


def _compare(
    found: Accuracies,
    original: Program,
    quantized: Program,
    run: Callable[[Signature, list[Array]], list[Array]],
    advance: Advance,
    calls: Sequence[Example],
) -> Accuracies:
    for call in calls:
        key, graph, _, ports = signature = quantized.signatures[call.signature]
        # A flatbuffer's own ends may be quantized already.
        before = original.signatures[call.signature].graph
        given = map(to_real, call.inputs, (x.type for x in before.inputs))
        try:
            inputs = list(map(to_stored, given, (x.type for x in graph.inputs)))
            outputs = (excerpt(each, call.turn) for each in run(signature, inputs))
            answers = list(map(to_real, outputs, (x.type for x in graph.outputs)))
        except RuntimeCrash:
            raise
        except ConverterError:
            # Rounding has led to an index or size that is invalid, so there is no answer.
            answers = [np.zeros(0)] * len(ports)
        outcomes = zip(ports, before.outputs, graph.outputs, call.outputs, answers, strict=True)
        for port, value, rounded, expected, actual in outcomes:
            if (key, port.key) not in found:
                found[key, port.key] = Accuracy(
                    has_classes=gives_classes(port.key, value), step=last_step(rounded)
                )
            found[key, port.key].add(to_real(expected, value.type), actual)
        advance()
    return {names: accuracy for names, accuracy in found.items() if accuracy.count}


def layer_errors(planner: Planner, plan: Plan) -> dict[Origin, float]:
    """The SQNR of each layer that the plan changes, when it alone is changed."""
    program = planner.program
    noises: dict[Node, Noise] = defaultdict(Noise)
    trials: dict[Node, list[int]] = defaultdict(list)

    def observe(node: Node, inputs: Sequence[Array | None], outputs: Sequence[Array]) -> None:
        treatment, sizes = plan.treatments.get(node), trials[node]
        if not (treatment and treatment.changes) or node.subgraphs or _has_state(node):
            return
        if len(sizes) == _MOST_TRIALS or sum(sizes) >= _ENOUGH_ELEMENTS:
            return
        sizes.append(sum(array.size for array in outputs))
        pairs = zip(node.inputs, inputs, strict=True)
        feeds = {value: x for value, x in pairs if value and not value.constant and x is not None}
        with alone(program, node, treatment) as graph:
            answers = Executor(program).run(graph, list(feeds.values()))
        for value, expected, actual in zip(node.outputs, outputs, answers, strict=True):
            if value.dtype == F32:
                limits = planner.ranges.of(value, node) if treatment.scales else (-np.inf, np.inf)
                noises[node].add(*_without_peaks(expected.clip(*limits), actual.clip(*limits)))

    executor = Executor(program, observe=observe)
    for call in planner.calibration.calls[: _MOST_TRIALS * len(program.signatures)]:
        executor.run(program.signatures[call.signature].graph, call.inputs)
    errors: dict[Origin, float] = {}
    for node, noise in noises.items():
        errors[layer_of(node)] = min(noise.sqnr_db, errors.get(layer_of(node), np.inf))
    return errors


def _has_state(node: Node) -> bool:
    return any(value.is_variable for value in node.operands)


def _without_peaks(expected: Array, actual: Array) -> tuple[Array, Array]:
    """Both arrays with the same errors, but with the largest expected values cut down."""
    expected, actual = (thinned(each.reshape(-1), 2**16) for each in (expected, actual))
    sizes = np.abs(expected[expected != 0])
    peak = np.quantile(sizes, _ORDINARY_SHARE) if sizes.size else 0
    ordinary = expected.clip(-peak, peak)
    with np.errstate(invalid="ignore"):
        return ordinary, ordinary + np.where(actual == expected, 0, actual - expected)
