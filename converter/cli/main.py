"""The entry point, where every way of ending becomes an exit status."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import click

from converter.cli.convert import convert
from converter.cli.output import FAILED, WRONG_USAGE, Output
from converter.errors import ConverterError, UsageError

_STDERR = 2
_INTERRUPTED = 128 + signal.SIGINT


def main() -> NoReturn:
    # A file that is opened later must not take a closed stream's place, and get what is logged.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _STDERR:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout, sys.stderr = sys.stdout or io.StringIO(), sys.stderr or io.StringIO()
    # Unwinding removes half-written files and stops workers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The locale may have no way to spell a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    # A graph is many small objects that live to the end. Collecting would take a fifth of the time.
    gc.set_threshold(200_000)
    status = execute(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def execute(arguments: Sequence[str]) -> int:
    """Run one command line."""
    try:
        return int(convert.main(arguments, standalone_mode=False) or 0)
    except SystemExit as ending:
        return int(ending.code or 0)
    except click.exceptions.NoArgsIsHelpError as request:
        request.show()
        return WRONG_USAGE
    except Exception as exception:
        if "--debug" in arguments:
            traceback.print_exc()
        error, status = _explained(exception)
        Output(as_json="--json" in arguments).fail(error)
        return status


def _explained(exception: Exception) -> tuple[ConverterError, int]:
    match exception:
        case click.UsageError(ctx=context):
            command = context.command_path if context else "convert"
            return UsageError(exception.format_message(), f"See {command} --help."), WRONG_USAGE
        case UsageError():
            return exception, WRONG_USAGE
        case ConverterError():
            return exception, FAILED
        case click.Abort():
            return ConverterError("interrupted"), _INTERRUPTED
        case MemoryError():
            return ConverterError("out of memory", "Use a machine with more of it."), FAILED
    cause = f"internal error: {type(exception).__name__}: {exception}"
    return ConverterError(cause, "Please report this bug, with the output of --debug."), FAILED
