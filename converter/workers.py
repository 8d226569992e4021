"""Worker processes, each of which can be stopped or lost without harm to its parent or the others.

The standard library's pools fail every pending task when one process dies, cannot stop one that
hangs, and cannot be started from a Dask worker. Requests go to a worker's stdin and replies come
from its stdout, as pickles that only this module makes.
"""

from __future__ import annotations

import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NamedTuple, NoReturn, TypeVar

from converter.errors import ConverterError

Result = TypeVar("Result")

_START = "import sys; sys.path[:] = sys.argv[2:]; import converter.workers as w; w.serve()"
# A worker is then replaced, since TensorFlow keeps a part of each model that it has loaded.
_MOST_LOANS = 100


class WorkerLost(ConverterError):
    """The process died. The cause says how."""


class WorkerLate(WorkerLost):
    """The process was stopped, as its time was up."""


class _Request(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    scratch: Path | None


class Worker:
    def __init__(self, modules: tuple[str, ...]) -> None:
        self.loans = 0
        self._is_late = self._has_started = self._owes_reply = False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        paths = [*map(str, sys.path), str(Path(__file__).parents[1])]
        # In a session of its own, Ctrl-C reaches only the parent, which then stops it.
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START, ",".join(modules), *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,
        )

    def call(
        self,
        function: Callable[..., Result],
        *arguments: Any,
        timeout: float | None = None,
        scratch: Path | None = None,
    ) -> Result:
        """Starting up does not count against the timeout. An orphan removes the scratch folder."""
        assert self.process.stdin
        assert self.process.stdout
        timer = threading.Timer(min(timeout or 0, threading.TIMEOUT_MAX), self._expire)
        self._owes_reply = True
        try:
            self._has_started = self._has_started or pickle.load(self.process.stdout)
            if timeout:
                timer.start()
            _send(self.process.stdin, _Request(function, arguments, scratch))
            reply: Result | ConverterError = pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise self._loss(timeout) from None
        finally:
            timer.cancel()
        self._owes_reply = False
        if isinstance(reply, ConverterError):
            raise reply
        return reply

    @property
    def is_usable(self) -> bool:
        return not (self._is_late or self._owes_reply) and self.process.poll() is None

    def _expire(self) -> None:
        self._is_late = True
        self.process.kill()

    def _loss(self, timeout: float | None) -> WorkerLost:
        status = self.process.wait()
        if self._is_late:
            return WorkerLate(f"timed out after {timeout:g} s")
        ending = (
            f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
        )
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        last_words = [line for line in lines[-1:] if not line.startswith("INFO")]
        return WorkerLost(": ".join([f"died with {ending}", *last_words]))

    def close(self) -> None:
        self.process.kill()
        with suppress(OSError), self._log, self.process:
            pass


class Pool:
    """Starts a worker, which imports `modules`, whenever a thread finds none idle."""

    def __init__(self, *modules: str) -> None:
        self._modules = modules
        self._lock = threading.RLock()
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._is_closed = False

    @contextmanager
    def borrowed(self) -> Iterator[Worker]:
        with self._lock:
            if self._is_closed:
                raise ConverterError("interrupted")
            while self._idle and not self._idle[-1].is_usable:
                self._idle.pop().close()
            worker = self._idle.pop() if self._idle else Worker(self._modules)
            worker.loans += 1
            self._busy.add(worker)
        try:
            yield worker
        finally:
            with self._lock:
                self._busy.remove(worker)
                if worker.is_usable and worker.loans < _MOST_LOANS and not self._is_closed:
                    self._idle.append(worker)
                else:
                    worker.close()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for worker in self._busy:
                worker.process.kill()
            while self._idle:
                self._idle.pop().close()


def _send(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()


def serve() -> NoReturn:
    """The worker's side: one request after another, for as long as the parent lives."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    # What a library prints must not pass for a reply.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    requests: queue.SimpleQueue[_Request] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,)).start()
    try:
        for module in sys.argv[1].split(","):
            import_module(module)
        _send(replies, True)
        while True:
            _send(replies, _fulfil(requests.get()))
    except BrokenPipeError:
        # The listener is about to clean up.
        sys.exit()
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _listen(requests: queue.SimpleQueue[_Request]) -> None:
    """However the parent ends, its end of the pipe closes."""
    scratch = None
    try:
        while True:
            requests.put(request := pickle.load(sys.stdin.buffer))
            scratch = request.scratch
    except Exception:
        traceback.print_exc()
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def _fulfil(request: _Request) -> object:
    try:
        return request.function(*request.arguments)
    except ConverterError as error:
        return error
    except Exception as error:
        cause = f"internal error: {type(error).__name__}: {error}"
        return ConverterError(cause, "Please report this bug.")
