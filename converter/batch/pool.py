"""Worker processes, each of which can be stopped or lost without harm to the others.

The standard library's pools fail every pending task when one process dies, cannot stop one that
hangs, and cannot be started from a Dask worker.
"""

from __future__ import annotations

import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress

from converter.batch.worker import Order, Reply, send
from converter.errors import ConverterError

_START = "import sys; sys.path[:] = sys.argv[1:]; from converter.batch.worker import serve; serve()"
# A worker is then replaced, since TensorFlow keeps a part of each model that it has loaded.
_MOST_ORDERS = 100


class _Worker:
    def __init__(self) -> None:
        self.orders = 0
        self._is_late = False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        # In a session of its own, Ctrl-C reaches only the parent, which then stops it.
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,
        )

    def convert(self, order: Order, timeout: float | None) -> Reply:
        """Starting up does not count against the timeout."""
        assert self.process.stdin
        timer = threading.Timer(
            min(timeout or threading.TIMEOUT_MAX, threading.TIMEOUT_MAX), self._expire
        )
        try:
            if not self.orders:
                self._receive()
            self.orders += 1
            timer.start()
            send(self.process.stdin, order)
            return self._receive()
        except (EOFError, OSError, pickle.UnpicklingError):
            raise self._loss(timeout) from None
        finally:
            timer.cancel()

    @property
    def is_usable(self) -> bool:
        return not self._is_late and self.orders < _MOST_ORDERS and self.process.poll() is None

    def _receive(self) -> Reply:
        assert self.process.stdout
        reply: Reply = pickle.load(self.process.stdout)
        return reply

    def _expire(self) -> None:
        self._is_late = True
        self.process.kill()

    def _loss(self, timeout: float | None) -> ConverterError:
        status = self.process.wait()
        if self._is_late:
            return ConverterError(f"it timed out after {timeout:g} s", "Raise --timeout.")
        ending = (
            f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
        )
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        return ConverterError(
            ": ".join([f"its worker died with {ending}", *last_words]),
            "If memory ran out, lower --jobs. Otherwise convert this model alone with --debug.",
        )

    def close(self) -> None:
        self.process.kill()
        with suppress(OSError), self._log, self.process:
            pass


class Pool:
    """Starts a worker whenever a thread finds none idle."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._busy: set[_Worker] = set()
        self._is_closed = False

    def convert(self, order: Order, timeout: float | None) -> Reply:
        """Raises if the worker was lost."""
        worker = self._borrow()
        try:
            return worker.convert(order, timeout)
        finally:
            with self._lock:
                self._busy.remove(worker)
                if worker.is_usable and not self._is_closed:
                    self._idle.append(worker)
                else:
                    worker.close()

    def _borrow(self) -> _Worker:
        with self._lock:
            if self._is_closed:
                raise ConverterError("interrupted")
            while self._idle and not self._idle[-1].is_usable:
                self._idle.pop().close()
            worker = self._idle.pop() if self._idle else _Worker()
            self._busy.add(worker)
            return worker

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for worker in self._busy:
                worker.process.kill()
            while self._idle:
                self._idle.pop().close()
