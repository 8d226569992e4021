"""How long stages tell the caller about their progress, without knowing how it is shown."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

Advance: TypeAlias = Callable[[], None]
# `with progress(label, total) as advance:` and then `advance()` after each step.
# The total is None where it is not known ahead.
Progress: TypeAlias = Callable[[str, int | None], AbstractContextManager[Advance]]


def silent(label: str, total: int | None) -> AbstractContextManager[Advance]:
    return nullcontext(lambda: None)
