"""The report of one conversion."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING

from converter.report.summary import SignatureSummary
from converter.report.text import Report, size_text

if TYPE_CHECKING:
    from converter.quantize.report import QuantizationReport
    from converter.tflite.task_metadata import TaskMetadata
    from converter.validation.report import ValidationReport


@dataclasses.dataclass(frozen=True)
class Arena:
    """The working memory that TFLite Micro needs: measured, or else a lower bound."""

    size_bytes: int
    is_measured: bool

    def __str__(self) -> str:
        if self.is_measured:
            return f"{self.size_bytes} bytes"
        return f"at least {self.size_bytes} bytes (a lower bound; tflite-micro measures it)"


@dataclasses.dataclass(frozen=True)
class ClassAccuracy:
    """The share of the samples whose top class is that of their folder."""

    before: float
    after: float
    samples: int

    def __str__(self) -> str:
        return (
            f"accuracy on {self.samples} of the calibration samples: "
            f"{self.before:.1%} before quantizing, {self.after:.1%} after"
        )


@dataclasses.dataclass(frozen=True)
class Advice:
    """A change of options, and what a conversion with it gave."""

    summary: str
    flags: str
    command: str
    # Of the worst output.
    sqnr_db: float
    gain_db: float
    # The standard error of the gain.
    doubt_db: float
    helps: bool
    size_bytes: int
    # Of the multiply-adds.
    integer_share: float
    # A cost that no figure shows.
    caveat: str

    def __str__(self) -> str:
        return f"{self.flags} gives {self.sqnr_db:.1f} dB in {size_text(self.size_bytes)}"


@dataclasses.dataclass
class ConversionReport(Report):
    """The fields are the keys of `convert --json`."""

    saved_model: str
    out: str
    signatures: list[SignatureSummary]
    op_count: int
    ops: dict[str, int]
    custom_ops: list[str]
    size_bytes: int
    min_runtime_version: str
    warnings: list[str]
    seconds: float = 0.0
    arena: Arena | None = None
    quantization: QuantizationReport | None = None
    validation: ValidationReport | None = None
    task: TaskMetadata | None = None
    accuracy: ClassAccuracy | None = None
    # Tried only for --report.
    advice: list[Advice] = dataclasses.field(default_factory=list)
    ok: bool = True

    def lines(self) -> Iterator[str]:
        for signature in self.signatures:
            yield from signature.lines()
        if self.custom_ops:
            yield f"custom ops: {', '.join(self.custom_ops)}"
        for part in (self.quantization, self.validation):
            yield from part.lines() if part else ()
        yield from (str(part) for part in (self.accuracy, self.task) if part)
        yield from (f"advice: {each}" for each in self.advice if each.helps)
        if self.arena:
            yield f"arena: {self.arena}"
        yield (
            f"wrote {self.out}: {self.op_count} ops, {size_text(self.size_bytes)}, "
            f"runtime {self.min_runtime_version} or later, {self.seconds:.2f} s"
        )
