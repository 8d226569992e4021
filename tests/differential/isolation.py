"""Running a file in a process of its own, which a runtime may abort, corrupt or never leave."""

import faulthandler
import multiprocessing
import os
import resource
import signal

_MOST_CPU_SECONDS = 30
_MOST_BYTES = 2**32

# Each child is forked from a process that has already imported the runtimes, and not TensorFlow.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        __name__,
        "tests.differential.runtimes",
        "converter.runtime.interpreter",
        "converter.runtime.quantized.kernels",
        "tflite_micro.python.tflite_micro.runtime",
    ]
)


def run_isolated(runtimes, path, calls):
    """By each runtime's name: its results, or as text why there are none."""
    outcomes = {}
    while waiting := {name: run for name, run in runtimes.items() if name not in outcomes}:
        reader, writer = _CONTEXT.Pipe(duplex=False)
        child = _CONTEXT.Process(target=_serve, args=([*waiting.values()], path, calls, writer))
        child.start()
        writer.close()
        with reader:
            for name in waiting:
                try:
                    outcomes[name] = reader.recv()
                except EOFError:
                    child.join()
                    outcomes[name] = ending(child.exitcode)
                    break
        child.join()
    return outcomes


def ending(status):
    if status >= 0:
        return f"exited with status {status}"
    return "hung" if -status == signal.SIGPROF else f"crashed: {signal.Signals(-status).name}"


def silence():
    """The runtimes log each delegate that they create, and their bindings raise what matters."""
    faulthandler.disable()
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _serve(runtimes, path, calls, writer):
    silence()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    for run in runtimes:
        signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_SECONDS)
        try:
            writer.send(run(path, calls))
        except Exception as error:
            writer.send(f"{type(error).__name__}: {' '.join(str(error).split())}")
