"""Quantization. Importing the package loads only what describes its results."""

from __future__ import annotations

from converter.ir import Program
from converter.options import Options
from converter.progress import Progress
from converter.quantize.report import QuantizationReport
from converter.quantize.trained import has_trained_ranges

__all__ = ["QuantizationReport", "has_trained_ranges", "quantize"]


def quantize(program: Program, options: Options, progress: Progress) -> QuantizationReport:
    """Replace the program's graphs with quantized ones."""
    from converter.quantize import driver

    return driver.quantize(program, options, progress)
