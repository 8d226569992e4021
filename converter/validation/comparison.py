"""Judging a file's answers by the reference's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from converter.errors import listing
from converter.frontends.source import Arrays, Call
from converter.ir import Array, Graph, Node, Signature, Type, Value
from converter.ops import Trait, has_effect, has_trait
from converter.ops.state import draws_numbers
from converter.quantize.tolerance import Noise
from converter.validation.report import OutputResult
from converter.validation.selection import stands_for


class Bound(NamedTuple):
    """How far answers may be off: each element by a tolerance, or all together by their noise."""

    tolerance: float | None = None
    min_sqnr_db: float | None = None

    def holds(self, expected: Array, actual: Array) -> bool:
        if self.min_sqnr_db is None:
            return not count_wrong(expected, actual, self.tolerance or 0)
        return errors([(expected, actual)])[1] >= self.min_sqnr_db

    def __str__(self) -> str:
        if self.min_sqnr_db is None:
            return f"tolerance {self.tolerance:g}"
        return f"SQNR of at least {self.min_sqnr_db:g} dB"


class Exchange(NamedTuple):
    call: Call
    expected: Arrays
    actual: Arrays


class Judged(NamedTuple):
    result: OutputResult
    # The number of a call that shows the output's fault, if its values are at fault.
    witness: int | None = None


def count_wrong(expected: Array, actual: Array, tolerance: float) -> int:
    """A float may be off by `tolerance` times the sum of its size and the array's RMS."""
    if expected.dtype.kind not in "fc":
        return int(np.count_nonzero(expected != actual))
    expected, actual = _widened(expected), _widened(actual)
    sizes = np.abs(expected[np.isfinite(expected)])
    rms = np.sqrt(np.mean(np.square(sizes))) if sizes.size else 0
    is_close = np.isclose(actual, expected, tolerance, tolerance * rms, equal_nan=True)
    return int(np.count_nonzero(~is_close))


def errors(pairs: Sequence[tuple[Array, Array]]) -> tuple[float, float]:
    """The largest error and the SQNR in dB, over pairs of expected and actual arrays."""
    noise, largest = Noise(), 0.0
    for expected, actual in pairs:
        noise.add(expected, actual)
        differs = np.asarray(expected != actual)
        if expected.dtype.kind in "iufc":
            differs = differs & ~(np.isnan(expected) & np.isnan(actual))
            gaps = np.abs(_widened(expected)[differs] - _widened(actual)[differs])
        else:
            gaps = differs.astype(float)
        largest = max(largest, float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0)))
    return largest, round(noise.sqnr_db, 2)


def _widened(array: Array) -> Array:
    return np.asarray(array, np.result_type(array, np.float64))


def judge(
    signatures: Sequence[Signature], exchanges: Sequence[Exchange], bound: Bound
) -> Iterator[Judged]:
    random = _random_values([signature.graph for signature in signatures])
    for key, graph, _, ports in signatures:
        own = {at: each for at, each in enumerate(exchanges) if each.call.signature == key}
        for port, value in zip(ports, graph.outputs, strict=True):
            if misfit := _misfit(port.key, value.type, own, is_random=value in random):
                yield Judged(OutputResult(key, port.key, "failed", detail=misfit[1]), misfit[0])
            elif value in random:
                detail = "it is random, so only its type and shape were compared"
                yield Judged(OutputResult(key, port.key, "skipped", detail=detail))
            else:
                yield _by_values(key, port.key, own, bound)


def _misfit(
    name: str, stated: Type, exchanges: dict[int, Exchange], *, is_random: bool
) -> tuple[int, str] | None:
    for number, (_, expected, actual) in exchanges.items():
        wanted = Type(expected[name].dtype, expected[name].shape)
        given = stated if is_random else stated.with_shape(actual[name].shape)
        if not stands_for(given, wanted):
            return number, f"in call {number} it is {given}, but should be {wanted}"
    return None


def _by_values(key: str, name: str, exchanges: dict[int, Exchange], bound: Bound) -> Judged:
    pairs = {at: (each.expected[name], each.actual[name]) for at, each in exchanges.items()}
    largest, sqnr = errors(list(pairs.values()))
    wrong = [at for at, pair in pairs.items() if not bound.holds(*pair)]
    if bound.min_sqnr_db is not None and sqnr >= bound.min_sqnr_db:
        wrong = []
    if wrong:
        detail = _diagnosis(name, wrong[0], exchanges, bound)
        return Judged(OutputResult(key, name, "failed", largest, sqnr, detail), wrong[0])
    arrays = [expected for expected, _ in pairs.values() if expected.size]
    if arrays and all(each.dtype.kind == "f" and np.isnan(each).all() for each in arrays):
        detail = "the reference gives only NaN for these inputs"
        return Judged(OutputResult(key, name, "could not run", detail=detail))
    return Judged(OutputResult(key, name, "passed", largest, sqnr))


def _diagnosis(name: str, number: int, exchanges: dict[int, Exchange], bound: Bound) -> str:
    call, answers, actuals = exchanges[number]
    expected, actual = answers[name], actuals[name]
    if actual.dtype.kind == "f" and (np.isnan(actual) & ~np.isnan(expected)).any():
        return f"in call {number} it holds NaN"
    alike = {k: x for k, x in answers.items() if (x.dtype, x.shape) == (actual.dtype, actual.shape)}
    if others := [other for other, array in alike.items() if bound.holds(array, actual)]:
        return f"in call {number} it holds what {listing(others)} should"
    if any(_are_equal(call, each.call) for at, each in exchanges.items() if at < number):
        return f"it is wrong only once a call is repeated, in call {number}, so state is at fault"
    if bound.tolerance is None:
        return "it has too much noise"
    count = count_wrong(expected, actual, bound.tolerance)
    return f"in call {number}, {count} of {expected.size} values differ"


def _are_equal(one: Call, other: Call) -> bool:
    return all(np.array_equal(array, other.inputs[key]) for key, array in one.inputs.items())


def _random_values(graphs: Sequence[Graph]) -> set[Value]:
    """The values that random numbers reach, be it through a variable."""
    nodes = [node for graph in graphs for node in graph.nodes]
    reached = _downstream(nodes, [node for node in nodes if _draws(node)])
    if any(map(has_effect, reached)):
        reached = _downstream(nodes, [node for node in nodes if has_trait(node, Trait.IMPURE)])
    return {value for node in reached for value in node.outputs}


def _draws(node: Node) -> bool:
    inner = (each for graph in node.subgraphs for each in graph.nodes)
    return draws_numbers(node) or any(map(_draws, inner))


def _downstream(nodes: Sequence[Node], starts: Sequence[Node]) -> set[Node]:
    reached = set(starts)
    for node in nodes:
        if node.op != "SHAPE" and any(value.producer in reached for value in node.operands):
            reached.add(node)
    return reached
