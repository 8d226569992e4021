"""Describing whichever kind of model a path holds."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from converter.errors import located
from converter.files import check_outputs, model_files, write_text
from converter.frontends import source_for
from converter.frontends.kinds import FLATBUFFER, kind_of
from converter.options import Options
from converter.report.flatbuffer import FlatbufferDescription, describe_file, describe_program
from converter.report.page import Subject, render
from converter.report.verdict import try_converting

if TYPE_CHECKING:
    from converter.report.saved_model import SavedModelDescription

_FLATBUFFER_SUFFIXES = (".tflite", ".fb")


def describe(
    path: Path, options: Options | None, html: Path | None
) -> FlatbufferDescription | SavedModelDescription:
    """A flatbuffer is tried as a source only if there are options to try it with."""
    check_outputs([html], model_files(path) if html else ())
    with located(model=str(path)):
        if _is_flatbuffer(path):
            model = _describe_flatbuffer(path, options)
            if html:
                write_text(html, render(Subject(str(path), model)))
            return model

        from converter.report.saved_model import describe_source

        options = options or Options()
        source = source_for(path, options, or_first=True)
        verdict, program = try_converting(source, options)
        description = replace(describe_source(path, source, program), **vars(verdict))
        if html:
            converted = describe_program(program, str(path), 0, options) if program else None
            write_text(html, render(Subject(str(path), converted, description)))
        return description


def _describe_flatbuffer(path: Path, options: Options | None) -> FlatbufferDescription:
    if options is None:
        return describe_file(path, Options())
    verdict, _ = try_converting(source_for(path, options), options)
    # What is refused may be too damaged to be placed.
    return replace(describe_file(path, options if verdict.converts else Options()), **vars(verdict))


def _is_flatbuffer(path: Path) -> bool:
    """What only has the name of one is left to the reader, which says what is wrong with it."""
    kind = kind_of(path)
    return kind is FLATBUFFER or (
        not (kind or path.is_dir()) and path.suffix in _FLATBUFFER_SUFFIXES
    )
