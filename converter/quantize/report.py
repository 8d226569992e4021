"""What quantizing did, as plain data."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from converter.errors import listing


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

    def lines(self) -> list[str]:
        raised = f", with {self.raised} layers raised in precision" if self.raised else ""
        lines = [f"quantized: {self.mode}{raised}"]
        by_reason = defaultdict(list)
        for each in self.float_ops:
            by_reason[each.reason].append(each)
        for reason, ops in by_reason.items():
            named = listing((f"{each.name} ({each.op})" for each in ops), 3)
            lines.append(f"  {len(ops)} left in float, because {reason}: {named}")
        several = len({output.signature for output in self.outputs}) > 1
        for output in self.outputs:
            name = f"{output.signature}/{output.name}" if several else output.name
            lines.append(f"  SQNR of {name}: {output.sqnr_db:.1f} dB")
        if not self.measured_calls:
            lines.append("  accuracy not measured: give samples with --calibration")
        return lines
