"""Reports, numbers and tables as people read them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any


class Report:
    """A dataclass whose fields are the keys of a command's `--json`."""

    def lines(self) -> Iterator[str]:
        raise NotImplementedError

    def to_json(self: Any) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        return "\n".join(self.lines())


def size_text(count: float) -> str:
    return counted(round(count), "byte") if count < 1000 else f"{count_text(count)}B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def count_text(count: float) -> str:
    for power, prefix in ((12, "T"), (9, "G"), (6, "M"), (3, "k")):
        # What would be rounded to 1000.0 takes the next prefix.
        if count >= 10**power * 0.99995:
            return f"{count / 10**power:.1f} {prefix}"
    return f"{count:.0f}"


def work_text(multiply_adds: int, is_lower_bound: bool) -> str:
    return f"{'at least ' * is_lower_bound}{count_text(multiply_adds)}"


def table(title: str, rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Aligned columns under a title, or nothing where there are no rows."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    if cells:
        yield title
    for row in cells:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
