"""Calls, loops and branches. Only the branch that is taken is lowered where that is known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from converter.compose import elementary
from converter.frontends.stablehlo.format.module import Op, Region, Slot
from converter.frontends.stablehlo.lowering.edges import Bundle, Edge, compact, whole
from converter.frontends.stablehlo.lowering.registry import Takes, lowers
from converter.frontends.stablehlo.lowering.scope import Scope
from converter.frontends.stablehlo.lowering.sorting import top_k
from converter.ir import Graph, Value
from converter.rewrite.control import close_condition, while_loop

# A loop is unrolled up to this many steps, which covers the rounds of JAX's random numbers.
_MOST_UNROLLED = 5

_real = elementary.real_function
# Composites of one real operand that have a shorter formula than their decomposition.
_COMPOSITES: dict[str, Callable[..., Value]] = {
    "chlo.acos": _real(elementary.acos),
    "chlo.acosh": _real(elementary.acosh),
    "chlo.asin": _real(elementary.asin),
    "chlo.asinh": _real(elementary.asinh),
    "chlo.atanh": _real(elementary.atanh),
    "chlo.cosh": _real(elementary.cosh),
    "chlo.erf": lambda b, x: b.ERF(x),
    "chlo.sinh": _real(elementary.sinh),
}


@lowers("call", takes=Takes.EDGES)
def call(b: Scope, *arguments: Edge, callee: str) -> list[Edge]:
    return b.call(callee, arguments)


@lowers("composite", takes=Takes.EDGES)
def composite(
    b: Scope, *operands: Edge, name: str, composite_attributes: dict[str, Any], decomposition: str
) -> Sequence[Edge]:
    if name == "chlo.top_k":
        return top_k(b, whole(b, operands[0]), composite_attributes["k"])
    if name in _COMPOSITES and compact(operands[0]).dtype.kind == "f":
        return [_COMPOSITES[name](b, whole(b, operands[0]))]
    return b.call(decomposition, operands)


@lowers("map")
def map_(b: Scope, *tensors: Value, op: Op) -> list[Value]:
    return b.map(op.regions[0], *tensors)


@lowers("tuple", takes=Takes.EDGES)
def tuple_(b: Scope, *items: Edge) -> Bundle:
    return Bundle(items)


@lowers("get_tuple_element", takes=Takes.EDGES)
def tuple_element(b: Scope, bundle: Bundle, *, index: int) -> Edge:
    return bundle.items[index]


@lowers("create_token", "after_all", takes=Takes.EDGES)
def token(b: Scope, *_: Edge) -> Bundle:
    return Bundle()


def _leaves(b: Scope, edges: Sequence[Edge]) -> list[Value]:
    return [
        leaf
        for edge in edges
        for leaf in (_leaves(b, edge.items) if isinstance(edge, Bundle) else [whole(b, edge)])
    ]


def _rebuilt(like: Sequence[Edge], leaves: list[Value]) -> list[Edge]:
    """The inverse of `_leaves`, which takes the leaves that it uses from the list."""
    return [
        Bundle(_rebuilt(edge.items, leaves)) if isinstance(edge, Bundle) else leaves.pop(0)
        for edge in like
    ]


@lowers("while", takes=Takes.EDGES)
def loop(b: Scope, *initial: Edge, op: Op) -> Sequence[Edge]:
    condition, body = op.regions
    steps = _step_count(b, condition, body, initial)
    if steps is not None and steps <= _MOST_UNROLLED and not _holds_loop(b, body, set()):
        state = list(initial)
        for _ in range(steps):
            state = b.evaluate(body, state)
        return state
    # JAX carries a loop's weights and sizes along with its state. Read from outside, they stay
    # constants and symbols.
    pairs = zip(body.arguments, body.results, strict=True)
    changing = [at for at, (old, new) in enumerate(pairs) if old is not new]
    start = [initial[at] for at in changing]

    def state_of(values: Sequence[Value]) -> list[Edge]:
        changed = dict(zip(changing, _rebuilt(start, list(values)), strict=True))
        return [changed.get(at, edge) for at, edge in enumerate(initial)]

    def test(b: Scope, *values: Value) -> Value:
        return whole(b, b.evaluate(condition, state_of(values))[0])

    def step(b: Scope, *values: Value) -> list[Value]:
        results = b.evaluate(body, state_of(values))
        return _leaves(b, [results[at] for at in changing])

    return state_of(while_loop(b, test, step, _leaves(b, start)))


def _step_count(b: Scope, condition: Region, body: Region, initial: Sequence[Edge]) -> int | None:
    """Of a loop that counts up by one, between constants."""

    def number(edge: Edge | None) -> int | None:
        is_known = isinstance(edge, Value) and edge.constant and edge.dtype.kind in "iu"
        return compact(edge).ints()[0] if edge and is_known else None

    def constant(slot: Slot, region: Region) -> int | None:
        if slot.producer and slot.producer.name == "constant":
            return number(b.const(slot.producer.attributes["value"].data))
        if slot not in region.arguments:
            return number(b.known(slot))
        at = region.arguments.index(slot)
        return number(initial[at]) if body.results[at] is body.arguments[at] else None

    test = condition.results[0].producer
    if not test or test.name != "compare" or test.attributes["comparison_direction"] != "LT":
        return None
    if test.operands[0] not in condition.arguments:
        return None
    at = condition.arguments.index(test.operands[0])
    add = body.results[at].producer
    if not add or add.name != "add" or add.operands[0] is not body.arguments[at]:
        return None
    start, stop = number(initial[at]), constant(test.operands[1], condition)
    if start is None or stop is None or constant(add.operands[1], body) != 1:
        return None
    return max(stop - start, 0)


def _holds_loop(b: Scope, region: Region, seen: set[str]) -> bool:
    """Nested loops would multiply as they are unrolled."""
    regions = [region]
    for each in regions:
        for op in each.ops:
            if op.name == "while":
                return True
            regions += op.regions
            if op.name == "call" and op.attributes["callee"] not in seen:
                seen.add(op.attributes["callee"])
                regions.append(b.module.function(op.attributes["callee"]))
    return False


@lowers("if")
def if_(b: Scope, predicate: Value, *, op: Op) -> list[Edge]:
    return _among(b, b.where(predicate, b.const(0), 1), op.regions, 0)


@lowers("case")
def case(b: Scope, number: Value, *, op: Op) -> list[Edge]:
    """A number that is out of range takes the last branch."""
    return _among(b, b.where(b.LESS(number, 0), len(op.regions) - 1, number), op.regions, 0)


def _among(b: Scope, number: Value, branches: list[Region], first: int) -> list[Edge]:
    if len(branches) <= 1:
        return b.evaluate(branches[0], [])
    half = len(branches) // 2
    sides = [(branches[:half], first), (branches[half:], first + half)]
    is_early = b.LESS(number, first + half)
    if is_early.constant:
        return _among(b, number, *sides[not is_early.array().item()])
    graphs = Graph("then"), Graph("else")
    for graph, side in zip(graphs, sides, strict=True):
        inner = b.inside(graph)
        results = _among(inner, number, *side)
        graph.outputs = _leaves(inner, results)
    return _rebuilt(results, close_condition(b, is_early, *graphs) if graphs[0].outputs else [])
