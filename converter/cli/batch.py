"""`convert batch`: convert a tree of models, or those of a manifest."""

from __future__ import annotations

import math
import os
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from converter.batch.baseline import Margins, read_baseline, regressions
from converter.batch.cluster import run_on_cluster
from converter.batch.jobs import check_files
from converter.batch.manifest import manifest_jobs
from converter.batch.results import Result, batch_document
from converter.batch.running import Settings, prepare_folder, run_here
from converter.batch.tree import tree_jobs
from converter.cli import batch_formats
from converter.cli.output import FAILED, Output, with_output
from converter.cli.params import PATH, GroupedHelp, conversion_flags
from converter.errors import listing
from converter.files import write_text

_AMOUNT = click.FloatRange(min=0)


def _shard(text: str) -> slice:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError("write I/N, with I from 1 to N")
    return slice(int(match[1]) - 1, None, int(match[2]))


@click.command(cls=GroupedHelp)
@click.argument("source", metavar="ROOT|MANIFEST.toml", type=PATH)
@click.option("--out-dir", type=PATH, metavar="DIR", required=True, help="Where to write.")
@click.option(
    "--jobs", "workers", type=click.IntRange(min=1), metavar="N", help="Default: one for each core."
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="For each model. Default: none.",
)
@click.option("--shard", type=_shard, metavar="I/N", help="Take every Nth model, from the Ith on.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--force", is_flag=True, help="Also convert the models that are unchanged.")
@click.option("--junit", type=PATH, metavar="FILE", help="Also write the results as JUnit XML.")
@click.option(
    "--baseline",
    type=PATH,
    metavar="FILE.json",
    multiple=True,
    help="Fail on what is worse than in this earlier --json output. Repeatable.",
)
@click.option("--size-margin", type=_AMOUNT, default=5, metavar="PERCENT", help="Default: 5.")
@click.option("--sqnr-margin", type=_AMOUNT, default=3, metavar="DB", help="Default: 3.")
# A side file has one name, which every model would overwrite.
@conversion_flags(lambda flag: not flag.writes)
@with_output
def batch(
    output: Output,
    source: Path,
    out_dir: Path,
    workers: int | None,
    timeout: float | None,
    shard: slice | None,
    scheduler: str | None,
    force: bool,
    junit: Path | None,
    baseline: Sequence[Path],
    size_margin: float,
    sqnr_margin: float,
    **flags: Any,
) -> None:
    """Convert many models."""
    if any(map(math.isnan, (timeout or 0, size_margin, sqnr_margin))):
        raise click.UsageError("--timeout and the margins must be numbers")
    start, settings = time.perf_counter(), Settings(timeout, force)
    if source.is_dir():
        every_job = tree_jobs(source, out_dir.absolute(), flags, output.warn)
    else:
        every_job = manifest_jobs(source, out_dir.absolute(), flags)
    check_files(every_job, [junit], [source, *baseline])
    jobs = every_job[shard or slice(None)]
    before = read_baseline(baseline)
    if gone := before.keys() - {job.name for job in every_job}:
        output.warn(f"the baseline has models that this batch lacks: {listing(sorted(gone))}")
    prepare_folder(out_dir)
    with output.progress("converting", len(jobs)) as advance:
        if scheduler:
            results = run_on_cluster(jobs, settings, scheduler, advance)
        else:
            results = run_here(jobs, settings, workers, advance)
    margins = Margins(size_margin, sqnr_margin)
    for result in results:
        if result.name in before:
            result.regressions += regressions(before[result.name], result, margins)
    _publish(output, results, time.perf_counter() - start, junit)


def _about(result: Result, message: str) -> str:
    """One line, so that none starts with text from a model."""
    return f"{result.name}: {message}".replace("\n", " - ")


def _publish(output: Output, results: Sequence[Result], seconds: float, junit: Path | None) -> None:
    for result in results:
        for warning in result.warnings:
            output.warn(_about(result, warning))
        for message in () if result.ok else result.messages:
            output.error(_about(result, message))
    if junit:
        write_text(junit, batch_formats.junit(results, seconds))
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(summary).open("a", encoding="utf-8") as file:
                file.write(batch_formats.markdown(results, seconds))
        except OSError as error:
            output.warn(f"cannot write the summary to {summary}: {error.strerror}")
    output.result(batch_document(results, seconds), batch_formats.lines(results, seconds))
    if not all(result.ok for result in results):
        sys.exit(FAILED)
