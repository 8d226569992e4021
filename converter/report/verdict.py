"""Whether a model converts with some options, found without writing it anywhere."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from converter.errors import ConverterError, UsageError
from converter.frontends.source import Source
from converter.ir import Program
from converter.options import Options
from converter.report.conversion import Arena
from converter.report.text import Report
from converter.targets import target_of
from converter.tflite.writer import write


@dataclass(frozen=True, kw_only=True)
class Verdict(Report):
    """Both of the first two are None where nothing was tried."""

    target: str | None = None
    converts: bool | None = None
    # Why not, and what else `convert` would say.
    refusal: str | None = None
    warnings: list[str] = field(default_factory=list)
    arena: Arena | None = None

    def lines(self) -> Iterator[str]:
        if self.converts is None:
            return
        where = "" if self.target == Options().target else f" for {self.target}"
        yield f"converts{where}: {'yes' if self.converts else 'no'}"
        yield from (f"  {line}" for line in (self.refusal or "").splitlines())
        yield from (f"  warning: {warning}" for warning in self.warnings)
        if self.arena:
            yield f"  arena: {self.arena}"


def try_converting(source: Source, options: Options) -> tuple[Verdict, Program | None]:
    # Describing a flatbuffer needs none of the stages.
    from converter.pipeline import build

    try:
        program, arena = build(source, options).program, None
        if target_of(options).has_arena:
            from converter.artifacts.arena import arena_size

            with scratch_file(program, options) as path:
                arena = Arena(*arena_size(path, program))
    except UsageError:
        raise
    except ConverterError as error:
        return Verdict(target=options.target, converts=False, refusal=str(error)), None
    warnings = [*source.warnings, *program.warnings]
    return Verdict(target=options.target, converts=True, warnings=warnings, arena=arena), program


@contextmanager
def scratch_file(program: Program, options: Options) -> Iterator[Path]:
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "trial.tflite")
        with path.open("wb") as file:
            write(program, file, strip_names=options.strip_names)
        yield path
