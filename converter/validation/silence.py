"""Keeping a reference's logs, and what a model prints, out of our own output."""

from __future__ import annotations

import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_STDOUT, _STDERR = 1, 2


@contextmanager
def silenced() -> Iterator[None]:
    """Native code writes to the descriptors, some of it before any log level is read.

    All threads share those, so only the main one may turn them away.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with ExitStack() as undo, warnings.catch_warnings(action="ignore"):
        nowhere = undo.enter_context(Path(os.devnull).open("wb"))
        for stream, descriptor in ((sys.stdout, _STDOUT), (sys.stderr, _STDERR)):
            if stream is None:
                continue
            stream.flush()
            saved = os.dup(descriptor)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, descriptor)
            undo.callback(stream.flush)
            os.dup2(nowhere.fileno(), descriptor)
        undo.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        yield
