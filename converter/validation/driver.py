"""Validating a file: its structure, then its signatures, then its values."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from converter.errors import ConverterError, listing, located
from converter.files import check_outputs, sample_files
from converter.frontends import open_source
from converter.frontends.source import Arrays, Call, Source
from converter.ir import Signature
from converter.options import Options
from converter.progress import Progress, silent
from converter.quantize.tolerance import sqnr_floor
from converter.runtime.engines import open_engine
from converter.runtime.executor import Executor
from converter.targets import target_of
from converter.tflite.reader import read
from converter.validation.calls import arguments, plan_calls, results
from converter.validation.comparison import Bound, Exchange, Judged, judge
from converter.validation.layers import LayerComparison
from converter.validation.loops import endless_loop
from converter.validation.recording import read_recording, write_recording
from converter.validation.report import ValidationReport
from converter.validation.request import UNOPTIMIZED, Request
from converter.validation.selection import Selection
from converter.validation.silence import silenced
from converter.validation.structure import check_structure

_TOLERANCE = 1e-4
# TensorFlow rounds each step of such a model to 16 bits, and the file does not.
_HALF_PRECISION_TOLERANCE = 3e-2
_MOST_CALIBRATION_CALLS = 64
_RECORDING = "recording"
_REFERENCES = {
    UNOPTIMIZED: "the unoptimized lowering",
    _RECORDING: "the recording",
}


def run_validation(
    path: Path, saved_model: Path | None, request: Request, progress: Progress = silent
) -> ValidationReport:
    """A fault in the file is in the report. A file that cannot be read at all raises."""
    model = open_source(saved_model, request.options.tags) if saved_model else None
    sources = model.files if model else []
    check_outputs([request.record], [path, *sources, *sample_files(request.inputs.values())])
    with located(model=str(path)):
        return _Validation(path, model, request, progress).run()


def validate_draft(
    draft: Path, out: Path, model: Source, options: Options, progress: Progress = silent
) -> ValidationReport:
    """Check the file that a conversion is about to put in place, and raise unless it is ok."""
    floor = sqnr_floor(read(draft).program)
    if floor and options.min_sqnr is not None:
        floor = min(floor, options.min_sqnr)
    request = Request(
        target_of(options).settled(options),
        inputs=options.calibration,
        most_calls=_MOST_CALIBRATION_CALLS,
        against=options.against,
        min_sqnr=floor,
        by_layer=bool(options.report),
    )
    report = _Validation(draft, model, request, progress).run()
    report.model = str(out)
    if not report.ok:
        report.notes.append("No file was written. To get it unchecked, leave out --validate.")
        raise report.error()
    return report


class _Validation:
    def __init__(
        self, path: Path, model: Source | None, request: Request, progress: Progress
    ) -> None:
        self._path = path
        self._request = request
        self._progress = progress
        self._file = read(path)
        self._selection = Selection(model, request.options, self._file) if model else None
        self._judge = model.judge if model else ""
        self._report = ValidationReport(str(path), request.runtime)
        self._signatures = self._selection.signatures if self._selection else self._chosen()

    @property
    def _resets(self) -> bool:
        """Whoever asks for fused ops in a model without state must reset them between calls."""
        has_state = self._selection and self._selection.outline.changes_state
        return self._request.options.rnn == "fused" and not has_state

    def _chosen(self) -> list[Signature]:
        held = {signature.key: signature for signature in self._file.program.signatures}
        if missing := [key for key in self._request.options.signature if key not in held]:
            raise ConverterError(
                f"it has no signature {listing(missing)}", f"Choose from: {listing(held)}."
            )
        return [held[key] for key in dict.fromkeys(self._request.options.signature or held)]

    def run(self) -> ValidationReport:
        report = self._report
        check_structure(self._file, report)
        if self._selection:
            self._check_signatures(self._selection)
        if not report.ok:
            report.add("values", "could not run", "an earlier check failed")
        elif isinstance(self._request.against, Path):
            self._check_recording(self._request.against)
        elif self._selection:
            self._check_source(self._selection)
        else:
            report.add("values", "skipped", "give --saved-model or --against FILE.npz to compare")
        return report

    def _check_signatures(self, selection: Selection) -> None:
        if faults := list(selection.faults()):
            self._report.add("signatures", "failed", "; ".join(faults))
            self._report.notes.append(
                "If the file was converted with --input-tensor, --output-tensor, --exported-name "
                "or --tags, give the same flags here."
            )
        else:
            keys = listing(selection.outline.prototypes)
            self._report.add("signatures", "passed", f"{keys}, as in the model")

    def _check_recording(self, path: Path) -> None:
        outputs = {each.key: {port.key for port in each.outputs} for each in self._signatures}
        recorded = [pair for pair in read_recording(path) if pair[0].signature in outputs]
        self._report.reference = _RECORDING
        if unanswered := outputs.keys() - {call.signature for call, _ in recorded}:
            detail = f"the recording has no call of {listing(sorted(unanswered))}"
            self._report.add("values", "could not run", detail)
            return
        for call, answer in recorded:
            if answer.keys() != (held := outputs[call.signature]):
                detail = f"{listing(sorted(held))} in the file, but {listing(sorted(answer))}"
                self._report.add("values", "failed", f"the outputs are {detail} in the recording")
                return
        calls = [call for call, _ in recorded]
        if self._loops_end(calls):
            self._check_values(calls, [answer for _, answer in recorded])

    def _loops_end(self, calls: Sequence[Call]) -> bool:
        if error := endless_loop(self._file.program, self._signatures, calls):
            self._could_not_run(error)
        return error is None

    def _check_source(self, selection: Selection) -> None:
        request = self._request
        calls = plan_calls(self._signatures, request.inputs, request.most_calls)
        if not self._loops_end(calls):
            return
        try:
            with self._progress("running the reference", None):
                answers = self._reference_answers(selection, calls)
        except ConverterError as error:
            self._could_not_run(error)
            if error.node and not request.inputs:
                self._report.notes.append("The inputs were made up. Give real ones with --inputs.")
            return
        if request.record:
            write_recording(request.record, calls, answers)
        self._check_values(calls, answers)

    def _reference_answers(self, selection: Selection, calls: Sequence[Call]) -> list[Arrays]:
        against, report = self._request.against, self._report
        if against != UNOPTIMIZED:
            report.reference = self._judge.lower()
            try:
                with silenced():
                    return selection.source.answers(selection.options, calls)
            except ConverterError as error:
                if against:
                    raise
                report.notes.append(f"{error.cause}.")
        report.reference = UNOPTIMIZED
        report.notes.append(
            "The unoptimized lowering shares the converter's reading of each TensorFlow op, "
            "so a mistake in that goes unseen."
        )
        executor = Executor(selection.lowering)
        by_key = {signature.key: signature for signature in selection.lowering.keyed_signatures}
        answers = []
        for call in calls:
            signature = by_key[call.signature]
            outputs = executor.run(signature.graph, arguments(signature, call))
            answers.append(results(signature, outputs))
        return answers

    def _file_answers(self, calls: Sequence[Call]) -> list[Arrays]:
        by_key = {signature.key: signature for signature in self._signatures}
        answers: list[Arrays] = []
        with self._progress("validating", len(calls)) as advance:
            for call in calls:
                if not answers or self._resets:
                    with silenced():
                        engine = open_engine(self._path, self._request.runtime)
                signature = by_key[call.signature]
                own = engine.signature(call.signature if self._file.signature_defs else None)
                keys = (port.key for port in own.inputs)
                inputs = dict(zip(keys, arguments(signature, call), strict=True))
                with silenced():
                    outputs = engine.run(own.key, inputs)
                answers.append(results(signature, (outputs[port.key] for port in own.outputs)))
                advance()
        return answers

    def _could_not_run(self, error: ConverterError) -> None:
        placed = ConverterError(error.cause, node=error.node, op=error.op)
        self._report.add("values", "could not run", str(placed))
        self._report.notes += [error.remedy] if error.remedy else []

    def _bound(self) -> Bound:
        request = self._request
        if request.tolerance is not None or request.min_sqnr is not None:
            return Bound(request.tolerance, request.min_sqnr)
        if floor := sqnr_floor(self._file.program):
            return Bound(min_sqnr_db=floor)
        is_half = self._selection and self._selection.outline.has_half_precision
        return Bound(_HALF_PRECISION_TOLERANCE if is_half else _TOLERANCE)

    def _check_values(self, calls: Sequence[Call], expected: Sequence[Arrays]) -> None:
        try:
            exchanges = list(map(Exchange, calls, expected, self._file_answers(calls)))
        except ConverterError as error:
            self._could_not_run(error)
            return
        report, bound = self._report, self._bound()
        report.calls, (report.tolerance, report.min_sqnr_db) = len(calls), bound
        with np.errstate(all="ignore"):
            judged = list(judge(self._signatures, exchanges, bound))
            report.outputs = [each.result for each in judged]
            self._conclude(bound)
            if wrong := [each for each in judged if each.witness is not None]:
                self._explain(min(wrong, key=lambda each: each.witness or 0), calls, bound)
            elif self._request.by_layer and self._selection:
                self._measure_layers(self._selection, calls)

    def _conclude(self, bound: Bound) -> None:
        report = self._report
        statuses = {output.status for output in report.outputs}
        reference = _REFERENCES.get(str(report.reference)) or self._judge
        method = (
            f"{report.calls} calls on the {report.runtime} runtime against {reference}, {bound}"
        )
        if self._resets:
            report.notes.append("State was reset before each call, as the app must do too.")
        if "failed" in statuses:
            report.add("values", "failed", method)
        elif "could not run" in statuses:
            report.add("values", "could not run", "the reference gives NaN; give other --inputs")
        elif statuses != {"skipped"}:
            report.add("values", "passed", method)
        if random := [each.name for each in report.outputs if each.status == "skipped"]:
            report.add("random outputs", "skipped", f"nothing can foretell {listing(random)}")

    def _explain(self, wrong: Judged, calls: Sequence[Call], bound: Bound) -> None:
        report = self._report
        if bound.min_sqnr_db is not None:
            report.notes.append(
                "A quantized model is accurate only on inputs like its calibration samples. "
                "Validate it on such --inputs, or convert it with --min-sqnr."
            )
        if not self._selection:
            report.notes.append("Give --saved-model to find the first op that diverges.")
            return
        try:
            last = wrong.witness or 0
            made = calls[last if self._resets else 0 : last + 1]
            comparison = LayerComparison(self._signatures, self._selection.lowering, made)
        except ConverterError as error:
            report.notes.append(f"The first op that diverges was not found: {error.cause}")
            return
        report.layers = comparison.layers()
        report.first_divergence = comparison.first_divergence(wrong.result.name, bound)
        report.notes.insert(
            0,
            f"The first to diverge is {report.first_divergence}."
            if report.first_divergence
            else "On the bundled interpreter the file agrees with the unoptimized lowering, so the "
            "difference lies in the lowering itself, in the runtime or in the reference.",
        )

    def _measure_layers(self, selection: Selection, calls: Sequence[Call]) -> None:
        for signature in self._signatures:
            first = next(call for call in calls if call.signature == signature.key)
            with suppress(ConverterError):
                comparison = LayerComparison(self._signatures, selection.lowering, [first])
                self._report.layers += comparison.layers()
