"""The stages that take a SavedModel to a program that is ready to be written."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from converter.files import write_text
from converter.frontends.tensorflow.format import SavedModel
from converter.frontends.tensorflow.lowering import legalize
from converter.ir import Program
from converter.optimize import optimize
from converter.optimize.loops import optimize_loops
from converter.options import Options
from converter.progress import Progress, silent
from converter.rewrite.driver import RuleLog
from converter.targets import check_target, conform, narrow_floats

if TYPE_CHECKING:
    from converter.quantize.report import QuantizationReport


class Built(NamedTuple):
    program: Program
    quantization: QuantizationReport | None


def build(model: SavedModel, options: Options, progress: Progress = silent) -> Built:
    program = legalize(model, options)
    log = RuleLog()
    quantization = None

    def run_optimizer() -> None:
        optimize_loops(program, options)
        if not options.no_optimize:
            optimize(program, options, log)

    def run_quantizer() -> None:
        nonlocal quantization
        if options.quantize or options.recipe:
            from converter.quantize import quantize

            quantization = quantize(program, options, progress)

    stages: list[tuple[str, Callable[[], None]]] = [
        ("legalize", lambda: narrow_floats(program)),
        ("optimize", run_optimizer),
        ("conform", lambda: conform(program, options)),
        ("quantize", run_quantizer),
    ]
    for number, (name, stage) in enumerate(stages, 1):
        stage()
        if options.dump:
            from converter.ir.text import dump

            write_text(options.dump / f"{number}-{name}.txt", dump(program))
            write_text(options.dump / "rules.txt", str(log))
    check_target(program, options)
    return Built(program, quantization)
