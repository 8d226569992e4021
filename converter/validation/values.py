"""Checking a file's answers against a reference's, and explaining a mismatch."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from converter.errors import ConverterError, listing
from converter.frontends.source import Arrays, Call
from converter.ir import Signature
from converter.options import BUNDLED
from converter.progress import Progress
from converter.runtime.isolation import RuntimeCrash, default_runtime
from converter.tflite.reader import ModelFile
from converter.validation.answers import (
    FileRunner,
    NoAnswer,
    Reference,
    answered,
    lowered_answers,
    own_answers,
)
from converter.validation.bounds import Bound
from converter.validation.calls import plan_calls
from converter.validation.comparison import EMPTY, EVEN, RANDOM, Comparison, Exchange
from converter.validation.floors import sqnr_floor
from converter.validation.layers import LayerComparison
from converter.validation.loops import EndlessLoop, ending_calls
from converter.validation.recording import RecordedCall, recorded
from converter.validation.report import Status, ValidationReport
from converter.validation.request import UNOPTIMIZED, Request
from converter.validation.selection import Selection

# The same calls each time.
_Calls: TypeAlias = "Callable[[], Iterable[Call]]"

_FLOAT_BOUND = Bound(1e-4, offset_share=0.1)
# TensorFlow rounds each step of such a model to 16 bits, and the file does not.
_HALF_PRECISION_BOUND = Bound(3e-2)
# That are made again, for the state that they leave, to explain a later one.
_MOST_REPLAYED = 64
_RECORDING = "recording"
_REFERENCES = {UNOPTIMIZED: "the unoptimized lowering", _RECORDING: "the recording"}
# By why an output was not judged: the check's name and its detail.
_SKIPPED = {
    RANDOM: ("random outputs", "nothing can foretell {}"),
    EMPTY: ("empty outputs", "these inputs give no value of {}; give other --inputs"),
    EVEN: ("even outputs", "these inputs move {} by less than its rounding; give other --inputs"),
}


@dataclass
class ValueCheck:
    """Adds its findings to the report."""

    file: ModelFile
    signatures: Sequence[Signature]
    selection: Selection | None
    request: Request
    report: ValidationReport
    progress: Progress

    def against_recording(self, recording: Sequence[RecordedCall]) -> None:
        outputs = {each.key: {port.key for port in each.outputs} for each in self.signatures}
        held = [each for each in recording if each.signature in outputs]
        self.report.reference = _RECORDING
        if unanswered := outputs.keys() - {each.signature for each in held}:
            detail = f"the recording has no call of {listing(sorted(unanswered))}"
            self.report.add("values", "could not run", detail)
            return
        for key, _, answer in held:
            if answer.keys() != (own := outputs[key]):
                detail = f"{listing(sorted(own))} in the file, but {listing(sorted(answer))}"
                self.report.add("values", "failed", f"the outputs are {detail} in the recording")
                return
        self._check(lambda: (each.call for each in held), lambda _: (each.answer for each in held))

    def against_source(self, selection: Selection) -> None:
        request, report = self.request, self.report
        calls = partial(plan_calls, self.signatures, request.inputs, request.most_calls)
        try:
            if request.against != UNOPTIMIZED:
                report.reference = selection.source.judge.lower()
                try:
                    return self._check(calls, partial(own_answers, selection))
                except NoAnswer as error:
                    if request.against:
                        raise
                    report.notes.append(f"{error.cause}.")
            report.reference = UNOPTIMIZED
            report.notes.append(
                f"The unoptimized lowering shares the converter's reading of the "
                f"{selection.source.noun}, so a mistake in that goes unseen."
            )
            self._check(calls, partial(lowered_answers, selection))
        except NoAnswer as error:
            self._give_up("could not run", error)
            if error.node and not request.inputs:
                report.notes.append("The inputs were made up. Give real ones with --inputs.")

    @cached_property
    def _resets(self) -> bool:
        """Whoever asks for fused ops in a model without state must reset them between calls."""
        has_state = self.selection and self.selection.outline.changes_state
        return self.request.options.rnn == "fused" and not has_state

    @cached_property
    def _bound(self) -> Bound:
        request = self.request
        if request.tolerance is not None or request.min_sqnr is not None:
            return Bound(request.tolerance, request.min_sqnr, request.min_agreement)
        if floor := sqnr_floor(self.file.program):
            return Bound(None, floor, request.min_agreement)
        is_half = self.selection and self.selection.outline.has_half_precision
        return _HALF_PRECISION_BOUND if is_half else _FLOAT_BOUND

    def _check(self, calls: _Calls, reference: Reference) -> None:
        pairs = answered(reference, ending_calls(self.file.program, self.signatures, calls()))
        if self.request.record:
            pairs = recorded(self.request.record, pairs)
        try:
            comparison = self._compare(pairs)
        except EndlessLoop as error:
            self._give_up("could not run", error)
            return
        if isinstance(comparison, ConverterError):
            is_crash = isinstance(comparison, RuntimeCrash)
            self._give_up("failed" if is_crash else "could not run", comparison)
            return
        report, judged = self.report, comparison.judged()
        report.calls, report.outputs = comparison.calls, [each.result for each in judged]
        self._conclude(is_blank=comparison.is_blank)
        with np.errstate(all="ignore"):
            if wrong := [(each.witness, each.result.name) for each in judged if each.witness]:
                self._explain(*min(wrong, key=lambda each: each[0].number), calls)
            elif self.request.by_layer and self.selection:
                self._measure_layers(self.selection, comparison.first_calls.values())

    def _compare(self, pairs: Iterator[tuple[Call, Arrays]]) -> Comparison | ConverterError:
        """The error is the file's. A recording is finished all the same."""
        comparison, path = Comparison(self.signatures, self._bound), Path(self.report.model)
        with (
            FileRunner(path, self.request.runtime, self.signatures, resets=self._resets) as runner,
            self.progress("validating", None) as advance,
        ):
            for call, expected in pairs:
                try:
                    comparison.add(call, expected, runner.answer(call))
                except ConverterError as error:
                    for _ in pairs if self.request.record else ():
                        advance()
                    return error
                advance()
        return comparison

    def _give_up(self, status: Status, error: ConverterError) -> None:
        placed = ConverterError(error.cause, node=error.node, op=error.op)
        self.report.add("values", status, str(placed))
        self.report.notes += [error.remedy] if error.remedy else []

    def _conclude(self, *, is_blank: bool) -> None:
        report, bound = self.report, self._bound
        report.tolerance, report.min_sqnr_db = bound.tolerance, bound.min_sqnr_db
        statuses = {output.status for output in report.outputs}
        judge = self.selection and self.selection.source.judge
        reference = _REFERENCES.get(str(report.reference), judge)
        method = (
            f"{report.calls} calls on the {report.runtime} runtime against {reference}, {bound}"
        )
        if "failed" in statuses:
            report.add("values", "failed", method)
        elif "could not run" in statuses:
            report.add("values", "could not run", "the reference gives NaN; give other --inputs")
        elif statuses != {"skipped"}:
            report.add("values", "passed", method)
            if is_blank:
                detail = "these inputs give only zeros, as a wrong file may; give other --inputs"
                report.add("zero outputs", "skipped", detail)
        for why, (check, detail) in _SKIPPED.items():
            if names := [each.name for each in report.outputs if each.detail == why]:
                report.add(check, "skipped", detail.format(listing(names)))
        self._add_notes("failed" in statuses)

    def _add_notes(self, has_failed: bool) -> None:
        notes = self.report.notes
        if self._resets:
            notes.append("State was reset before each call, as the app must do too.")
        if self.report.runtime == BUNDLED:
            extra = ": pip install 'liteconvert[litert]'" if default_runtime() == BUNDLED else "."
            notes.append(
                "Only the bundled interpreter ran the file, and it shares the converter's "
                f"assumptions. Check on LiteRT too{extra}"
            )
        if has_failed and self._bound.min_sqnr_db is not None:
            notes.append(
                "A quantized model is accurate only on inputs like its calibration samples. "
                "Validate it on such --inputs, or convert it with --min-sqnr."
            )

    def _explain(self, witness: Exchange, output: str, calls: _Calls) -> None:
        report = self.report
        if not self.selection:
            report.notes.append("Give --saved-model to find the first op that diverges.")
            return
        earlier = 0 if self._resets or witness.number > _MOST_REPLAYED else witness.number
        try:
            made = [*itertools.islice(calls(), earlier), witness.call]
            comparison = LayerComparison(self.signatures, self.selection.lowering, made)
        except ConverterError as error:
            report.notes.append(f"The first op that diverges was not found: {error.cause}")
            return
        report.layers = comparison.layers()
        report.first_divergence = comparison.first_divergence(output, self._bound)
        report.notes.insert(
            0,
            f"The first to diverge is {report.first_divergence}."
            if report.first_divergence
            else "On the bundled interpreter the file agrees with the unoptimized lowering, so the "
            "difference lies in the lowering itself, in the runtime or in the reference.",
        )

    def _measure_layers(self, selection: Selection, first_calls: Iterable[Call]) -> None:
        for call in first_calls:
            with suppress(ConverterError):
                comparison = LayerComparison(self.signatures, selection.lowering, [call])
                self.report.layers += comparison.layers()
