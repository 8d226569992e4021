"""The commands as functions."""

from __future__ import annotations

import warnings
from os import PathLike
from pathlib import Path
from typing import Any

from converter.conversion import run_conversion
from converter.option_parsing import parse_options
from converter.report.conversion import ConversionReport


def convert(
    saved_model: str | PathLike[str], out: str | PathLike[str], **options: Any
) -> ConversionReport:
    """Convert a SavedModel and write the flatbuffer to `out`.

    The options are the command's flags with underscores, such as `batch_size=1`. A repeatable flag
    takes one value or a list, and `input_shape` and `calibration` also take a dictionary.
    """
    report = run_conversion(Path(saved_model), Path(out), parse_options(options))
    for warning in report.warnings:
        warnings.warn(warning, stacklevel=2)
    return report
