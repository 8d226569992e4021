"""While, as a loop or unrolled."""

from __future__ import annotations

from collections.abc import Sequence

from converter.ir import Dim, Sym, Value
from converter.legalize.edges import Edge, Refused, TensorList
from converter.legalize.flow import passing, storage
from converter.legalize.flow.basics import truth
from converter.legalize.registry import lowers
from converter.legalize.scope import Scope
from converter.legalize.structure.steps import Body
from converter.rewrite.builder import Size
from converter.rewrite.control import while_loop


class _Revised(Exception):
    """The loop's state turned out to need another form, in which it is lowered anew."""


class _Undecidable(Exception):
    def __init__(self, refused: Refused) -> None:
        self.refused = refused


@lowers("While", "StatelessWhile", ignores="output_shapes parallel_iterations", forwards=True)
def while_(b: Scope, *inputs: Edge, bodies: Sequence[Body]) -> Sequence[Edge] | Refused:
    test, step = bodies
    options = b.session.options
    unrolls = options.rnn == "unroll" or (options.rnn == "loop" and options.target != "cpu")
    state: Sequence[Edge] = inputs
    while (
        not test.writes
        and isinstance(goes_on := _decision(b, test, state), Value)
        and goes_on.constant
    ):
        if not goes_on.array().item():
            return state
        if not unrolls:
            break
        state = b.evaluate(step, state)
    else:
        if unrolls:
            b.program.warn(
                f"the loop {b.source} is not unrolled, since its length is known only at run time. "
                "If that is an input's size, pin it with --input-shape."
            )
    try:
        return _Loop(b, test, step, state).emit()
    except _Undecidable as stop:
        return passing.undecidable(stop.refused, bodies)


def _decision(b: Scope, test: Body, state: Sequence[Edge]) -> Value | Refused:
    result = b.read(b.evaluate(test, state)[0])
    return result if isinstance(result, Refused) else truth(b, passing.parts(b, result)[0])


class _Loop:
    """Only what changes is carried. The body reads all else from outside, constants included."""

    def __init__(self, b: Scope, test: Body, step: Body, state: Sequence[Edge]) -> None:
        self._outer, self._test, self._step = b, test, step
        self._carried = [at for at in range(len(state)) if not step.keeps(at)]
        self._state = list(state)
        for at in self._carried:
            self._state[at] = passing.passable(b, state[at])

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
            raise _Undecidable(decision)
        return decision

    def _body(self, b: Scope, *values: Value) -> list[Value]:
        edges = b.evaluate(self._step, self._edges(b, values))
        results = {at: passing.passable(b, edges[at]) for at in self._carried}
        if any([self._revise(at, result) for at, result in results.items()]):  # noqa: C419
            raise _Revised
        parts = []
        for at, result in results.items():
            before = self._state[at]
            if isinstance(before, TensorList) and isinstance(result, TensorList):
                self._state[at] = before._replace(
                    may_be_ragged=before.may_be_ragged or result.may_be_ragged
                )
                result = passing.in_form_of(b, result, before)
            parts += [] if isinstance(before, Refused) else passing.parts(b, result)
        return parts

    def _revise(self, at: int, result: Edge) -> bool:
        """Change how a part of the state starts, if the body leaves it in another form."""
        before = revised = self._state[at]
        if isinstance(before, Refused) or isinstance(result, Refused):
            revised = before if isinstance(before, Refused) else result
        elif isinstance(before, TensorList) and isinstance(result, TensorList):
            revised = self._ready_for(before, result)
        elif before is not result and not (isinstance(before, Value) and isinstance(result, Value)):
            raise passing.mismatch()
        self._state[at] = revised
        return revised is not before

    def _ready_for(self, before: TensorList, result: TensorList) -> TensorList:
        """A list takes its elements' shape from its first write, which may be in the loop."""
        if before.buffer is None and result.buffer is not None:
            sizes = [self._size_outside(dim) for dim in result.buffer.shape[1:]]
            known = [size for size in sizes if size is not None]
            if len(known) == len(sizes):
                return storage.allocated(self._outer, before._replace(dtype=result.dtype), known)
        revised = passing.in_form_of(self._outer, before, result)
        return before if revised.may_be_bare == before.may_be_bare else revised

    def _size_outside(self, dim: Dim) -> Size | None:
        if not isinstance(dim, Sym):
            return dim
        for edge in self._state:
            value = edge.buffer if isinstance(edge, TensorList) else edge
            if isinstance(value, Value) and dim in (value.type.dims or ()):
                return self._outer.dim(value, value.shape.index(dim))
        return None
