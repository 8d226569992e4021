"""Describing whichever kind of model a path holds."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from converter.files import check_outputs, model_files, write_text
from converter.report.flatbuffer import FlatbufferDescription, describe_file, describe_program
from converter.report.page import render

if TYPE_CHECKING:
    from converter.report.saved_model import SavedModelDescription

# A file with such a name is left to the SavedModel loader, which says what to do with it.
_TENSORFLOW_SUFFIXES = (".pb", ".pbtxt", ".keras", ".h5", ".hdf5")
_FLATBUFFER_SUFFIXES = (".tflite", ".fb")


def describe(
    path: Path, html: Path | None = None, tags: Sequence[str] | None = None
) -> FlatbufferDescription | SavedModelDescription:
    check_outputs([html], [path, *model_files(path)])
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
    if path.is_file():
        return path.suffix not in _TENSORFLOW_SUFFIXES
    return not path.exists() and path.suffix in _FLATBUFFER_SUFFIXES
