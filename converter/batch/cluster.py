"""Running jobs on a Dask cluster, whose workers see the same files as this machine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from converter._version import VERSION
from converter.batch.jobs import Job
from converter.batch.results import Result
from converter.batch.running import Settings, failure, run_job
from converter.batch.worker import conversion_pool
from converter.errors import ConverterError, import_extra

# A Dask worker converts in processes of its own too, so no model can crash or block it.
_POOL = conversion_pool()


def run_on_cluster(
    jobs: Sequence[Job], settings: Settings, address: str, advance: Callable[[], None]
) -> list[Result]:
    """Dask gives the jobs of a worker that is lost to another."""
    dask = import_extra("distributed", "Dask, which --scheduler needs,", "dask")
    try:
        client = dask.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConverterError(
            f"cannot reach the scheduler {address}: {error}", "Check its address, and that it runs."
        ) from error
    with client:
        futures = [client.submit(_run_there, job, settings, VERSION, pure=False) for job in jobs]
        for _ in dask.as_completed(futures, loop=client.loop):
            advance()
        return [_result(job, future) for job, future in zip(jobs, futures, strict=True)]


def _run_there(job: Job, settings: Settings, version: str) -> Result:
    if version != VERSION:
        raise ConverterError(f"its worker has liteconvert {VERSION}, not {version}")
    return run_job(job, settings, _POOL)


def _result(job: Job, future: Any) -> Result:
    try:
        result: Result = future.result()
    # Dask raises whatever the task did, or an error of its own for lost workers.
    except Exception as error:
        return failure(job, ConverterError(f"the cluster failed on it: {error}"))
    return result
