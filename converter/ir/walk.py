"""Following edges of any kind: between values, graphs or a source model's nodes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def reachable(starts: Iterable[T], following: Callable[[T], Iterable[T]]) -> list[T]:
    """The starts and all that they lead to, each once, the nearest first."""
    found = list(seen := dict.fromkeys(starts))
    for each in found:
        found += (fresh := {other: None for other in following(each) if other not in seen})
        seen |= fresh
    return found
