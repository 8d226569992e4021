"""What validating found, as plain data."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from converter.errors import ConverterError

# "skipped" had nothing to compare with. "could not run" had, so it counts against the model.
Status: TypeAlias = Literal["passed", "failed", "could not run", "skipped"]


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str

    def __str__(self) -> str:
        return f"{self.name} {self.status}: {self.detail}"


@dataclass(frozen=True)
class OutputResult:
    """One output over all calls. The figures are None where no values were compared."""

    signature: str
    name: str
    status: Status
    max_error: float | None = None
    sqnr_db: float | None = None
    detail: str = ""
    # An output with classes has the first of these, and any other with rows the second.
    top_class_agreement: float | None = None
    cosine_similarity: float | None = None

    def __str__(self) -> str:
        figures = f"largest error {self.max_error or 0:.3g}, SQNR {self.sqnr_db or 0:.1f} dB"
        if self.top_class_agreement is not None:
            figures += f", top class agrees in {self.top_class_agreement:.1%}"
        if self.cosine_similarity is not None:
            figures += f", cosine similarity {self.cosine_similarity:.4f}"
        parts = ("" if self.sqnr_db is None else figures, self.detail)
        return f"{self.signature}/{self.name} {self.status}: {'; '.join(filter(None, parts))}"


@dataclass(frozen=True)
class LayerResult:
    """An op's result against the unoptimized lowering's, with the error of earlier ops in it."""

    signature: str
    # The op's position in its subgraph.
    index: int
    op: str
    # The TensorFlow node, or "" if the file does not tell.
    name: str
    max_error: float | None = None
    sqnr_db: float | None = None

    def __str__(self) -> str:
        source = f", from the node {self.name}" if self.name else ""
        return f"op {self.index} ({self.op}) of {self.signature}{source}"


@dataclass
class ValidationReport:
    """The fields are the keys of `convert validate --json`."""

    model: str
    runtime: str
    # "tensorflow", "jax", "unoptimized", "recording", or None.
    reference: str | None = None
    calls: int = 0
    # One of these judged the outputs.
    tolerance: float | None = None
    min_sqnr_db: float | None = None
    checks: list[Check] = field(default_factory=list)
    outputs: list[OutputResult] = field(default_factory=list)
    # In the order of the graph. Measured only for a report, or to explain a mismatch.
    layers: list[LayerResult] = field(default_factory=list)
    first_divergence: LayerResult | None = None
    notes: list[str] = field(default_factory=list)
    # No check failed or was kept from running.
    ok: bool = True
    # "passed" only if every check did. Otherwise "failed" or "incomplete".
    verdict: str = "passed"

    def add(self, name: str, status: Status, detail: str) -> None:
        self.checks.append(Check(name, status, detail))
        self.ok = self.ok and status in ("passed", "skipped")
        if status != "passed" and self.verdict != "failed":
            self.verdict = "failed" if status == "failed" else "incomplete"

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def warnings(self) -> list[str]:
        return [f"validation: {check}" for check in self.checks if check.status == "skipped"]

    def error(self) -> ConverterError:
        """Why the report is not ok."""
        faults = [str(check) for check in self.checks if check.status not in ("passed", "skipped")]
        faults += [f"output {each}" for each in self.outputs if each.status == "failed"]
        first = self.first_divergence
        return ConverterError(
            "\n".join([f"validation {self.verdict}", *faults]),
            "\n".join(self.notes) or None,
            node=first.name if first else None,
            op=first.op if first else None,
        )

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def lines(self) -> Iterator[str]:
        yield f"validation {self.verdict}"
        yield from (f"  {check}" for check in self.checks)
        yield from (f"    {output}" for output in self.outputs)
        yield from (f"  {note}" for note in self.notes)

    def __str__(self) -> str:
        return "\n".join(self.lines())
