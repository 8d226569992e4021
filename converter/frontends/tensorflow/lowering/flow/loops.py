"""While, as a loop or unrolled."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.edges import Edge, Failure, Refused, TensorList
from converter.frontends.tensorflow.lowering.flow import passing
from converter.frontends.tensorflow.lowering.flow.basics import truth
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.structure.steps import Body
from converter.frontends.unrolling import too_many_steps, warn_of_unknown_length
from converter.ir import Value
from converter.rewrite.control import while_loop

# Unrolled before a loop's length is foretold.
_WATCHED_STEPS = 64


class _Revised(Exception):
    """The loop's state turned out to need another form, in which it is lowered anew."""


@lowers("While", "StatelessWhile", ignores="output_shapes parallel_iterations", forwards=True)
def while_(b: Scope, *inputs: Edge, bodies: Sequence[Body]) -> Sequence[Edge]:
    test, step = bodies
    unrolls = b.options.rnn == "unroll"
    state: Sequence[Edge] = inputs
    history: list[Sequence[Edge]] = []
    while (goes_on := _foreseen(b, test, state)) and unrolls:
        if len(history) < _WATCHED_STEPS:
            history.append(state)
            if len(history) == _WATCHED_STEPS:
                _check_length(b, test, step, history)
        state = b.evaluate(step, state)
    if goes_on is False:
        return state
    if unrolls:
        warn_of_unknown_length(b)
    try:
        return _Loop(b, test, step, state).emit()
    except Refused as refused:
        raise passing.undecidable(refused, bodies) from None


def _check_length(b: Scope, test: Body, step: Body, history: Sequence[Sequence[Edge]]) -> None:
    """Refuse now a loop whose counters show that it would go on past the limit on nodes."""
    ahead = b.state.steps_left // (len(test.steps) + len(step.steps) + 2)
    # Only a bound that has held at both ends has held all along.
    is_bounded = not any(each.op in ("Equal", "NotEqual", "LogicalOr") for each in test.walk())
    state = [_projected(b, edges, ahead) for edges in zip(*history, strict=True)]
    if is_bounded and _foreseen(b, test, state):
        raise too_many_steps(f"over {ahead:,}")


def _projected(b: Scope, edges: Sequence[Edge], ahead: int) -> Edge:
    """A part of the state so many steps later, if it stays or counts evenly."""
    last = edges[-1]
    if all(edge is last for edge in edges):
        return last
    scalars = [x for x in edges if isinstance(x, Value) and x.constant and not x.type.dims]
    counts = [x.array().item() for x in scalars if x.dtype.kind == "i"]
    if len(counts) == len(edges) and len(strides := set(np.diff(counts))) == 1:
        limits = np.iinfo(scalars[-1].dtype)
        count = counts[-1] + ahead * int(strides.pop())
        return b.const(np.array(min(max(count, limits.min), limits.max), scalars[-1].dtype))
    return Refused([Failure(b.step, ConverterError("its later values are not known"))])


def _foreseen(b: Scope, test: Body, state: Sequence[Edge]) -> bool | None:
    """Whether the loop goes on from this state, where that is known ahead of time."""
    decision = None if test.writes else _decision(b, test, state)
    if isinstance(decision, Value) and decision.constant:
        return bool(decision.array().item())
    return None


def _decision(b: Scope, test: Body, state: Sequence[Edge]) -> Value | Refused:
    result = b.read(b.evaluate(test, state)[0])
    return result if isinstance(result, Refused) else truth(b, passing.parts(b, result)[0])


class _Loop:
    """Only what changes is carried. The body reads all else from outside, constants included."""

    def __init__(self, b: Scope, test: Body, step: Body, state: Sequence[Edge]) -> None:
        self._outer, self._test, self._step = b, test, step
        self._carried = [at for at in range(len(state)) if not step.keeps(at)]
        self._given = [
            passing.passable(b, edge) if at in self._carried else edge
            for at, edge in enumerate(state)
        ]
        # What is given, in the forms that the body has been found to need.
        self._state = list(self._given)

    def emit(self) -> list[Edge]:
        b = self._outer
        while True:
            initial = [part for at in self._carried for part in passing.parts(b, self._state[at])]
            try:
                return self._edges(b, while_loop(b, self._condition, self._body, initial))
            except _Revised:
                continue

    def _edges(self, b: Scope, values: Sequence[Value]) -> list[Edge]:
        edges, remaining = list(self._state), iter(values)
        for at in self._carried:
            edges[at] = passing.rebuilt(b, edges[at], remaining)
        return edges

    def _condition(self, b: Scope, *values: Value) -> Value:
        decision = _decision(b, self._test, self._edges(b, values))
        if isinstance(decision, Refused):
            raise decision
        return decision

    def _body(self, b: Scope, *values: Value) -> list[Value]:
        inputs = self._edges(b, values)
        edges = b.evaluate(self._step, inputs)
        results = {at: passing.passable(b, edges[at]) for at in self._carried}
        revised = {at: self._revised(at, result) for at, result in results.items()}
        if any(edge is not self._state[at] for at, edge in revised.items()):
            self._state = [revised.get(at, edge) for at, edge in enumerate(self._state)]
            raise _Revised
        parts = []
        for at, result in results.items():
            before = inputs[at]
            if isinstance(before, TensorList) and isinstance(result, TensorList):
                result = passing.in_form_of(b, result, before, inputs)
            parts += [] if isinstance(before, Refused) else passing.parts(b, result)
        return parts

    def _revised(self, at: int, result: Edge) -> Edge:
        """How a part of the state must start, given the form in which the body leaves it."""
        given, before = self._given[at], self._state[at]
        if isinstance(before, Refused) or isinstance(result, Refused):
            return before if isinstance(before, Refused) else result
        if isinstance(given, TensorList) and isinstance(result, TensorList):
            assert isinstance(before, TensorList)
            pairs = list(zip(before.levels_like(result), result.levels, strict=False))
            if result.buffer is None or all(x.buffer and y.ragged <= x.ragged for x, y in pairs):
                return before
            levels = [new._replace(ragged=new.ragged | old.ragged) for old, new in pairs]
            wanted = levels[0] if result.row_lengths is None else TensorList.of_ragged(levels)
            return passing.in_form_of(self._outer, given, wanted, self._state)
        if before is not result and not (isinstance(before, Value) and isinstance(result, Value)):
            raise passing.mismatch()
        return before
