"""Trials in processes of their own, since TensorFlow too may abort on what a twist draws."""

import gc
import importlib
import multiprocessing
import os
import signal
import tempfile
import threading
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from tests.differential.harness import Outcome, all_cases, run
from tests.differential.isolation import silence

_MOST_CPU_SECONDS = 60
# Each thread has one worker, so that a death takes no other trial with it.
_own = threading.local()


def run_in_worker(trial, keep=None):
    """`keep` is a folder for the trial's files."""
    if not getattr(_own, "worker", None):
        _own.worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (keep or Path(scratch)) / f"{trial.case}_{trial.seed}"
        try:
            return _own.worker.submit(_run, trial, folder).result()
        except BrokenProcessPool:
            _own.worker = None
            if not (folder / "saved_model" / "saved_model.pb").exists():
                return Outcome(trial, "rejected", {}, "the judge crashed or hung")
            return Outcome(trial, "wrong", {"convert": "crashed or hung"}, "")


def _prepare():
    silence()
    all_cases()
    importlib.import_module("tensorflow")
    # Each full collection would walk all that TensorFlow's import left.
    gc.freeze()
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent():
    multiprocessing.parent_process().join()
    os._exit(1)


def _run(trial, folder):
    signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_SECONDS)
    try:
        return run(trial, folder)
    except Exception:
        # A case need not be ready for every twist, nor for choices that were cut and spliced.
        return Outcome(trial, "rejected", {}, traceback.format_exc(limit=-1))
