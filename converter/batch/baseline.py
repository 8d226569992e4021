"""Finding how a batch's results are worse than an earlier run's."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from converter.batch.results import Result, worst_sqnr
from converter.errors import ConverterError, listing
from converter.reading import read_settings
from converter.report.summary import TensorSummary
from converter.report.text import size_text

# Above this, errors are float32's rounding, which differs from one machine to the next.
_ROUNDING_DB = 80.0
# How much better a model may look on the very samples that calibrated it.
_FLATTERY_DB = 6.0


class Margins(NamedTuple):
    size_percent: float
    sqnr_db: float


class Facts(NamedTuple):
    """What of a converted model an app relies on."""

    # The inputs or the outputs of each signature, by position.
    ports: dict[str, list[str]]
    custom_ops: set[str]
    size_bytes: int
    # By what measured it.
    sqnr_db: dict[str, float | None]
    # Whether the quantizer measured on samples that it kept out of calibration.
    is_held_out: bool

    @classmethod
    def of(cls, report: dict[str, Any]) -> Facts:
        ports = {
            f"the {side} of {signature['key']}": list(map(_described, signature[side]))
            for signature in report["signatures"]
            for side in ("inputs", "outputs")
        }
        sqnr = {part: worst_sqnr(report, part) for part in ("validation", "quantization")}
        is_held_out = bool((report.get("quantization") or {}).get("is_held_out"))
        custom_ops = set(map(str, report["custom_ops"]))
        return cls(ports, custom_ops, int(report["size_bytes"]), sqnr, is_held_out)


def _described(tensor: Mapping[str, Any]) -> str:
    """Without the scale, which changes with each calibration and which apps read from the file."""
    return f"{tensor['name']} {TensorSummary('', '', tensor['dtype'], tensor['shape'])}"


def read_baseline(paths: Iterable[Path]) -> dict[str, Facts]:
    """The models that converted, by name. Each shard of a run has a file of its own."""
    baseline: dict[str, Facts] = {}
    for path in paths:
        try:
            models = json.loads(read_settings(path))["models"]
            baseline |= {str(x["name"]): Facts.of(x["report"]) for x in models if x["report"]}
        except OSError as error:
            raise ConverterError(f"cannot read the baseline {path}: {error.strerror}") from error
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            ArithmeticError,
            RecursionError,
        ) as error:
            raise ConverterError(
                f"{path} is not a baseline: {type(error).__name__}: {error}",
                "Give the output of an earlier convert batch --json.",
            ) from error
    return baseline


def regressions(before: Facts, result: Result, margins: Margins) -> Iterator[str]:
    if result.report is None:
        yield "it converted in the baseline, and no longer does"
        return
    now = Facts.of(result.report)
    for side, old in before.ports.items():
        if (new := now.ports.get(side, [])) != old:
            yield f"{side} changed from {listing(old)} to {listing(new)}"
    if added := now.custom_ops - before.custom_ops:
        yield f"it has new custom or Flex ops: {listing(sorted(added))}"
    if now.size_bytes > before.size_bytes * (1 + margins.size_percent / 100):
        yield (
            f"its size grew from {size_text(before.size_bytes)} to {size_text(now.size_bytes)}, "
            f"by more than {margins.size_percent:g}%"
        )
    for part, was in before.sqnr_db.items():
        sqnr = now.sqnr_db[part]
        is_stricter = part == "quantization" and now.is_held_out and not before.is_held_out
        margin = margins.sqnr_db + _FLATTERY_DB * is_stricter
        if was is not None and sqnr is not None and sqnr < min(was, _ROUNDING_DB) - margin:
            yield f"its error grew: the SQNR in {part} fell from {was:.1f} to {sqnr:.1f} dB"
