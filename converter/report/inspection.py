"""Describing whichever kind of model a path holds."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from converter.errors import located
from converter.files import check_outputs, model_files, write_text
from converter.frontends.kinds import FLATBUFFER, kind_of
from converter.report.flatbuffer import FlatbufferDescription, describe_file, describe_program
from converter.report.page import render

if TYPE_CHECKING:
    from converter.report.saved_model import SavedModelDescription

_FLATBUFFER_SUFFIXES = (".tflite", ".fb")


def describe(
    path: Path, html: Path | None = None, tags: Sequence[str] | None = None
) -> FlatbufferDescription | SavedModelDescription:
    check_outputs([html], model_files(path) if html else ())
    if _is_flatbuffer(path):
        model = describe_file(path)
        if html:
            write_text(html, render(model))
        return model

    from converter.report.saved_model import describe_saved_model

    source, program = describe_saved_model(path, tags)
    if html:
        converted = describe_program(program, str(path), 0) if program else None
        write_text(html, render(converted, source))
    return source


def _is_flatbuffer(path: Path) -> bool:
    """What only has the name of one is left to the reader, which says what is wrong with it."""
    with located(model=str(path)):
        kind = kind_of(path)
    return kind is FLATBUFFER or (
        not (kind or path.is_dir()) and path.suffix in _FLATBUFFER_SUFFIXES
    )
