"""The figures as Markdown tables and as a chart."""

from __future__ import annotations

import math
import os
import platform
import re
import statistics
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple, TypeAlias

from benchmarks.measure import BUNDLED, OURS, REFERENCE, Figures

Results: TypeAlias = "dict[str, Figures]"


class Comparison(NamedTuple):
    title: str
    measure: str
    contender: str = OURS
    baseline: str = REFERENCE

    def ratios(self, results: Results) -> dict[str, float]:
        """By model, where both sides have a result."""
        return {
            name: figures[self.contender][self.measure] / figures[self.baseline][self.measure]
            for name, figures in results.items()
            if self.contender in figures and self.baseline in figures
        }


COMPARISONS = (
    Comparison("Conversion time", "seconds"),
    Comparison("Peak memory", "peak_mb"),
    Comparison("File size", "file_mb"),
    Comparison("LiteRT latency", "latency_ms"),
)
_INTERPRETER = Comparison("Bundled interpreter / LiteRT", "latency_ms", BUNDLED, OURS)
_COLUMNS = {
    "seconds": "Seconds",
    "peak_mb": "Peak MB",
    "file_mb": "File MB",
    "latency_ms": "LiteRT ms",
    "sqnr_db": "SQNR dB",
}


def markdown(results: Results) -> str:
    summary = [
        [each.title, f"{statistics.geometric_mean(ratios.values()):.3f}", _worst(ratios)]
        for each in (*COMPARISONS, _INTERPRETER)
        if (ratios := each.ratios(results))
    ]
    details = [
        [
            name,
            *(f"{_cell(row, OURS, key)} / {_cell(row, REFERENCE, key)}" for key in _COLUMNS),
            _cell(row, BUNDLED, "latency_ms"),
        ]
        for name, row in results.items()
    ]
    return "\n\n".join(
        [
            _table([f"{OURS} / {REFERENCE}", "Geometric mean", "Worst"], summary),
            f"Each pair is {OURS} / {REFERENCE}.",
            _table(["Model", *_COLUMNS.values(), "Bundled ms"], details),
            _machine(),
        ]
    )


def _worst(ratios: dict[str, float]) -> str:
    name = max(ratios, key=ratios.__getitem__)
    return f"{ratios[name]:.3f} ({name})"


def _cell(figures: Figures, who: str, measure: str) -> str:
    if who not in figures:
        return "failed"
    figure = figures[who][measure]
    return f"{figure:.0f}" if figure >= 100 else f"{figure:.3g}"


def _table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _machine() -> str:
    facts = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", facts.read_text()) if facts.exists() else None
    return (
        f"Measured on {os.cpu_count()} cores of {named[1] if named else platform.machine()}, "
        f"with Python {platform.python_version()} and LiteRT {version('ai-edge-litert')}."
    )


_ROW, _LABELS, _PANEL, _BAR, _TOP = 20, 140, 180, 110, 52


def chart(results: Results) -> str:
    """One panel of bars for each comparison. The dashed line is TFLiteConverter."""
    names = [*results, "geometric mean"]
    width, height = _LABELS + _PANEL * len(COMPARISONS), _TOP + _ROW * len(names) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(8, 16, f"{OURS} as a share of {REFERENCE} (dashed line). Shorter is better."),
        *(_text(8, _TOP + _ROW * row + 12, name) for row, name in enumerate(names)),
    ]
    for column, comparison in enumerate(COMPARISONS):
        if ratios := comparison.ratios(results):
            ratios[names[-1]] = statistics.geometric_mean(ratios.values())
            shares = [ratios.get(name, math.nan) for name in names]
            parts += _panel(_LABELS + _PANEL * column, comparison.title, shares)
    return "\n".join([*parts, "</svg>\n"])


def _panel(left: int, title: str, shares: list[float]) -> list[str]:
    bottom = _TOP + _ROW * len(shares)
    parts = [_text(left, _TOP - 10, title)]
    for row, share in enumerate(shares):
        if not math.isnan(share):
            top, length = _TOP + _ROW * row, _BAR * min(share, 1.1)
            colour = "#e8710a" if row == len(shares) - 1 else "#1a73e8"
            parts += [
                f'<rect x="{left}" y="{top}" width="{length:.1f}" height="14" fill="{colour}"/>',
                _text(left + _BAR + 14, top + 12, f"{share:.3f}"),
            ]
    line = f'<path d="M{left + _BAR} {_TOP - 4}V{bottom}" stroke="#555" stroke-dasharray="3"/>'
    return [*parts, line]


def _text(x: int, y: int, words: str) -> str:
    return f'<text x="{x}" y="{y}">{words}</text>'


def with_section(page: str, name: str, text: str) -> str:
    """The page with new text between the comments that mark the named section."""
    start, end = f"<!-- figures: {name} -->", "<!-- end of figures -->"
    before, found, rest = page.partition(start)
    if not found:
        raise SystemExit(f"the page has no section that starts with {start}")
    return f"{before}{start}\n{text}\n{end}{rest.partition(end)[2]}"
