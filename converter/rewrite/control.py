"""Emitting loops and conditions.

A subgraph is built *open*: it may read any value of the graphs around it. Emitting its node closes
it, by passing those values in as operands.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from converter.errors import ConverterError
from converter.ir import Graph, Program, Sym, Type, Value
from converter.ir.types import BOOL
from converter.rewrite.builder import Builder

B = TypeVar("B", bound=Builder)


def while_loop(
    b: B,
    condition: Callable[..., Value],
    body: Callable[..., Sequence[Value]],
    state: Sequence[Value],
) -> list[Value]:
    """Repeat `state = body(b, *state)` while `condition(b, *state)`.

    The body is built again, on wider types, until it keeps the types that it is given.
    """
    varying: set[Sym] = set()
    types = [_fillable(value.type, varying) for value in state]
    while True:
        step = _trace(b, "body", body, types)
        pairs = zip(types, step.outputs, strict=True)
        wider = [_join(type, result.type, varying) for type, result in pairs]
        if wider == types:
            break
        step.discard()
        types = wider
    try:
        test = _trace(b, "cond", lambda *given: [condition(*given)], types)
    except Exception:
        step.discard()
        raise
    return close_loop(b, test, step, state, [_renewed(type, varying) for type in types])


def choose(
    b: B, predicate: Value, then: Callable[[B], list[Value]], otherwise: Callable[[B], list[Value]]
) -> list[Value]:
    """Run `then(b)` or `otherwise(b)`. Only one is built where the predicate is known."""
    if predicate.constant:
        return (then if predicate.array().item() else otherwise)(b)
    return close_condition(
        b, predicate, _trace(b, "then", then, []), _trace(b, "else", otherwise, [])
    )


def close_loop(
    b: Builder, test: Graph, step: Graph, state: Sequence[Value], results: Sequence[Type]
) -> list[Value]:
    """The WHILE of two open graphs, whose inputs are the state."""
    captured = _close(test, step)
    step.outputs = [*step.outputs, *step.inputs[len(state) :]]
    types = [*results, *(value.type for value in captured)]
    outputs = b.emit_all(
        "WHILE", *state, *captured, out=types, cond_subgraph_index=test, body_subgraph_index=step
    )
    return outputs[: len(state)]


def close_condition(b: Builder, predicate: Value, then: Graph, otherwise: Graph) -> list[Value]:
    """The IF of two open graphs without inputs."""
    assert predicate.dtype == BOOL
    pairs = zip(then.outputs, otherwise.outputs, strict=True)
    types = [_join(first.type, second.type, set()) for first, second in pairs]
    captured = _close(then, otherwise)
    return b.emit_all(
        "IF",
        predicate,
        *captured,
        out=types,
        then_subgraph_index=then,
        else_subgraph_index=otherwise,
    )


def initializer(program: Program) -> Builder:
    """For the graph that runs once, ahead of any signature. A program without one gains it."""
    known = (node.subgraphs[0] for node in program.nodes if node.op == "CALL_ONCE")
    once = next(known, None) or Graph("initialize")
    for graph in (signature.graph for signature in program.signatures):
        if once not in graph.subgraphs:
            first = Builder(program, graph, before=next(iter(graph.nodes), None))
            first.emit_all("CALL_ONCE", out=[], init_subgraph_index=once)
    return Builder(program, once)


def is_local(value: Value, graph: Graph) -> bool:
    """Whether the graph computes or takes the value, as opposed to reading it from outside."""
    return value.producer.graph is graph if value.producer else value in graph.inputs


def _trace(b: B, name: str, build: Callable[..., Sequence[Value]], types: list[Type]) -> Graph:
    graph = Graph(name, [Value(type) for type in types])
    try:
        graph.outputs = build(b.inside(graph), *graph.inputs)
    except Exception:
        graph.discard()
        raise
    return graph


def _close(*graphs: Graph) -> list[Value]:
    """Give each graph an input for every outer value that any of them reads. Returns those."""
    captured = dict.fromkeys(
        value
        for graph in graphs
        for node in (*graph.nodes, graph.end)
        for value in node.operands
        if not value.constant and not is_local(value, graph)
    )
    for graph in graphs:
        for outer in captured:
            inner = Value(outer.type)
            inner.contents = outer.contents
            graph.inputs.append(inner)
            graph.replace_uses(outer, inner)
    return list(captured)


def _join(first: Type, second: Type, varying: set[Sym]) -> Type:
    """A type for a tensor that is of either. `varying` gains the dimensions made for it."""
    if first.dtype != second.dtype:
        raise ConverterError(f"one value is {first} on one path and {second} on another")
    if first.dims is None or second.dims is None or len(first.dims) != len(second.dims):
        return first.with_shape(None)
    dims = list(first.dims)
    for axis, other in enumerate(second.dims):
        if dims[axis] != other and dims[axis] not in varying:
            dims[axis] = unknown = Sym()
            varying.add(unknown)
    return first.with_shape(dims)


def _fillable(type: Type, varying: set[Sym]) -> Type:
    """An empty tensor is there to grow, and a branch of the body may count on its elements."""
    filled = type.with_shape(type.dims and (1 if dim == 0 else dim for dim in type.dims))
    return _join(type, filled, varying)


def _renewed(type: Type, varying: set[Sym]) -> Type:
    """A size that changes from one iteration to the next is yet another size after the loop."""
    return type.with_shape(type.dims and (Sym() if dim in varying else dim for dim in type.dims))
