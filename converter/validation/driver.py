"""Validating a file: its structure, then its signatures, then its values."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from converter.errors import ConverterError, listing, located
from converter.files import check_outputs
from converter.frontends import source_for
from converter.frontends.source import Source
from converter.ir import Signature
from converter.options import Options
from converter.progress import Progress, silent
from converter.runtime.isolation import default_runtime
from converter.samples.listing import sample_files
from converter.samples.preprocessing import Preprocessing, sample_sets
from converter.targets import target_of
from converter.tflite.reader import ModelFile, read
from converter.tflite.task_metadata import task_of
from converter.validation.floors import sqnr_floor
from converter.validation.recording import open_recording
from converter.validation.report import ValidationReport
from converter.validation.request import Request
from converter.validation.selection import Selection
from converter.validation.structure import check_structure
from converter.validation.values import ValueCheck

_MOST_CALIBRATION_CALLS = 64


def run_validation(
    path: Path, saved_model: Path | None, request: Request, progress: Progress = silent
) -> ValidationReport:
    """A fault in the file is in the report. A file that cannot be read at all raises."""
    model = source_for(saved_model, request.options) if saved_model else None
    sources = model.files if model else []
    check_outputs([request.record], [path, *sources, *sample_files(request.inputs.values())])
    with located(model=str(path)):
        return _validate(path, model, request, progress)


def validate_draft(
    draft: Path, out: str, model: Source, options: Options, progress: Progress = silent
) -> ValidationReport:
    """Check the file that a conversion is about to put in place."""
    floor = sqnr_floor(read(draft).program)
    if floor and options.min_sqnr is not None:
        floor = min(floor, options.min_sqnr)
    request = Request(
        target_of(options).settled(options),
        inputs=options.calibration,
        most_calls=_MOST_CALIBRATION_CALLS,
        against=options.against,
        runtime=options.runtime or default_runtime(),
        min_sqnr=floor,
        by_layer=bool(options.report),
    )
    report = _validate(draft, model, request, progress)
    report.model = out
    if not report.ok:
        report.notes.append("No file was written. To get it unchecked, leave out --validate.")
    return report


def _validate(
    path: Path, model: Source | None, request: Request, progress: Progress
) -> ValidationReport:
    file, report = read(path), ValidationReport(str(path), request.runtime)
    given = Preprocessing.of(request.options, task_of(file))
    request = replace(request, inputs=sample_sets(request.inputs, given, report.note))
    selection = Selection(model, request.options, file) if model else None
    signatures = selection.signatures if selection else _chosen(file, request.options)
    check_structure(file, report)
    if selection:
        _check_signatures(selection, report)
    values = ValueCheck(file, signatures, selection, request, report, progress)
    if not report.ok:
        report.add("values", "could not run", "an earlier check failed")
    elif isinstance(request.against, Path):
        with open_recording(request.against) as recording:
            values.against_recording(recording)
    elif selection:
        values.against_source(selection)
    else:
        report.add("values", "skipped", "give --saved-model or --against FILE.npz to compare")
    return report


def _chosen(file: ModelFile, options: Options) -> list[Signature]:
    held = {signature.key: signature for signature in file.program.signatures}
    if missing := [key for key in options.signature if key not in held]:
        raise ConverterError(
            f"it has no signature {listing(missing)}", f"Choose from: {listing(held)}."
        )
    return [held[key] for key in dict.fromkeys(options.signature or held)]


def _check_signatures(selection: Selection, report: ValidationReport) -> None:
    if faults := list(selection.faults()):
        report.add("signatures", "failed", "; ".join(faults))
        report.notes.append(
            "If the file was converted with --input-tensor, --output-tensor, --exported-name, "
            "--tags or --state, give the same flags here."
        )
    else:
        keys = listing(selection.outline.prototypes)
        report.add("signatures", "passed", f"{keys}, as in the model")
