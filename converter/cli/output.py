"""Everything that a command prints. Text from a model reaches the terminal only as plain text."""

from __future__ import annotations

import functools
import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import click

from converter.errors import ConverterError

FAILED, WRONG_USAGE = 1, 2
_CLEAR_LINE = "\r\x1b[K"


class Output:
    """Results go to stdout, and all else to stderr."""

    def __init__(self, as_json: bool = False, quiet: bool = False) -> None:
        self.as_json = as_json
        self.quiet = quiet

    def result(self, document: Mapping[str, Any], lines: Iterable[str]) -> None:
        """Print the one JSON document, or the lines for a person. Call it once."""
        if self.as_json:
            _print([json.dumps(_finite(document), indent=2, default=str)])
        elif not self.quiet:
            _print(map(printable, lines))

    def warn(self, message: str) -> None:
        """A warning can mean other answers than TensorFlow's, so `--quiet` shows it too."""
        self._say("warning", "yellow", message)

    def error(self, message: str) -> None:
        self._say("error", "red", message)

    def fail(self, error: ConverterError) -> None:
        self.error(str(error))
        with suppress(ConverterError):
            self.result({"ok": False, "error": error.to_json()}, ())

    @contextmanager
    def progress(self, label: str, total: int | None) -> Iterator[Callable[[], None]]:
        if self.quiet or not sys.stderr.isatty():
            yield lambda: None
            return
        from tqdm import tqdm

        with tqdm(desc=printable(label), total=total, unit="", leave=False) as bar:
            yield bar.update

    def _say(self, kind: str, colour: str, message: str) -> None:
        heading = f"{kind}:" if os.environ.get("NO_COLOR") else click.style(f"{kind}:", colour)
        # On a terminal, it takes the line of any progress bar. Elsewhere click drops the style.
        click.echo(_CLEAR_LINE * sys.stderr.isatty() + f"{heading} ", err=True, nl=False)
        # The indent keeps a name with a line break from passing for a message of its own.
        click.echo("\n  ".join(map(printable, message.split("\n"))), err=True)


def _print(lines: Iterable[str]) -> None:
    """A reader that has left, as `head` does, takes nothing from the command's success."""
    try:
        for line in lines:
            click.echo(line)
    except OSError as error:
        # Python would fail again when it flushes the stream on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise ConverterError(f"cannot print the result: {error.strerror}") from error


def printable(text: str) -> str:
    """The text with control characters and stray bytes spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def with_output(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the flags that every command has, and passes an `Output` as the first argument.

    A command reports failure by raising `ConverterError`, or, once it has printed its result,
    by `sys.exit(FAILED)`.
    """

    @click.option(
        "--json", "as_json", is_flag=True, help="Print one JSON document, on failure too."
    )
    @click.option("--quiet", "-q", is_flag=True, help="Print only warnings and errors.")
    @click.option("--debug", is_flag=True, expose_value=False, help="Show tracebacks.")
    @functools.wraps(command)
    def run(as_json: bool, quiet: bool, **arguments: Any) -> Any:
        return command(Output(as_json, quiet), **arguments)

    return run


def _finite(value: Any) -> Any:
    """JSON has no infinities and no NaN, so they become null."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
