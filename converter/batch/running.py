"""Running jobs: one from start to finish, and many on this machine."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from converter.batch.jobs import STATE_FOLDER, Job, is_inside
from converter.batch.results import Result
from converter.batch.stamps import earlier_report, fingerprint, write_stamp
from converter.batch.worker import conversion_pool, convert_in
from converter.errors import ConverterError
from converter.workers import Pool

_DRAFT = "draft-"
_ABANDONED_SECONDS = 24 * 3600


class Settings(NamedTuple):
    # For each model, in seconds.
    timeout: float | None = None
    # Convert also what is unchanged.
    force: bool = False


def run_here(
    jobs: Sequence[Job], settings: Settings, workers: int | None, advance: Callable[[], None]
) -> list[Result]:
    """The results are in the order of the jobs."""
    with ThreadPoolExecutor(workers or _cores()) as threads, closing(conversion_pool()) as pool:
        try:
            futures = [threads.submit(run_job, job, settings, pool) for job in jobs]
            for _ in as_completed(futures):
                advance()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
    return [future.result() for future in futures]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_job(job: Job, settings: Settings, pool: Pool) -> Result:
    start = time.perf_counter()
    try:
        result = _attempt(job, settings, pool)
    except ConverterError as error:
        result = failure(job, error)
    # The locale may have no way to spell the name.
    except (OSError, UnicodeError) as error:
        result = failure(job, ConverterError(f"cannot write {job.out}: {error}"))
    result.seconds = time.perf_counter() - start
    if result.report:
        result.report |= {"saved_model": str(job.saved_model), "out": str(job.out)}
        result.warnings += result.report["warnings"]
        if job.expected_failure is not None:
            result.warnings.append("it converts, although the manifest expects it to fail")
    return result


def failure(job: Job, error: ConverterError) -> Result:
    """The model's path is left out of the match, since it may hold any words."""
    message = str(error.locate(model=str(job.saved_model))).removeprefix(error.model or "")
    is_expected = job.expected_failure is not None and job.expected_failure in message
    return Result(
        job.name, "failed as expected" if is_expected else "failed", error=error.to_json()
    )


def _attempt(job: Job, settings: Settings, pool: Pool) -> Result:
    if not is_inside(job.out.parent, job.out_dir):
        raise ConverterError(f"a link leads {job.out} out of the output folder", "Remove the link.")
    made_from = fingerprint(job)
    if not settings.force and (report := earlier_report(job, made_from)):
        return Result(job.name, "unchanged", report=report)
    # All that a worker leaves when it is killed lies in here.
    with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=job.out_dir / STATE_FOLDER) as scratch:
        draft = Path(scratch, "model.tflite")
        report = convert_in(pool, job, draft, settings.timeout)
        write_stamp(job, made_from, draft, report)
        job.out.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(job.out)
    return Result(job.name, "converted", report=report)


def prepare_folder(out_dir: Path) -> None:
    """Also removes the drafts that a power cut left. Newer ones may be another run's."""
    try:
        (out_dir / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConverterError(f"cannot write to {out_dir}: {error.strerror}") from error
    for draft in (out_dir / STATE_FOLDER).glob(f"{_DRAFT}*"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(draft)
