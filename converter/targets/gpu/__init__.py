"""LiteRT's GPU accelerator: what it takes, and spelling a model so that it takes more."""

from converter.ir import Program
from converter.options import Options
from converter.rewrite.driver import apply_rules
from converter.targets.extremes import snap_whole_roots
from converter.targets.gpu import half_precision, weights
from converter.targets.gpu.copies import separate_readers
from converter.targets.gpu.lanes import clear_spare_lanes
from converter.targets.gpu.rules import RULES
from converter.targets.gpu.support import loss_to_cpu
from converter.targets.gpu.warnings import check, left_to_cpu, warn_of_overflow
from converter.targets.litert import round_arithmetically
from converter.targets.real_parts import avoid_complex_numbers
from converter.targets.target import Limit, Target


def _prepare(program: Program, options: Options) -> None:
    avoid_complex_numbers(program)
    snap_whole_roots(program)
    apply_rules(program, half_precision.RULES)
    if options.calibration:
        warn_of_overflow(program, options.calibration)


def _finish(program: Program) -> None:
    clear_spare_lanes(program)
    separate_readers(program)


TARGET = Target(
    "gpu",
    is_static=True,
    unrolls_loops=True,
    has_float16=False,
    reads_samples=True,
    prepare=_prepare,
    rules=RULES,
    final_rules=[round_arithmetically, *weights.RULES],
    finish=_finish,
    limits=[Limit(weights.misread_groups)],
    objections=[loss_to_cpu],
    check=check,
    left_to_cpu=left_to_cpu,
)
