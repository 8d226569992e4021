"""One conversion, from the model's path to the finished files."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from threadpoolctl import threadpool_limits

from converter.artifacts import files_read, files_written
from converter.errors import ConverterError, located
from converter.files import check_outputs, staged
from converter.frontends import source_for
from converter.ir import Program
from converter.options import Options
from converter.pipeline import build
from converter.progress import Progress, silent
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
    # On one thread, the rounding of a sum does not depend on the number of cores.
    with located(model=str(saved_model)), threadpool_limits(1, "blas"), ExitStack() as files:
        source = source_for(saved_model, options)
        inputs = [*source.files, *files_read(saved_model, options)]
        check_outputs(files_written(out, options), inputs)
        program, quantization = build(source, options, progress)
        draft = files.enter_context(staged(out))
        with draft.open("wb") as file:
            write(program, file, strip_names=options.strip_names)
        report = _report(saved_model, known_as or out, program, draft.stat().st_size)
        report.quantization = quantization
        report.warnings[:0] = source.warnings
        if program.metadata:
            from converter.tflite.task_metadata import task_of

            report.task = task_of(program)
        if quantization and options.calibration:
            from converter.validation.before_after import class_accuracy

            try:
                report.accuracy = class_accuracy(source, draft, options, report.task, progress)
            except ConverterError as error:
                report.warnings.append(f"the accuracy was not measured: {error.cause}")
        if (options.mean or options.std or options.sample_rate) and not (
            options.task or options.calibration
        ):
            report.warnings.append("--mean, --std and --sample-rate need --task or --calibration")
        if options.calibration and not (
            quantization or options.validate or target_of(options).reads_samples
        ):
            report.warnings.append("the samples of --calibration are not used without --quantize")
        if options.validate:
            from converter.validation.driver import validate_draft

            report.validation = validate_draft(draft, report.out, source, options, progress)
            report.warnings += report.validation.warnings
        if target_of(options).has_arena:
            from converter.artifacts.arena import arena_size

            report.arena = Arena(*arena_size(draft, program))
        for path, text in _side_texts(report, draft, program, options):
            files.enter_context(staged(path)).write_bytes(text.encode(errors="backslashreplace"))
    report.seconds = time.perf_counter() - start
    return report


def _side_texts(
    report: ConversionReport, model: Path, program: Program, options: Options
) -> Iterator[tuple[Path, str]]:
    if options.c_array:
        from converter.artifacts.c_array import c_sources, header_path

        paths = options.c_array, header_path(options.c_array)
        arena = (report.arena.size_bytes, report.arena.is_measured) if report.arena else None
        yield from zip(paths, c_sources(model, program, options.c_array.stem, arena), strict=True)
    if options.report:
        from converter.report.flatbuffer import describe_program
        from converter.report.page import render

        description = describe_program(program, report.out, report.size_bytes)
        yield options.report, render(description, None, report)
    if options.write_recipe and report.quantization:
        yield options.write_recipe, report.quantization.recipe


def _report(saved_model: Path, out: Path, program: Program, size: int) -> ConversionReport:
    ops = op_counts(program)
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
    )
