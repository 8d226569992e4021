"""If and Case. Only the branch that is taken is lowered where that is known."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from converter.ir import Graph, Value
from converter.legalize.edges import Edge, Refused, TensorList
from converter.legalize.flow import passing
from converter.legalize.flow.basics import truth
from converter.legalize.registry import lowers
from converter.legalize.scope import Scope
from converter.legalize.structure.steps import Body
from converter.rewrite.control import close_condition

Branch = Callable[[Scope], Sequence[Edge]]


@lowers("If", "StatelessIf", ignores="output_shapes", forwards=True)
def if_(
    b: Scope, condition: Edge, *arguments: Edge, bodies: Sequence[Body]
) -> Sequence[Edge] | Refused:
    condition = b.read(condition)
    if isinstance(condition, Refused):
        return passing.undecidable(condition, bodies)
    then, otherwise = (_calling(body, arguments) for body in bodies)
    return _choose(b, truth(b, passing.parts(b, condition)[0]), then, otherwise)


@lowers("Case", "StatelessCase", ignores="output_shapes", forwards=True)
def case(
    b: Scope, index: Edge, *arguments: Edge, bodies: Sequence[Body]
) -> Sequence[Edge] | Refused:
    """An index that is out of range takes the last branch."""
    index = b.read(index)
    if isinstance(index, Refused):
        return passing.undecidable(index, bodies)
    [number] = passing.parts(b, index)
    last = len(bodies) - 1
    taken = b.where(b.LESS(number, 0), last, number)

    def among(first: int, stop: int) -> Branch:
        if stop - first == 1:
            return _calling(bodies[first], arguments)
        middle = (first + stop) // 2
        return lambda b: _choose(
            b, b.LESS(taken, middle), among(first, middle), among(middle, stop)
        )

    return among(0, last + 1)(b)


def _calling(body: Body, arguments: Sequence[Edge]) -> Branch:
    return lambda b: b.evaluate(body, arguments)


def _choose(b: Scope, predicate: Value, then: Branch, otherwise: Branch) -> Sequence[Edge]:
    if predicate.constant:
        return (then if predicate.array().item() else otherwise)(b)
    left, right = b.inside(Graph("then")), b.inside(Graph("else"))
    pairs = [_meet(left, right, *pair) for pair in zip(then(left), otherwise(right), strict=True)]
    differing = [(first, second) for first, second in pairs if first is not second]
    left.graph.outputs = [part for first, _ in differing for part in passing.parts(left, first)]
    right.graph.outputs = [part for _, second in differing for part in passing.parts(right, second)]
    values = iter(close_condition(b, predicate, left.graph, right.graph))
    return [
        first if first is second else passing.rebuilt(b, first, values) for first, second in pairs
    ]


def _meet(left: Scope, right: Scope, first: Edge, second: Edge) -> tuple[Edge, Edge]:
    """The two results in one form. The same edge twice needs no passing."""
    if first is second:
        return first, second
    first, second = passing.passable(left, first), passing.passable(right, second)
    if refused := Refused.among([first, second]):
        return refused, refused
    if isinstance(first, TensorList) and isinstance(second, TensorList):
        # A shape that a branch computed does not exist outside of it.
        element = first.element if first.element is second.element else None
        first = passing.in_form_of(left, first._replace(element=element), second)
        second = passing.in_form_of(right, second, first)
        return passing.in_form_of(left, first, second), second
    if not (isinstance(first, Value) and isinstance(second, Value)):
        raise passing.mismatch()
    return first, second
