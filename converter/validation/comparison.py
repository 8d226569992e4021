"""Judging a file's answers by the reference's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from converter.accuracy.outputs import Accuracy
from converter.errors import listing
from converter.frontends.source import Arrays, Call
from converter.ir import Port, Signature, Type, Value
from converter.ops.endings import gives_classes, last_step
from converter.tflite.text import strings_type
from converter.validation.bounds import Bound, largest_error
from converter.validation.randomness import random_values
from converter.validation.report import OutputResult, Status
from converter.validation.selection import stands_for

RANDOM = "it is random, so only its type and shape were compared"
EVEN = "it is within one step of even odds for these inputs"
EMPTY = "it is empty or infinite for these inputs"


class Exchange(NamedTuple):
    number: int
    call: Call
    expected: Arrays
    actual: Arrays
    # Whether the signature's first call had the same inputs.
    is_repeat: bool


class Judged(NamedTuple):
    result: OutputResult
    # A call that shows the output's fault, if its values are at fault.
    witness: Exchange | None = None


class Comparison:
    """Takes one call after another, and keeps only those that show a fault."""

    def __init__(self, signatures: Sequence[Signature], bound: Bound) -> None:
        random = random_values([signature.graph for signature in signatures])
        self._outputs = [
            _Output(key, port, value, bound, is_random=value in random)
            for key, graph, _, ports in signatures
            for port, value in zip(ports, graph.outputs, strict=True)
        ]
        self.calls = 0
        # Whether the reference's answers held nothing but zeros, as when nothing is detected.
        self.is_blank = True
        self.first_calls: dict[str, Call] = {}

    def add(self, call: Call, expected: Arrays, actual: Arrays) -> None:
        first = self.first_calls.get(call.signature)
        is_repeat = first is not None and _are_equal(call, first)
        exchange = Exchange(self.calls, call, expected, actual, is_repeat)
        self.first_calls.setdefault(call.signature, call)
        self.calls += 1
        self.is_blank &= all(x.dtype.kind in "biufc" and not x.any() for x in expected.values())
        with np.errstate(all="ignore"):
            for output in self._outputs:
                if output.signature == call.signature:
                    output.add(exchange)

    def judged(self) -> list[Judged]:
        with np.errstate(all="ignore"):
            return [output.judged() for output in self._outputs]


class _Output:
    def __init__(
        self, key: str, port: Port, value: Value, bound: Bound, *, is_random: bool
    ) -> None:
        self.signature = key
        self._name, self._bound, self._is_random = port.key, bound, is_random
        self._type = strings_type(value.type) if port.is_text else value.type
        self._accuracy = Accuracy(has_classes=gives_classes(port.key, value), step=last_step(value))
        self._largest = 0.0
        self._has_nan = False
        self._misfit: Judged | None = None
        self._first: Exchange | None = None
        self._wrong: Exchange | None = None

    def add(self, exchange: Exchange) -> None:
        expected, actual = exchange.expected[self._name], exchange.actual[self._name]
        wanted = Type(expected.dtype, expected.shape)
        given = self._type if self._is_random else self._type.with_shape(actual.shape)
        if not (self._misfit or stands_for(given, wanted)):
            detail = f"in call {exchange.number} it is {given}, but should be {wanted}"
            self._misfit = Judged(self._unmeasured("failed", detail), exchange)
        if self._misfit or self._is_random:
            return
        self._accuracy.add(expected, actual)
        self._largest = max(self._largest, largest_error(expected, actual))
        self._has_nan |= expected.dtype.kind == "f" and bool(np.isnan(expected).any())
        self._first = self._first or exchange
        if not (self._wrong or self._bound.holds(expected, actual)):
            self._wrong = exchange

    def judged(self) -> Judged:
        accuracy, bound = self._accuracy, self._bound
        if self._misfit or self._is_random:
            return self._misfit or Judged(self._unmeasured("skipped", RANDOM))
        is_noisy = bound.is_too_noisy(accuracy)
        witness = self._wrong or self._first
        if witness and (is_noisy or (self._wrong and bound.min_sqnr_db is None)):
            return Judged(self._measured("failed", self._diagnosis(witness)), witness)
        if bound.min_sqnr_db is not None and accuracy.agrees_less_than(bound.min_agreement):
            return Judged(self._measured("failed", "its top class too often differs"))
        if accuracy.count and accuracy.is_even:
            return Judged(self._measured("skipped", EVEN))
        if accuracy.count:
            return Judged(self._measured("passed"))
        if self._has_nan:
            detail = "the reference gives only NaN for these inputs"
            return Judged(self._unmeasured("could not run", detail))
        return Judged(self._unmeasured("skipped", EMPTY))

    def _unmeasured(self, status: Status, detail: str) -> OutputResult:
        return OutputResult(self.signature, self._name, status, detail=detail)

    def _measured(self, status: Status, detail: str = "") -> OutputResult:
        accuracy = self._accuracy
        errors = self._largest, round(accuracy.sqnr_db, 2)
        likeness = accuracy.agreement, accuracy.cosine
        return OutputResult(self.signature, self._name, status, *errors, detail, *likeness)

    def _diagnosis(self, exchange: Exchange) -> str:
        number, _, answers, actuals, is_repeat = exchange
        expected, actual, bound = answers[self._name], actuals[self._name], self._bound
        if actual.dtype.kind == "f" and (np.isnan(actual) & ~np.isnan(expected)).any():
            return f"in call {number} it holds NaN"
        others = [
            name
            for name, x in answers.items()
            if name != self._name and (x.dtype, x.shape) == (actual.dtype, actual.shape)
        ]
        if swapped := [name for name in others if bound.holds(answers[name], actual)]:
            return f"in call {number} it holds what {listing(swapped)} should"
        accuracy = self._accuracy
        if accuracy.columns_sqnr_db == accuracy.sqnr_db and bound.is_too_noisy(accuracy):
            return "the error is in columns that are far smaller than its others"
        if is_repeat:
            return (
                f"it is wrong only once a call is repeated, in call {number}, so state is at fault"
            )
        if bound.tolerance is None:
            return "it has too much noise"
        count = bound.count_wrong(expected, actual)
        return f"in call {number}, {count} of {expected.size} values differ"


def _are_equal(one: Call, other: Call) -> bool:
    return all(np.array_equal(array, other.inputs[key]) for key, array in one.inputs.items())
