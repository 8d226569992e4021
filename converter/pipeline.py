"""The stages that take a model to a program that is ready to be written. None calls another."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from converter.files import write_text
from converter.frontends.source import Source
from converter.ir import Program
from converter.optimize import optimize
from converter.options import Options
from converter.progress import Progress, silent
from converter.quantize.stored_integers import restore_integers
from converter.rewrite.driver import RuleLog
from converter.targets import check, conform, finish, narrow_floats, target_of

if TYPE_CHECKING:
    from converter.quantize.report import QuantizationReport


class Built(NamedTuple):
    program: Program
    quantization: QuantizationReport | None


def build(source: Source, options: Options, progress: Progress = silent) -> Built:
    target = target_of(options)
    options = target.settled(options)
    log, numbers, quantization = RuleLog(), count(1), None

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        yield
        if options.dump:
            from converter.ir.text import dump
            from converter.ir.verify import verify

            write_text(options.dump / f"{next(numbers)}-{name}.txt", dump(program))
            write_text(options.dump / "rules.txt", str(log))
            verify(program)

    with stage("lower"):
        program = source.lower(options)
    with stage("narrow"):
        narrow_floats(program)
    with stage("optimize"):
        optimize(program, options, target.speed_rules, log)
    with stage("conform"):
        conform(program, target, options)
    with stage("quantize"):
        if options.is_quantized:
            from converter.quantize.driver import quantize

            quantization = quantize(program, target, options, progress)
        restore_integers(program, target)
    with stage("finish"):
        finish(program, target)
    check(program, target)
    return Built(program, quantization)
