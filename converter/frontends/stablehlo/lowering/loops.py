"""Loops: unrolled, or a WHILE that carries only what changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from converter import limits
from converter.frontends.stablehlo.format.module import Op, Region, Slot
from converter.frontends.stablehlo.lowering.edges import Edge, leaves, rebuilt, whole
from converter.frontends.stablehlo.lowering.registry import Takes, lowers
from converter.frontends.stablehlo.lowering.scope import Scope
from converter.frontends.unrolling import too_many_steps, warn_of_unknown_length
from converter.ir import Value
from converter.rewrite.control import while_loop

# A loop is unrolled unasked up to this many steps, which covers the rounds of JAX's random numbers.
_MOST_UNROLLED = 5


class _Counter(NamedTuple):
    """The part of a loop's state that rises by one, while it is below the stop."""

    position: int
    start: int
    stop: Value


@lowers("while", takes=Takes.EDGES)
def loop(b: Scope, *initial: Edge, op: Op) -> Sequence[Edge]:
    condition, body = op.regions
    counter, asked = _counter(b, condition, body, initial), b.options.rnn == "unroll"
    if counter and counter.stop.constant:
        steps = counter.stop.ints()[0] - counter.start
        is_short = steps <= _MOST_UNROLLED and b.options.rnn != "fused"
        if asked or steps <= 0 or (is_short and not _holds_loop(b, body)):
            return _unrolled(b, body, initial, steps)
    if asked:
        warn_of_unknown_length(b)
    # JAX carries a loop's weights and sizes along with its state. Read from outside, they stay
    # constants and symbols.
    pairs = zip(body.arguments, body.results, strict=True)
    changing = [at for at, (old, new) in enumerate(pairs) if old is not new]
    start = [initial[at] for at in changing]

    def state_of(values: Sequence[Value]) -> list[Edge]:
        changed = dict(zip(changing, rebuilt(start, list(values)), strict=True))
        return [changed.get(at, edge) for at, edge in enumerate(initial)]

    def test(b: Scope, *values: Value) -> Value:
        return whole(b, b.evaluate(condition, state_of(values))[0])

    def step(b: Scope, *values: Value) -> list[Value]:
        state = state_of(values)
        if counter and counter.start >= 0:
            b.stops[whole(b, state[counter.position])] = counter.stop
        results = b.evaluate(body, state)
        return leaves(b, [results[at] for at in changing])

    return state_of(while_loop(b, test, step, leaves(b, start)))


def _unrolled(b: Scope, body: Region, state: Sequence[Edge], steps: int) -> Sequence[Edge]:
    if steps * len(body.ops) > limits.MAX_INLINED_NODES:
        raise too_many_steps(f"{steps:,}")
    for _ in range(steps):
        state = b.evaluate(body, state)
    return state


def _counter(b: Scope, condition: Region, body: Region, initial: Sequence[Edge]) -> _Counter | None:
    def invariant(slot: Slot, region: Region) -> Edge | None:
        if slot.producer and slot.producer.name == "constant":
            return b.const(slot.producer.attributes["value"].data)
        if slot not in region.arguments:
            return b.known(slot)
        at = region.arguments.index(slot)
        return initial[at] if body.results[at] is body.arguments[at] else None

    test = condition.results[0].producer
    if not test or test.name != "compare" or test.attributes["comparison_direction"] != "LT":
        return None
    if test.operands[0] not in condition.arguments:
        return None
    at = condition.arguments.index(test.operands[0])
    add = body.results[at].producer
    if not add or add.name != "add" or add.operands[0] is not body.arguments[at]:
        return None
    start, stop = _integer(initial[at]), invariant(test.operands[1], condition)
    if start is None or _integer(invariant(add.operands[1], body)) != 1:
        return None
    return _Counter(at, start, stop) if isinstance(stop, Value) else None


def _integer(edge: Edge | None) -> int | None:
    if isinstance(edge, Value) and edge.constant and edge.dtype.kind in "iu":
        return edge.ints()[0]
    return None


def _holds_loop(b: Scope, region: Region) -> bool:
    """Nested loops would multiply as they are unrolled."""
    regions, seen = [region], set()
    for each in regions:
        for op in each.ops:
            if op.name == "while":
                return True
            regions += op.regions
            if op.name == "call" and op.attributes["callee"] not in seen:
                seen.add(op.attributes["callee"])
                regions.append(b.module.function(op.attributes["callee"]))
    return False
