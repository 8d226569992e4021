"""Running a converted model's calls. LiteRT gets its own process, which it may abort."""

import functools
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

_MOST_SECONDS = 60


def _run(interpreter_type, path, calls):
    runner = interpreter_type(model_path=str(path)).get_signature_runner("serving_default")
    return [runner(**inputs) for inputs in calls]


def on_bundled(path, calls):
    from converter import Interpreter

    return _run(Interpreter, path, calls)


def on_litert(path, calls):
    try:
        return _worker().submit(_in_worker, path, calls).result()
    except BrokenProcessPool:
        _worker.cache_clear()
        raise RuntimeError("LiteRT aborted or hung") from None


@functools.cache
def _worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _silence)


def _silence():
    # LiteRT logs each delegate that it creates.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _in_worker(path, calls):
    from ai_edge_litert.interpreter import Interpreter

    signal.alarm(_MOST_SECONDS)
    try:
        return _run(Interpreter, path, calls)
    finally:
        signal.alarm(0)
