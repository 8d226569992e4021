"""Turning TensorFlow 1's flat control flow into steps with bodies.

A frame of Enter, Merge, Switch, NextIteration and Exit nodes becomes a While. Any other Merge,
with the nodes between it and their Switches, becomes an If. The outermost go first, and what they
enclose is nested in turn.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from converter import limits
from converter.errors import ConverterError, located
from converter.frontends.tensorflow.format import Ref, TfNode
from converter.frontends.tensorflow.lowering.structure.steps import (
    BACK_EDGES,
    FORWARD,
    Body,
    Step,
    Steps,
    order,
    original,
    short_name,
)

_ENTER, _EXIT, _MERGE, _SWITCH = ((op, f"Ref{op}") for op in ("Enter", "Exit", "Merge", "Switch"))
FLAT_OPS = frozenset((*_ENTER, *_EXIT, *_MERGE, *_SWITCH, *BACK_EDGES))

# The predicates that decide whether a step runs, each with the value that it must have.
Guard: TypeAlias = frozenset[tuple[Ref, int]]


def nest(
    steps: Steps,
    params: Sequence[Ref],
    results: Sequence[Ref],
    effects: Iterable[str] = (),
    depth: int = 0,
) -> Body:
    """The body that computes `results` from `params`, and runs `effects`."""
    given = set(params)
    roots = [*effects, *(ref.node for ref in results if ref not in given)]
    ordered = order(steps, roots, given)
    for step in (step for step in ordered if step.op in FLAT_OPS):
        with located(node=short_name(step.name), op=step.op):
            step.node.check_inputs()
        if any(ref.node == step.name for ref in given):
            raise _irregular(step, "is cut at one output, and still needed for another")
    for collapse in (_collapse_loops, _collapse_conditions):
        flat = next((step for step in ordered if step.op in FLAT_OPS), None)
        if flat and depth >= limits.MAX_NESTING:
            raise _irregular(flat, f"is nested deeper than the limit of {limits.MAX_NESTING}")
        if flat:
            present = {step.name: step for step in ordered}
            ordered = order(present | collapse(present, depth + 1), roots, given)
    return Body(ordered, params, results)


def _collapse_loops(steps: Steps, depth: int) -> dict[str, Step]:
    """A While for each outermost frame, and a stand-in for each of its Exits."""
    inside: dict[str, tuple[str, ...]] = {}
    members: defaultdict[str, dict[str, Step]] = defaultdict(dict)
    own: defaultdict[str, list[Step]] = defaultdict(list)
    for step in steps.values():
        frames = max((inside.get(name, ()) for name in step.awaited()), key=len, default=())
        if step.op in _ENTER:
            # Each inlined call of a function has frames of its own.
            call = step.name.removesuffix(step.node.name)
            frames = (*frames, call + step.node.attrs["frame_name"])
        inside[step.name] = frames[:-1] if step.op in _EXIT else frames
        if frames:
            members[frames[0]][step.name] = step
        if len(frames) == 1:
            own[frames[0]].append(step)
    return {
        step.name: step for name in own for step in _loop(name, members[name], own[name], depth)
    }


def _loop(name: str, members: dict[str, Step], own: list[Step], depth: int) -> list[Step]:
    enters = {step.name: step for step in own if step.op in _ENTER}
    heads = [
        step
        for step in own
        if step.op in _MERGE
        and len(step.inputs) == 2
        and step.inputs[0].node in enters
        and step.inputs[1].node in members
        and members[step.inputs[1].node].op in BACK_EDGES
    ]
    test = next((step for step in own if step.op == "LoopCond"), None)
    if test is None or not heads:
        raise _irregular(own[0], "is a loop without a condition or without variables")
    state = [Ref(head.name, 0) for head in heads]
    invariants = [step for step in enters.values() if step.node.attrs["is_constant"]]
    captured = [Ref(step.name, 0) for step in invariants]
    # Inside the loop, both outputs of a variable's Switch are the variable.
    switches = {
        step.name: step._replace(op=FORWARD, inputs=step.inputs[:1] * 2)
        for step in own
        if step.op in _SWITCH and step.inputs[1].node == test.name and step.inputs[0] in state
    }
    advances = [members[head.inputs[1].node] for head in heads]
    boundary = {*enters, *(head.name for head in heads)}
    inner = {key: step for key, step in members.items() if key not in boundary} | switches
    inner |= {step.name: step._replace(op=FORWARD) for step in (test, *advances)}
    params = [*state, *captured]
    advanced = [Ref(step.name, 0) for step in advances]
    bodies = (
        nest(inner, params, [Ref(test.name, 0)], depth=depth),
        nest(inner, params, [*advanced, *captured], depth=depth),
    )
    sources = [*(enters[head.inputs[0].node] for head in heads), *invariants]
    inputs = [step.inputs[0] for step in sources]
    loop = _compound(f"{name}/While", "While", inputs, enters.values(), bodies)
    exits = []
    for step in (step for step in own if step.op in _EXIT):
        if step.inputs[0].node not in switches:
            raise _irregular(step, "leaves a loop without being one of its variables")
        position = state.index(switches[step.inputs[0].node].inputs[0])
        exits.append(step._replace(op=FORWARD, inputs=(Ref(loop.name, position),), controls=()))
    return [loop, *exits]


def _collapse_conditions(steps: Steps, depth: int) -> dict[str, Step]:
    """An If for the Merges of each outermost condition, and a stand-in for each of them."""
    guards: dict[str, Guard] = {}

    def guard(ref: Ref) -> Guard:
        step = steps.get(ref.node)
        if step and step.op in _SWITCH:
            return guards[ref.node] | {(original(steps, step.inputs[1]), ref.index)}
        return guards.get(ref.node, frozenset())

    # The Merges of one condition share a name scope. Each is listed with its true input first.
    conditions: defaultdict[tuple[Ref, str], list[Step]] = defaultdict(list)
    for step in steps.values():
        sides = [guard(ref) for ref in step.inputs]
        if step.op not in _MERGE:
            controls = (guards.get(name, frozenset()) for name in step.controls)
            guards[step.name] = frozenset().union(*sides, *controls)
            continue
        deciding = sides[0] ^ sides[1] if len(sides) == 2 else frozenset()
        is_pair = len(deciding) == 2 and len({predicate for predicate, _ in deciding}) == 1
        if not is_pair or len(deciding & sides[0]) != 1:
            raise _irregular(step, "does not join the two branches of one condition")
        guards[step.name] = sides[0] & sides[1]
        if not guards[step.name]:
            [(predicate, first_is_true)] = sides[0] - sides[1]
            merge = step if first_is_true else step._replace(inputs=step.inputs[::-1])
            conditions[predicate, step.name.rpartition("/")[0]].append(merge)
    return {
        step.name: step
        for (predicate, _), merges in conditions.items()
        for step in _condition(predicate, merges, steps, guards, depth)
    }


def _condition(
    predicate: Ref, merges: list[Step], steps: Steps, guards: dict[str, Guard], depth: int
) -> list[Step]:
    inner: dict[str, Step] = {}
    pending = [ref.node for merge in merges for ref in merge.inputs]
    while pending:
        step = steps.get(pending.pop())
        if step is None or step.name in inner:
            continue
        if any(deciding == predicate for deciding, _ in guards[step.name]):
            inner[step.name] = step
            pending += step.awaited()
        elif step.op in _SWITCH and original(steps, step.inputs[1]) == predicate:
            inner[step.name] = step._replace(op=FORWARD, inputs=step.inputs[:1] * 2)
    read = [ref for step in (*inner.values(), *merges) for ref in step.inputs]
    captured = list(dict.fromkeys(ref for ref in read if ref.node not in inner))
    bodies = tuple(
        nest(inner, captured, [merge.inputs[side] for merge in merges], depth=depth)
        for side in (0, 1)
    )
    waiting = [
        step._replace(controls=tuple(set(step.controls) - inner.keys())) for step in inner.values()
    ]
    choice = _compound(
        f"{merges[0].name}/If", "If", [predicate, *captured], waiting + merges, bodies
    )
    return [
        choice,
        *(
            merge._replace(op=FORWARD, inputs=(Ref(choice.name, position),), controls=())
            for position, merge in enumerate(merges)
        ),
    ]


def _compound(
    name: str, op: str, inputs: list[Ref], parts: Iterable[Step], bodies: tuple[Body, ...]
) -> Step:
    controls = sorted({control for part in parts for control in part.controls})
    return Step(name, op, TfNode(name, op, ()), tuple(inputs), tuple(controls), bodies)


def _irregular(step: Step, fault: str) -> ConverterError:
    return ConverterError(
        f"this TensorFlow 1 control flow {fault}",
        "Build it with tf.cond or tf.while_loop, and cut the graph only outside of them.",
        node=short_name(step.name),
        op=step.op,
    )
