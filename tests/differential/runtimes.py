"""Running a converted model's calls. LiteRT gets its own process, which it may abort."""

import functools
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np

_MOST_SECONDS = 60


def on_bundled(path, calls):
    from converter import Interpreter

    runner = Interpreter(model_path=str(path)).get_signature_runner()
    return [runner(**inputs) for inputs in calls]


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
        interpreter = Interpreter(model_path=str(path))
        runner = interpreter.get_signature_runner()
        return [_call(interpreter, runner, inputs) for inputs in calls]
    finally:
        signal.alarm(0)


def _call(interpreter, runner, inputs):
    # The Python binding misreads a scalar of dtype object.
    inputs = {key: x.astype("S") if x.dtype == object else x for key, x in inputs.items()}
    try:
        return runner(**inputs)
    except ValueError as error:
        if "Invalid tensor size" not in str(error):
            raise
    # The model ran, but the Python binding cannot return a tensor that was resized to be empty.
    return {
        key: interpreter.get_tensor(tensor["index"])
        if tensor["shape"].all()
        else np.empty(tensor["shape"], object if tensor["dtype"] is np.bytes_ else tensor["dtype"])
        for key, tensor in runner.get_output_details().items()
    }
