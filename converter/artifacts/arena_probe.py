"""A script that prints the least arena in which TFLite Micro runs a file.

Its arguments are the file and a size that is surely enough. Each attempt is a process of its own,
since the runtime may abort, and reports on the C library's stderr.
"""

from __future__ import annotations

import bisect
import functools
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from tflite_micro.python.tflite_micro.runtime import Interpreter

# The runtime aligns both ends of its arena to this.
_STEP = 16
# A loop may never end on an input of zeros.
_MOST_CPU_SECONDS = 20


def _attempt(model: bytes, size: int, inputs: int | None) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    signal.setitimer(signal.ITIMER_PROF, _MOST_CPU_SECONDS)
    interpreter = Interpreter.from_bytes(model, arena_size=size)
    if inputs is not None:
        for position in range(inputs):
            port = interpreter.get_input_details(position)
            interpreter.set_input(np.zeros(port["shape"], port["dtype"]), position)
        interpreter.invoke()


def _works(model: bytes, size: int, inputs: int | None = None) -> bool:
    """Whether the tensors are allocated and, given the number of inputs, a call succeeds."""
    child = multiprocessing.get_context("fork").Process(target=_attempt, args=(model, size, inputs))
    child.start()
    child.join()
    return child.exitcode == 0


def _least(works: Callable[[int], bool], low: int, enough: int) -> int:
    sizes = range(low, enough + _STEP, _STEP)
    return sizes[bisect.bisect_left(sizes, True, hi=len(sizes) - 1, key=works)]


def main(path: str, room: str, inputs: str) -> None:
    model, enough = Path(path).read_bytes(), int(room)
    allocates = functools.partial(_works, model)
    runs = functools.partial(allocates, inputs=int(inputs))
    if not allocates(enough):
        sys.exit(1)
    size = _least(allocates, _STEP, enough)
    # Some kernels borrow a little more during a call.
    print(size if runs(size) or not runs(enough) else _least(runs, size, enough))


if __name__ == "__main__":
    main(*sys.argv[1:])
