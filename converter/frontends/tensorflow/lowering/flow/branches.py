"""If and Case. Only the branch that is taken is lowered where that is known."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.edges import Edge, Refused, TensorList
from converter.frontends.tensorflow.lowering.flow import passing
from converter.frontends.tensorflow.lowering.flow.basics import truth
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.structure.steps import Body
from converter.ir import Graph, Value
from converter.rewrite.control import close_condition

Branch = Callable[[Scope], Sequence[Edge]]


@lowers("If", "StatelessIf", "Case", "StatelessCase", ignores="output_shapes", forwards=True)
def branch(
    b: Scope, selector: Edge, *arguments: Edge, bodies: Sequence[Body], node: TfNode
) -> Sequence[Edge]:
    selector = b.read(selector)
    if isinstance(selector, Refused):
        raise passing.undecidable(selector, bodies)
    [value] = passing.parts(b, selector)
    branches = [_calling(body, arguments) for body in bodies]
    if node.op.endswith("If"):
        return _choose(b, truth(b, value), *branches)
    return _numbered(b, value, branches)


def _numbered(b: Scope, number: Value, branches: list[Branch]) -> Sequence[Edge]:
    """A number that is out of range takes the last branch."""
    last = len(branches) - 1
    taken = b.where(b.LESS(number, 0), last, number)

    def among(first: int, stop: int) -> Branch:
        if stop - first == 1:
            return branches[first]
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
