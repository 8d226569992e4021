"""The commands as functions."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from converter.option_parsing import parse_options

if TYPE_CHECKING:
    from converter.report.conversion import ConversionReport
    from converter.report.flatbuffer import FlatbufferDescription
    from converter.report.saved_model import SavedModelDescription
    from converter.validation.report import ValidationReport


def convert(
    saved_model: str | PathLike[str], out: str | PathLike[str], **options: Any
) -> ConversionReport:
    """Convert a SavedModel and write the flatbuffer to `out`.

    The options are the command's flags with underscores, such as `batch_size=1`. A repeatable flag
    takes one value or a list, and `input_shape` and `calibration` also take a dictionary.
    """
    from converter.conversion import run_conversion

    report = run_conversion(Path(saved_model), Path(out), parse_options(options))
    for warning in report.warnings:
        warnings.warn(warning, stacklevel=2)
    return report


def validate(
    model: str | PathLike[str], saved_model: str | PathLike[str] | None = None, **options: Any
) -> ValidationReport:
    """Check a flatbuffer's structure and values. The report's `ok` tells whether it is sound.

    The options are the command's flags with underscores, such as `against="unoptimized"`.
    """
    from converter.validation.driver import run_validation
    from converter.validation.request import parse_request

    request = parse_request(options, has_saved_model=bool(saved_model))
    return run_validation(Path(model), Path(saved_model) if saved_model else None, request)


def inspect(
    path: str | PathLike[str],
    *,
    html: str | PathLike[str] | None = None,
    tags: str | Iterable[str] | None = None,
) -> FlatbufferDescription | SavedModelDescription:
    """Describe a SavedModel or a flatbuffer, and write that as a page if `html` names a file."""
    from converter.report.inspection import describe

    return describe(Path(path), Path(html) if html else None, parse_options({"tags": tags}).tags)
