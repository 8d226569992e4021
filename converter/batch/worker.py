"""The process that converts one model after another, for as long as its parent lives.

Requests come on stdin and replies go to stdout, as pickles. Nothing of a model is among them.
"""

from __future__ import annotations

import os
import pickle
import queue
import shutil
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, NoReturn

from converter.errors import ConverterError
from converter.options import Options


class Order(NamedTuple):
    saved_model: Path
    # A file in a folder that exists only for this order.
    draft: Path
    options: Options


class Reply(NamedTuple):
    report: dict[str, Any] | None = None
    error: dict[str, Any] | None = None


def send(stream: BinaryIO, message: object) -> None:
    pickle.dump(message, stream)
    stream.flush()


def serve() -> NoReturn:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    # What a library prints must not pass for a reply.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    orders: queue.SimpleQueue[Order] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(orders,)).start()
    try:
        from converter.conversion import run_conversion

        send(replies, Reply())
        while True:
            order = orders.get()
            try:
                reply = Reply(report=run_conversion(*order).to_json())
            except Exception as exception:
                reply = Reply(error=_explained(exception).to_json())
            send(replies, reply)
    except BrokenPipeError:
        # The listener is about to clean up.
        sys.exit()
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _listen(orders: queue.SimpleQueue[Order]) -> None:
    """However the parent ends, its end of the pipe closes."""
    order = None
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            order = pickle.load(sys.stdin.buffer)
            orders.put(order)
    if order:
        shutil.rmtree(order.draft.parent, ignore_errors=True)
    os._exit(0)


def _explained(exception: Exception) -> ConverterError:
    if isinstance(exception, ConverterError):
        return exception
    return ConverterError(
        f"internal error: {type(exception).__name__}: {exception}",
        "Convert this model alone with --debug, and please report the output.",
    )
