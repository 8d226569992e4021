"""Keeping the logs of TensorFlow and LiteRT off the terminal."""

from __future__ import annotations

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_STDERR = 2


@contextmanager
def silenced() -> Iterator[None]:
    """Native code writes to the descriptor, some of it before any log level is read."""
    sys.stderr.flush()
    saved, level = os.dup(_STDERR), logging.root.manager.disable
    try:
        with Path(os.devnull).open("wb") as nowhere, warnings.catch_warnings(action="ignore"):
            os.dup2(nowhere.fileno(), _STDERR)
            logging.disable()
            yield
    finally:
        sys.stderr.flush()
        logging.disable(level)
        os.dup2(saved, _STDERR)
        os.close(saved)
