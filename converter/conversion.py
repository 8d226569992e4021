"""One conversion, from the model's path to the finished files."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from threadpoolctl import threadpool_limits

from converter.errors import ConverterError, located
from converter.files import staged
from converter.frontends import source_for
from converter.frontends.source import Source
from converter.ir import Program
from converter.memory import reuse_freed_blocks
from converter.options import Options
from converter.pipeline import build
from converter.progress import Progress, silent
from converter.report.attempt import Attempt
from converter.report.conversion import Arena, ConversionReport
from converter.report.summary import custom_ops, op_counts, signatures_of
from converter.targets import target_of
from converter.tflite.versions import oldest_runtime, release_text
from converter.tflite.writer import write


def run_conversion(
    saved_model: Path,
    out: Path,
    options: Options,
    progress: Progress = silent,
    known_as: Path | None = None,
) -> ConversionReport:
    """No file is put in place until all of them are written and the model has passed.

    The reports call the file `known_as`, if the caller is going to move it there.
    """
    start = time.perf_counter()
    reuse_freed_blocks()
    attempt = Attempt(saved_model, known_as or out, options)
    # On one thread, the rounding of a sum does not depend on the number of cores.
    with (
        located(model=str(saved_model)),
        threadpool_limits(1, "blas"),
        attempt.reporting_failure(),
        ExitStack() as files,
    ):
        source = attempt.source = source_for(saved_model, options)
        attempt.check_outputs()
        program, quantization = build(source, options, progress)
        draft = files.enter_context(staged(out))
        with draft.open("wb") as file:
            write(program, file, strip_names=options.strip_names)
        report = _report(saved_model, attempt.out, program, draft.stat().st_size)
        report.quantization = quantization
        report.warnings[:0] = source.warnings
        report.warnings += _idle_option_warnings(options)
        attempt.program, attempt.report = program, report
        if options.report and quantization:
            from converter.report.advice import advise

            report.advice = advise(source, program, report, options, attempt.command, progress)
        _measure(report, draft, program, source, options, progress)
        texts = [(options.report, attempt.page())] if options.report else []
        for path, text in [*texts, *_side_texts(report, draft, program, options)]:
            files.enter_context(staged(path)).write_bytes(text.encode(errors="backslashreplace"))
    report.seconds = time.perf_counter() - start
    return report


def _idle_option_warnings(options: Options) -> Iterator[str]:
    prepares = options.mean or options.std or options.sample_rate
    if prepares and not (options.task or options.calibration):
        yield "--mean, --std and --sample-rate need --task or --calibration"
    reads_samples = options.is_quantized or options.validate or target_of(options).reads_samples
    if options.calibration and not reads_samples:
        yield "the samples of --calibration are not used without --quantize"


def _measure(
    report: ConversionReport,
    draft: Path,
    program: Program,
    source: Source,
    options: Options,
    progress: Progress,
) -> None:
    """Adds what running the written file shows, and raises if it fails validation."""
    if report.quantization and options.calibration:
        from converter.validation.before_after import class_accuracy

        try:
            report.accuracy = class_accuracy(source, draft, options, report.task, progress)
        except ConverterError as error:
            report.warnings.append(f"the accuracy was not measured: {error.cause}")
    if options.validate:
        from converter.validation.driver import validate_draft

        report.validation = validate_draft(draft, report.out, source, options, progress)
        report.warnings += report.validation.warnings
        if not report.validation.ok:
            raise report.validation.error()
    if target_of(options).has_arena:
        from converter.artifacts.arena import arena_size

        report.arena = Arena(*arena_size(draft, program))


def _side_texts(
    report: ConversionReport, model: Path, program: Program, options: Options
) -> Iterator[tuple[Path, str]]:
    if options.c_array:
        from converter.artifacts.c_array import c_sources, header_path

        paths = options.c_array, header_path(options.c_array)
        arena = (report.arena.size_bytes, report.arena.is_measured) if report.arena else None
        yield from zip(paths, c_sources(model, program, options.c_array.stem, arena), strict=True)
    if options.write_recipe and report.quantization:
        yield options.write_recipe, report.quantization.recipe


def _report(saved_model: Path, out: Path, program: Program, size: int) -> ConversionReport:
    ops, task = op_counts(program), None
    if program.metadata:
        from converter.tflite.task_metadata import task_of

        task = task_of(program)
    return ConversionReport(
        saved_model=str(saved_model),
        out=str(out),
        signatures=signatures_of(program),
        op_count=sum(ops.values()),
        ops=ops,
        custom_ops=custom_ops(program.nodes),
        size_bytes=size,
        min_runtime_version=release_text(oldest_runtime(program)),
        warnings=program.warnings,
        task=task,
    )
