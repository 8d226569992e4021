"""Running a program on samples, to see whether its values fit the numbers that a target has."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

from converter.compose.sizes import fits_int32
from converter.errors import ConverterError
from converter.ir import Array, Node, Program, Value
from converter.parsers import Samples
from converter.runtime.executor import Executor, Observer
from converter.samples.generated import random_calls
from converter.samples.signatures import samples_by_signature
from converter.targets.narrowing import beyond_int32

Sources: TypeAlias = "Mapping[str | None, Samples]"
# Made-up inputs may never end a loop.
_MOST_STEPS = 100_000


def run_samples(
    program: Program,
    sources: Sources,
    observe: Observer,
    observe_ends: Callable[[Sequence[Value], Sequence[Array]], None] = lambda values, arrays: None,
) -> None:
    """`observe_ends` gets the inputs of each call, and later its outputs."""
    executor = Executor(program, observe=observe)
    samples = samples_by_signature(program.signatures, sources)
    for signature in program.signatures:
        for call in samples.get(signature.key, ()):
            graph, given = signature.graph, [call[port.key] for port in signature.inputs]
            observe_ends(graph.inputs, given)
            observe_ends(graph.outputs, executor.run(graph, given))


def require_int32(program: Program, values: Collection[Value], sources: Sources, why: str) -> None:
    """Refuse a model if one of these needs 64 bits, on the samples or else on small inputs."""
    wide = {x for x in values if x.dtype.kind in "iu" and x.dtype.itemsize == 8}
    wide = {x for x in wide if not fits_int32(x) and (sources or x.producer or x.constant)}
    if not wide:
        return
    found: dict[Value, int] = {}
    steps = itertools.count()

    def note(values: Sequence[Value], arrays: Sequence[Array]) -> None:
        for x, array in zip(values, arrays, strict=True):
            if x in wide and (excess := beyond_int32(array)).size:
                found.setdefault(x, int(excess[0]))

    def observe(node: Node, _: object, outputs: Sequence[Array]) -> None:
        note(node.outputs, outputs)
        if not sources and next(steps) > _MOST_STEPS:
            raise ConverterError("these inputs end no loop")

    # That made-up inputs fail says nothing about the model.
    with suppress(*[] if sources else [ConverterError]):
        run_samples(program, sources or _made_up(program), observe, note)
    if found:
        raise _overflow(program, found, why, is_made_up=not sources)


def _made_up(program: Program) -> Sources:
    return {each.key: functools.partial(random_calls, each) for each in program.signatures}


def _overflow(
    program: Program, found: Mapping[Value, int], why: str, *, is_made_up: bool
) -> ConverterError:
    names = {
        x: f"the {side} {port.key}"
        for each in program.signatures
        for side, ports, values in [
            ("output", each.outputs, each.graph.outputs),
            ("input", each.inputs, each.graph.inputs),
        ]
        for port, x in zip(ports, values, strict=True)
    }
    x = next(iter(found))
    inputs = "small random inputs" if is_made_up else "the samples"
    retry = " If real inputs keep it smaller, pass some with --calibration." * is_made_up
    return ConverterError(
        f"{names.get(x, 'its result')} reaches {found[x]} on {inputs}, which int32 cannot hold, "
        f"and {why}",
        f"Use --target cpu, or cut the graph around it and compute that part in the app.{retry}",
        node=x.producer.source if x.producer else None,
        op=x.producer.op if x.producer else None,
    )
