"""Converting one model of a batch in a worker process."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from converter.batch.jobs import Job
from converter.errors import ConverterError
from converter.workers import Pool, WorkerLate, WorkerLost


def conversion_pool() -> Pool:
    return Pool(__name__, "converter.conversion")


def convert_in(pool: Pool, job: Job, draft: Path, timeout: float | None) -> dict[str, Any]:
    """The conversion's report. The draft is in a folder that exists only for this job."""
    try:
        with pool.borrowed() as worker:
            return worker.call(_convert, job, draft, timeout=timeout, scratch=draft.parent)
    except WorkerLate as error:
        raise ConverterError(f"it {error.cause}", "Raise --timeout.") from None
    except WorkerLost as error:
        raise ConverterError(
            f"its worker {error.cause}",
            "If memory ran out, lower --jobs. Otherwise convert this model alone with --debug.",
        ) from None


def _convert(job: Job, draft: Path) -> dict[str, Any]:
    # The parent imports this module too, and never converts.
    from converter.conversion import run_conversion

    return run_conversion(job.saved_model, draft, job.options, known_as=job.out).to_json()
