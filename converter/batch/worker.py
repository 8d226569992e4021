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
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NamedTuple, NoReturn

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


def send(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream)
    stream.flush()


def serve() -> NoReturn:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    # What a library prints must not pass for a reply.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    orders: queue.SimpleQueue[Order] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(orders,)).start()
    try:
        import_module("converter.conversion")
        send(replies, Reply())
        while True:
            send(replies, fulfil(orders.get()))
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


def fulfil(order: Order) -> Reply:
    # The parent imports this module too, and never converts.
    from converter.conversion import run_conversion

    try:
        return Reply(report=run_conversion(*order).to_json())
    except ConverterError as error:
        return Reply(error=error.to_json())
    except Exception as error:
        cause = f"internal error: {type(error).__name__}: {error}"
        remedy = "Convert this model alone with --debug, and please report the output."
        return Reply(error=ConverterError(cause, remedy, model=str(order.saved_model)).to_json())
