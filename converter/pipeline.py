"""The stages that take a model to a program that is ready to be written. None calls another."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from converter.errors import ConverterError
from converter.files import write_text
from converter.frontends.source import Source
from converter.ir import Program
from converter.optimize import optimize
from converter.options import Options
from converter.progress import Progress, silent
from converter.quantize.schemes.stored_integers import restore_integers
from converter.rewrite.driver import RuleLog
from converter.rewrite.patterns import Rule
from converter.targets import Target, check, conform, finish, narrow_floats, target_of
from converter.targets.half_weights import is_half_weight

if TYPE_CHECKING:
    from converter.quantize.report import QuantizationReport
    from converter.tflite.task_metadata import TaskMetadata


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
        program, options = _lowered(source, target, options)
        if _stores_halves_anew(program, target):
            options = dataclasses.replace(options, quantize="float16")
            program = source.lower(options)
        task = _task(program, options)
        options = _with_sample_sets(program, task, options)
    with stage("narrow"):
        narrow_floats(program)
    with stage("optimize"):
        optimize(
            program,
            options,
            _speed_rules(program, target, options),
            log,
            speed_passes=target.speed_passes,
            saves_memory=target.has_arena,
        )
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
    _attach(program, task, options)
    return Built(program, quantization)


def _speed_rules(program: Program, target: Target, options: Options) -> Sequence[Rule]:
    if not options.is_quantized:
        return target.speed_rules
    from converter.quantize.applying.speedups import speed_rules

    return speed_rules(program, target, options)


def _task(program: Program, options: Options) -> TaskMetadata | None:
    """That which the options ask for, or else that which a flatbuffer came with."""
    if not (options.task or program.metadata):
        return None
    from converter.artifacts import tasks
    from converter.tflite.task_metadata import task_of

    return tasks.prepare(program, options) if options.task else task_of(program)


def _with_sample_sets(program: Program, task: TaskMetadata | None, options: Options) -> Options:
    """Photos and sounds become inputs in the way that the task says."""
    if not options.calibration:
        return options
    from converter.samples.preprocessing import Preprocessing, sample_sets

    samples = sample_sets(options.calibration, Preprocessing.of(options, task), program.warn)
    return dataclasses.replace(options, calibration=samples)


def _attach(program: Program, task: TaskMetadata | None, options: Options) -> None:
    if task:
        from converter.artifacts import tasks

        (tasks.attach if options.task else tasks.recheck)(program, task)


def _stores_halves_anew(program: Program, target: Target) -> bool:
    """Such a target's rules lay weights out, which they can do only with plain constants."""
    is_particular = "float16" in target.modes and not target.has_float16
    return is_particular and any(map(is_half_weight, program.nodes))


def _lowered(source: Source, target: Target, options: Options) -> tuple[Program, Options]:
    """Unrolling fixes sizes and indices, so it converts some loops that a static target refuses."""
    if target.is_static and options.rnn == "loop":
        try:
            program = source.lower(options)
            if not any(node.op == "WHILE" for node in program.nodes):
                return program, options
            _try_in_float(program, target, options)
        except ConverterError:
            options = dataclasses.replace(options, rnn="unroll")
    return source.lower(options), options


def _try_in_float(program: Program, target: Target, options: Options) -> None:
    narrow_floats(program)
    optimize(program, options, target.speed_rules, RuleLog(), saves_memory=True)
    conform(program, target, options)
    finish(program, target)
    check(program, target)
