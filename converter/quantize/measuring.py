"""Running what a plan makes of the model, and comparing it with the float model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Node, Origin, Program
from converter.ir.types import F32
from converter.progress import Progress, silent
from converter.quantize.calibration import Example
from converter.quantize.planning import Planner
from converter.quantize.recipe import layer_of
from converter.quantize.report import OutputError
from converter.quantize.rewriting import Plan, alone, rewrite
from converter.quantize.statistics import thinned
from converter.quantize.tolerance import Noise
from converter.runtime.executor import Executor
from converter.runtime.quantized.affine import to_real, to_stored

# A layer is tried on this many of the calls that reach it, or until it has yielded enough.
_MOST_TRIALS = 4
_ENOUGH_ELEMENTS = 2**14
# A few huge elements, as transformers have, must not hide that all the others are lost.
_ORDINARY_SHARE = 0.99


def output_errors(
    program: Program, plan: Plan, calls: Sequence[Example], progress: Progress = silent
) -> list[OutputError]:
    quantized = Program()
    quantized.signatures = rewrite(program, plan)
    executor = Executor(quantized)
    noises: dict[tuple[str, str], Noise] = defaultdict(Noise)
    with progress("measuring", len(calls)) as advance:
        for call in calls:
            key, graph, _, ports = quantized.signatures[call.signature]
            try:
                inputs = list(map(to_stored, call.inputs, (x.type for x in graph.inputs)))
                answers = [
                    *map(to_real, executor.run(graph, inputs), (x.type for x in graph.outputs))
                ]
            except ConverterError:
                # Rounding has led to an index or size that is invalid, so there is no answer.
                answers = [np.zeros(0)] * len(ports)
            for port, expected, actual in zip(ports, call.outputs, answers, strict=True):
                noises[key, port.key].add(expected, actual)
            advance()
    for graph in quantized.graphs:
        graph.discard()
    return [OutputError(*names, round(noise.sqnr_db, 2)) for names, noise in noises.items()]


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
