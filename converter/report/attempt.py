"""The page of a conversion, however far that gets."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from converter.artifacts import files_read, files_written
from converter.errors import ConverterError
from converter.files import check_outputs, write_text
from converter.options import Options
from converter.report.command import command_line

if TYPE_CHECKING:
    from converter.frontends.source import Source
    from converter.ir import Program
    from converter.report.conversion import ConversionReport


@dataclass
class Attempt:
    """The conversion fills in the last three as it gets to them."""

    model: Path
    out: Path
    options: Options
    source: Source | None = None
    program: Program | None = None
    report: ConversionReport | None = None

    def command(self, **changes: Any) -> str:
        return command_line(self.model, self.out, replace(self.options, **changes))

    def check_outputs(self) -> None:
        own = self.source.files if self.source else []
        inputs = [*own, *files_read(self.model, self.options)]
        check_outputs(files_written(self.out, self.options), inputs)

    @contextmanager
    def reporting_failure(self) -> Iterator[None]:
        """So that no page of an earlier success stays in place."""
        try:
            yield
        except Exception as error:
            if self.options.report:
                # The error that ended the conversion is the one to tell.
                with suppress(ConverterError):
                    self.check_outputs()
                    write_text(self.options.report, self.page(_as_failure(error)))
            raise

    def page(self, failure: ConverterError | None = None) -> str:
        from converter.report.flatbuffer import describe_program
        from converter.report.page import Subject, render
        from converter.report.saved_model import describe_source

        model = source = None
        if self.program and self.report:
            size = self.report.size_bytes
            model = describe_program(self.program, str(self.out), size, self.options)
        elif self.source:
            with suppress(ConverterError):
                source = describe_source(self.model, self.source)
        title = str(self.model if failure else self.out)
        return render(Subject(title, model, source, self.report, failure, self.command()))


def _as_failure(error: Exception) -> ConverterError:
    return error if isinstance(error, ConverterError) else ConverterError(repr(error))
