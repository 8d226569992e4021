"""What became of each model of a batch, as plain data."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from converter._version import VERSION

Status: TypeAlias = Literal["converted", "unchanged", "failed", "failed as expected"]


@dataclass
class Result:
    """The fields are the keys of a model in `convert batch --json`."""

    name: str
    status: Status
    seconds: float = 0.0
    # One of these: the document of `convert --json`, or the parts of the error.
    report: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    # How it is worse than in the baseline.
    regressions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.status != "failed" and not self.regressions

    @property
    def outcome(self) -> str:
        return "regressed" if self.regressions and self.status != "failed" else self.status

    @property
    def messages(self) -> list[str]:
        return [*([self.error["message"]] if self.error else []), *self.regressions]


def tally(results: Sequence[Result]) -> dict[str, int]:
    return dict(sorted(Counter(result.outcome for result in results).items()))


def batch_document(results: Sequence[Result], seconds: float) -> dict[str, Any]:
    return {
        "ok": all(result.ok for result in results),
        "version": VERSION,
        "seconds": seconds,
        "counts": tally(results),
        "models": [{"ok": result.ok, **dataclasses.asdict(result)} for result in results],
    }


def worst_sqnr(report: dict[str, Any], part: str) -> float | None:
    """The lowest SQNR among the outputs that "validation" or "quantization" measured."""
    figures = (output["sqnr_db"] for output in (report.get(part) or {}).get("outputs", ()))
    return min((float(figure) for figure in figures if figure is not None), default=None)
