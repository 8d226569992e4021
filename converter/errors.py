"""The one error type."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class ConverterError(Exception):
    """A model could not be read, converted, validated or run.

    The code that finds a fault gives the cause and the remedy. Each layer that the error passes
    on its way out adds what it knows: the op, the node, the model.
    """

    def __init__(
        self,
        cause: str,
        remedy: str | None = None,
        *,
        model: str | None = None,
        node: str | None = None,
        op: str | None = None,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.model = model
        self.node = node
        self.op = op

    def locate(
        self, *, model: str | None = None, node: str | None = None, op: str | None = None
    ) -> ConverterError:
        """Fill in the parts that are still unknown."""
        self.model = self.model or model
        self.node = self.node or node
        self.op = self.op or op
        return self

    @property
    def message(self) -> str:
        return str(self)

    def to_json(self) -> dict[str, str | None]:
        parts = ("message", "model", "node", "op", "cause", "remedy")
        return {part: getattr(self, part) for part in parts}

    def __str__(self) -> str:
        place = f"node {self.node} ({self.op})" if self.node and self.op else self.node or self.op
        message = ": ".join(part for part in (self.model, place, self.cause) if part)
        return f"{message}\n{self.remedy}" if self.remedy else message


class UsageError(ConverterError):
    """The request is at fault rather than the model."""


@contextmanager
def located(
    *, model: str | None = None, node: str | None = None, op: str | None = None
) -> Iterator[None]:
    """Say where an error that is raised inside the block happened."""
    try:
        yield
    except ConverterError as error:
        error.locate(model=model, node=node, op=op)
        raise


def import_extra(module: str, title: str, extra: str) -> ModuleType:
    """A module that one of the package's optional extras installs."""
    try:
        return import_module(module)
    except ImportError:
        raise missing_extra(title, extra) from None


def missing_extra(title: str, extra: str) -> ConverterError:
    """It names our own Python, since the `pip` on the path may be that of another environment."""
    remedy = f"Install it with: {sys.executable} -m pip install 'liteconvert[{extra}]'"
    return ConverterError(f"{title} is not installed", remedy)


def listing(names: Iterable[object], most: int = 12) -> str:
    """The names for a message, cut short where there are many."""
    words = [str(name) for name in names]
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most} more"
    return ", ".join(words) or "none"


def nearest(word: str, choices: Iterable[str]) -> str:
    """The choice that was most likely meant."""
    from difflib import get_close_matches

    return get_close_matches(word, list(choices), n=1, cutoff=0)[0]
