"""The commands as functions."""

from __future__ import annotations

import reprlib
import warnings
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from converter.errors import UsageError
from converter.options import FLAGS, Options, parse_options
from converter.parsers import file_path, parse_values

if TYPE_CHECKING:
    from converter.report.conversion import ConversionReport
    from converter.report.flatbuffer import FlatbufferDescription
    from converter.report.saved_model import SavedModelDescription
    from converter.validation.report import ValidationReport

# Every command takes these. A function prints nothing, so they change nothing here.
_PRINTING_FLAGS = ("json", "quiet", "debug")


def convert(
    saved_model: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    *,
    model: str | PathLike[str] | None = None,
    **options: Any,
) -> ConversionReport:
    """Convert a model of any kind, given as `saved_model` or as `model`, and write it to `out`.

    The options are the command's flags with underscores, such as `batch_size=1`. A repeatable flag
    takes one value or a list, and `input_shape` and `calibration` also take a dictionary.
    """
    from converter.conversion import run_conversion

    if saved_model and model:
        raise UsageError("model is another name for saved_model", "Give one of them.")
    report = run_conversion(
        _path(saved_model or model), _path(out), parse_options(_effective(options))
    )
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

    request = parse_request(_effective(options), has_saved_model=bool(saved_model))
    return run_validation(_path(model), _path(saved_model) if saved_model else None, request)


def inspect(
    path: str | PathLike[str], **options: Any
) -> FlatbufferDescription | SavedModelDescription:
    """Describe a model of any kind. The options are the command's flags, such as `target`."""
    from converter.report.inspection import describe

    known = {name: each.parse for name, each in FLAGS.items() if each.decides_conversion}
    parsed = parse_values(_effective(options), {"html": file_path, **known})
    html = parsed.pop("html", None)
    return describe(_path(path), Options(**parsed) if parsed else None, html)


def _effective(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in _PRINTING_FLAGS}


def _path(value: object) -> Path:
    try:
        return file_path(value)
    except TypeError:
        raise UsageError(f"{reprlib.repr(value)} is not a path") from None
