"""Where the bundled interpreter's time goes, by op."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from converter.ir import Node


class OpTime(NamedTuple):
    op: str
    runs: int
    milliseconds: float


class Profiler:
    """An observer that charges each node the time since the one before it ended.

    A loop or a branch is thus not charged for the nodes inside it.
    """

    def __init__(self) -> None:
        self._seconds: defaultdict[str, list[float]] = defaultdict(list)
        self._last = time.perf_counter()

    def __call__(self, node: Node, *_: object) -> None:
        op = node.options.get("custom_code", node.op)
        self._seconds[op].append(time.perf_counter() - self._last)
        self._last = time.perf_counter()

    def measure(self, call: Callable[[], object]) -> list[OpTime]:
        """The ops of one call, the slowest first. A first call also pays for loading weights."""
        self._seconds.clear()
        self._last = time.perf_counter()
        call()
        times = (OpTime(op, len(runs), 1000 * sum(runs)) for op, runs in self._seconds.items())
        return sorted(times, key=lambda each: -each.milliseconds)
