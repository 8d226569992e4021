"""What quantizing did, as plain data."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from converter.errors import listing
from converter.options import BUNDLED


@dataclass(frozen=True)
class FloatOp:
    """An op that computes in float, or keeps float32 weights, although the mode asked otherwise."""

    name: str
    op: str
    # What it got instead: "float32", or a mode that only touches its weights.
    mode: str
    reason: str


@dataclass(frozen=True)
class OutputError:
    signature: str
    name: str
    sqnr_db: float
    # Of an output that scores classes, the share of rows whose top class is the float model's.
    agreement: float | None = None
    # Of any other with rows, their mean cosine similarity.
    cosine: float | None = None
    # The standard error of the SQNR, from how much the calls differ.
    doubt_db: float = 0.0

    def __str__(self) -> str:
        agreement = "" if self.agreement is None else f", top class agrees in {self.agreement:.1%}"
        cosine = "" if self.cosine is None else f", cosine similarity {self.cosine:.4f}"
        return f"{self.sqnr_db:.1f} dB{agreement}{cosine}"


@dataclass(frozen=True)
class LayerError:
    name: str
    op: str
    mode: str
    # Of the layer alone, fed the float model's values.
    sqnr_db: float


@dataclass(frozen=True)
class QuantizationReport:
    mode: str
    float_ops: list[FloatOp] = field(default_factory=list)
    # Against the float model, on `measured_calls` calls. Empty without samples.
    outputs: list[OutputError] = field(default_factory=list)
    # In the order of the graph. Measured only for --report, or to explain a poor result.
    layers: list[LayerError] = field(default_factory=list)
    measured_calls: int = 0
    # How many layers `--min-sqnr` gave more precision.
    raised: int = 0
    # TOML that gives the same model again, without a search.
    recipe: str = ""
    # Whether the measured calls had no say in any range or weight, and what ran them.
    is_held_out: bool = False
    runtime: str | None = None
    # What the mode did beyond its plain meaning, or what would do better.
    notes: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        raised = f", with {self.raised} layers raised in precision" if self.raised else ""
        lines = [f"quantized: {self.mode}{raised}", *(f"  {note}" for note in self.notes)]
        by_reason = defaultdict(list)
        for each in self.float_ops:
            by_reason[each.reason].append(each)
        for reason, ops in by_reason.items():
            named = listing((f"{each.name} ({each.op})" for each in ops), 3)
            lines.append(f"  {len(ops)} left in float, because {reason}: {named}")
        several = len({output.signature for output in self.outputs}) > 1
        for output in self.outputs:
            name = f"{output.signature}/{output.name}" if several else output.name
            lines.append(f"  SQNR of {name}: {output}")
        return [*lines, f"  {self.method}"]

    @property
    def method(self) -> str:
        if not self.measured_calls:
            return "accuracy not measured: give samples with --calibration"
        where = (
            "only on the bundled interpreter" if self.runtime == BUNDLED else f"on {self.runtime}"
        )
        which = (
            "kept out of calibration"
            if self.is_held_out
            else "that also calibrated it, so new inputs may score lower"
        )
        calls = f"{self.measured_calls} call{'s' * (self.measured_calls != 1)}"
        return f"measured {where}, with {calls} {which}"
