"""A source some of whose inputs and outputs become variables, as `--state` asks."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from converter.errors import ConverterError, listing, located
from converter.frontends.source import Arrays, Call, Outline, Prototype, Source
from converter.ir import Array, Graph, Port, Program, Signature, Type, Value
from converter.ir.program import RESET_KEY
from converter.ir.types import STRING
from converter.ir.walk import reachable
from converter.ops import Trait, is_op
from converter.options import Options
from converter.rewrite.builder import Builder
from converter.rewrite.control import initializer
from converter.rewrite.variables import Variable

Item = TypeVar("Item")


class StatefulSource(Source):
    def __init__(self, inner: Source) -> None:
        self._inner = inner
        self.noun, self.judge, self.kind = inner.noun, inner.judge, inner.kind

    @property
    def files(self) -> list[Path]:
        return self._inner.files

    @property
    def warnings(self) -> list[str]:
        return self._inner.warnings

    def selecting(self, keys: Sequence[str], options: Options) -> Options:
        own = self._inner.selecting([key for key in keys if key != RESET_KEY], _own(options))
        reset = (key for key in keys if key == RESET_KEY)
        return dataclasses.replace(own, signature=(*own.signature, *reset))

    def outline(self, options: Options) -> Outline:
        outline = self._inner.outline(_own(options))
        prototypes = {
            key: Prototype(
                _without(options.state, inputs, inputs),
                _without(options.state, inputs, types),
                _without(options.state.values(), outputs, outputs),
            )
            for key, (inputs, types, outputs) in outline.prototypes.items()
        }
        reset = {key: Prototype([], [], []) for key in options.signature if key == RESET_KEY}
        return outline._replace(prototypes=prototypes | reset, changes_state=True)

    def lower(self, options: Options) -> Program:
        program = self._inner.lower(_own(options))
        if RESET_KEY in (each.key for each in program.keyed_signatures):
            raise ConverterError(
                f"--state adds a signature {RESET_KEY}, and the model has one",
                "Leave that one out with --signature.",
            )
        variables = {
            name: _variable(program, name, result) for name, result in options.state.items()
        }
        program.signatures = [_holding(program, x, variables, options) for x in program.signatures]
        program.signatures.append(Signature(RESET_KEY, reset := Graph(RESET_KEY), [], []))
        program.has_signature_defs = True
        for b in (Builder(program, reset), initializer(program)):
            for variable in variables.values():
                variable.write(b, b.const(_zeros(variable.declared)))
        return program

    def answers(self, options: Options, calls: Iterable[Call]) -> Iterator[Arrays]:
        """The model's own runtime is handed the state that its earlier calls returned."""
        prototypes = self._inner.outline(_own(options)).prototypes
        initial = {
            port.key: _zeros(type)
            for inputs, types, _ in prototypes.values()
            for port, type in zip(inputs, types, strict=True)
            if port.key in options.state
        }
        held, waiting = dict(initial), list[Call]()
        answers = self._inner.answers(_own(options), iter(waiting.pop, None))
        for call in calls:
            if call.signature == RESET_KEY:
                held = dict(initial)
                yield {}
                continue
            taken = (port.key for port in prototypes[call.signature].inputs if port.key in held)
            waiting.append(Call(call.signature, call.inputs | {key: held[key] for key in taken}))
            answer = next(answers)
            held |= {name: answer[key] for name, key in options.state.items() if key in answer}
            yield {key: x for key, x in answer.items() if key not in options.state.values()}


def _own(options: Options) -> Options:
    """The model itself has no signature to reset it, and the state has a position in its ends."""

    def extended(order: Sequence[str], state: Iterable[str]) -> tuple[str, ...]:
        added = dict.fromkeys(key for key in state if order and key not in order)
        return (*order, *added)

    return dataclasses.replace(
        options,
        signature=tuple(key for key in options.signature if key != RESET_KEY),
        input_order=extended(options.input_order, options.state),
        output_order=extended(options.output_order, options.state.values()),
    )


def _without(keys: Collection[str], ports: Sequence[Port], items: Sequence[Item]) -> list[Item]:
    return [item for port, item in zip(ports, items, strict=True) if port.key not in keys]


def _zeros(type: Type) -> Array:
    return np.zeros([max(size, 0) for size in type.sizes or ()], type.dtype)


def _variable(program: Program, name: str, result: str) -> Variable:
    signatures = program.signatures
    inputs = _named(name, "input", [(x.inputs, x.graph.inputs) for x in signatures])
    outputs = _named(result, "output", [(x.outputs, x.graph.outputs) for x in signatures])
    declared = inputs[0].type
    for value in inputs:
        declared = declared.refined(value.type.dims) if declared.admits(value.type) else declared
    if misfits := [x.type for x in (*inputs, *outputs) if not declared.admits(x.type)]:
        raise ConverterError(
            f"--state {name} would be both {declared} and {misfits[0]}",
            "Give it one type in every signature, as an input and as an output.",
        )
    if declared.dims is None or declared.dtype == STRING or declared.quantization:
        raise ConverterError(
            f"--state {name} is {declared}, and a variable holds plain numbers of a known rank",
            "Leave it an input and an output, or give its shape with --input-shape.",
        )
    is_ever_set = len(outputs) > len(inputs) or any(map(_is_appended_to, inputs))
    if not (declared.is_static or is_ever_set):
        program.warn(
            f"the state {name} is {declared}, so it starts empty, and nothing adds to it. "
            "Pin its sizes with --batch-size or --input-shape."
        )
    return Variable(f"state/{name}", declared)


def _named(key: str, side: str, ends: list[tuple[list[Port], list[Value]]]) -> list[Value]:
    pairs = [pair for ports, values in ends for pair in zip(ports, values, strict=True)]
    if found := [value for port, value in pairs if port.key == key]:
        return found
    choices = listing(sorted({port.key for port, _ in pairs}))
    raise ConverterError(
        f"--state names the {side} {key!r}, which is not there",
        f"Write --state INPUT=OUTPUT. The {side}s are: {choices}.",
    )


def _is_appended_to(state: Value) -> bool:
    def moved(value: Value) -> list[Value]:
        return [x for user in value.users if is_op(user, Trait.MOVES_DATA) for x in user.outputs]

    return any(x.producer and x.producer.op == "CONCATENATION" for x in reachable([state], moved))


def _holding(
    program: Program, signature: Signature, variables: dict[str, Variable], options: Options
) -> Signature:
    """Each variable is read as late as it can be, and all are written at the end."""
    key, graph, inputs, outputs = signature
    results = {port.key: position for position, port in enumerate(outputs)}
    for port, value in zip(inputs, graph.inputs, strict=True):
        if port.key in variables and value.uses:
            first = next((node for node in graph.nodes if value in node.operands), None)
            read = variables[port.key].read(Builder(program, graph, first, port.key))
            read.type = value.type.refined(read.type.dims)
            graph.replace_uses(value, read)
    for name, result in options.state.items():
        if result in results:
            with located(node=result):
                b = Builder(program, graph, source=name)
                variables[name].write(b, graph.outputs[results[result]])
    graph.inputs = _without(variables, inputs, graph.inputs)
    graph.outputs = _without(options.state.values(), outputs, graph.outputs)
    kept = _without(variables, inputs, inputs), _without(options.state.values(), outputs, outputs)
    return Signature(key, graph, *kept)
