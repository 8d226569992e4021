"""Moving work out of a loop."""

from __future__ import annotations

from converter.ir import Node, Value
from converter.ops import Trait, spec_of
from converter.optimize.loops.editing import OpenLoop
from converter.rewrite.builder import Builder

_UNMOVABLE = Trait.IMPURE | Trait.EFFECT | Trait.NEVER_FOLDS


def hoist_invariants(loop: OpenLoop) -> None:
    """Compute once what is the same in every iteration."""
    for graph in (loop.test, loop.step):
        for node in graph.nodes:
            if all(map(loop.is_invariant, node.operands)) and _cannot_fail(node):
                graph.remove(node)
                loop.outside.graph.insert(node, loop.node)


def _cannot_fail(node: Node) -> bool:
    """A loop that never runs must not fail on what its body would have done."""
    spec = spec_of(node.op)
    if spec.has(_UNMOVABLE) or node.subgraphs:
        return False
    if spec.has(Trait.ELEMENTWISE):
        data = node.operands
        fits = all(value.type.size == 1 or value.type.dims == node.out.type.dims for value in data)
        return fits and (
            node.out.dtype.kind not in "iu" or len(data) == 1 or bool(data[1].constant)
        )
    if spec.has(Trait.AFFINE) or spec.contents:
        return node.operands[0].type.dims is not None
    positions = spec.data_positions(node)
    return all(
        value is None or (value.type.is_static if position in positions else value.constant)
        for position, value in enumerate(node.inputs)
    )


def hoist_projections(loop: OpenLoop) -> None:
    """A dense layer on each step's input becomes one large product over all the steps."""
    for node in loop.step.nodes:
        if node.op != "FULLY_CONNECTED" or not all(map(loop.is_invariant, node.operands[1:])):
            continue
        x, weights, *_ = node.operands
        sequence = sequence_of(loop, x)
        if sequence and x.producer and x.rank == node.out.rank and x.shape[-1] == weights.shape[1]:
            projected = loop.outside.like(node, sequence, *node.inputs[1:], keep_num_dims=True)
            b = Builder.at(loop.outside.program, node)
            loop.step.replace_uses(node.out, b.like(x.producer, projected, x.producer.inputs[1]))
    loop.keep(loop.state)


def sequence_of(loop: OpenLoop, value: Value) -> Value | None:
    """The outer tensor of which each iteration takes the next row as this value."""
    node = value.producer
    if node is None or node.op != "GATHER" or node.options["axis"] or node.options["batch_dims"]:
        return None
    rows, index = node.operands
    return rows if loop.is_invariant(rows) and not rows.constant and loop.counter(index) else None
