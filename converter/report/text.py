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
    return f"{count:.0f} bytes" if count < 1000 else f"{count_text(count)}B"


def count_text(count: float) -> str:
    for power, prefix in ((12, "T"), (9, "G"), (6, "M"), (3, "k")):
        if count >= 10**power:
            return f"{count / 10**power:.1f} {prefix}"
    return f"{count:.0f}"


def table(title: str, rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Aligned columns under a title, or nothing where there are no rows."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    if cells:
        yield title
    for row in cells:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
