"""Running a file on a native runtime in a process of its own, so that a crash is an error."""

from __future__ import annotations

import atexit
import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from converter.errors import ConverterError, located
from converter.ir import Array, Signature
from converter.options import BUNDLED, LITERT
from converter.runtime.engines import Engine, open_engine
from converter.runtime.executor import Observer
from converter.tflite.reader import ModelFile, read
from converter.workers import Pool, Result, Worker, WorkerLost

# In a worker, the engine that it has open.
_engines: list[Engine] = []


class RuntimeCrash(ConverterError):
    """The file ended the process that ran it."""


def default_runtime() -> str:
    """What files are measured on. Our own kernels share the converter's assumptions."""
    return LITERT if find_spec("ai_edge_litert") else BUNDLED


@contextmanager
def isolated_engine(
    path: Path, runtime: str, *, observe: Observer | None = None
) -> Iterator[Engine]:
    """Like `open_engine`. What the runtime logs is dropped."""
    if runtime == BUNDLED:
        yield open_engine(path, observe=observe)
        return
    file = read(path)
    with _pool(os.getpid()).borrowed() as worker:
        try:
            yield _Isolated(file, worker, runtime, path.absolute())
        finally:
            if worker.is_usable:
                worker.call(_close)


@functools.cache
def _pool(pid: int) -> Pool:
    """Workers are kept, as they are slow to start. A forked process needs its own."""
    pool = Pool(__name__)
    atexit.register(pool.close)
    return pool


class _Isolated(Engine):
    def __init__(self, file: ModelFile, worker: Worker, runtime: str, path: Path) -> None:
        super().__init__(file)
        self._worker, self._runtime = worker, runtime
        with located(model=file.name):
            self._call(_open, path, runtime)

    def timed(self, signature: Signature, arrays: list[Array]) -> tuple[list[Array], float]:
        return self._call(_timed, signature.key, arrays)

    def _run(self, signature: Signature, arrays: list[Array]) -> list[Array]:
        return self.timed(signature, arrays)[0]

    def _call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return self._worker.call(function, *arguments)
        except WorkerLost as error:
            raise RuntimeCrash(
                f"it crashes the {self._runtime} runtime, whose process {error.cause}",
                "Unless the file is damaged or memory ran out, please report this.",
            ) from None
        except ConverterError as error:
            # The worker knows the file by another name.
            error.model = None
            raise


def _open(path: Path, runtime: str) -> None:
    _close()
    _engines.append(open_engine(path, runtime))


def _timed(key: str, arrays: list[Array]) -> tuple[list[Array], float]:
    (engine,) = _engines
    return engine.timed(engine.signature(key), arrays)


def _close() -> None:
    _engines.clear()
