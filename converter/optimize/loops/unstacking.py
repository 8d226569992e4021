"""Carrying the parts of a stack apart, such as keys and values, so that none is copied."""

from __future__ import annotations

from collections.abc import Callable

from converter.ir import Node, Type, Value
from converter.ops import Trait, is_op
from converter.optimize.loops.editing import Carried, OpenLoop
from converter.optimize.queries import is_float
from converter.optimize.slices import part_read_by
from converter.optimize.transposes import axes_of
from converter.rewrite.builder import Builder

# A smaller stack is a vector or a few rows, which costs less than carrying its parts would.
_LEAST_RANK = 3
_MOST_PARTS = 64
# Between the stack and the end of the step.
_MOST_MOVES = 12


def unstack_state(loop: OpenLoop) -> None:
    pending = list(loop.state)
    for part in pending:
        whole = part.in_step
        if not all(map(is_float, part)) or whole.rank < _LEAST_RANK or part.in_test.uses:
            continue
        for axis, count in enumerate(whole.shape):
            is_few = isinstance(count, int) and 1 < count <= _MOST_PARTS
            if is_few and (pieces := _parts(loop, loop.next(part), axis, _MOST_MOVES)):
                pending += _carry_apart(loop, part, axis, pieces)
                break
    loop.keep(loop.state)


def _without(type: Type, axis: int) -> Type:
    return type.with_shape((*type.shape[:axis], *type.shape[axis + 1 :]))


def _carry_apart(loop: OpenLoop, whole: Carried, axis: int, pieces: list[Value]) -> list[Carried]:
    """Whoever reads the whole gets a stack, which rules remove where it is only taken apart."""
    parts = []
    for at, piece in enumerate(pieces):
        values = (Value(_without(each.type, axis)) for each in whole[1:])
        parts.append(Carried(loop.outside.index(whole.initial, axis, at), *values))
        loop.add(parts[-1], piece)
    start = Builder.at(loop.outside.program, loop.step.nodes[0])
    in_step = start.stack([part.in_step for part in parts], axis)
    final = loop.after.stack([part.final for part in parts], axis)
    loop.replace(whole, whole._replace(in_step=in_step, final=final))
    return parts


def _parts(loop: OpenLoop, x: Value, axis: int, moves: int) -> list[Value] | None:
    """Of a stack along this axis that was only moved about since: each part, moved alike."""
    node = x.producer
    if node is None or node.graph is not loop.step or not moves:
        return None
    if any(each.type.dims is None for each in (x, *node.operands)):
        return None
    if node.op == "PACK":
        return node.operands if node.options["axis"] % x.rank == axis else None
    b = Builder.at(loop.outside.program, node)
    if node.op == "DYNAMIC_UPDATE_SLICE":
        buffers, updates = (_parts(loop, each, axis, moves - 1) for each in node.operands[:2])
        if not (buffers and updates and len(buffers) == len(updates)):
            return None
        start = b.GATHER(node.operands[2], [each for each in range(x.rank) if each != axis])
        return [b.like(node, *pair, start) for pair in zip(buffers, updates, strict=True)]
    if not (found := _move_of(b, node, axis)):
        return None
    source_axis, move = found
    sources = _parts(loop, node.operands[0], source_axis, moves - 1)
    return sources and [move(source) for source in sources]


def _move_of(b: Builder, node: Node, axis: int) -> tuple[int, Callable[[Value], Value]] | None:
    """The operand's axis that becomes this one, and what the node does to each part along it."""
    if not node.operands:
        return None
    x, out = node.operands[0], node.out
    if is_op(node, Trait.RESHAPES) and out.type.is_static:
        sizes = _without(out.type, axis).sizes or ()
        is_kept = x.shape[: axis + 1] == out.shape[: axis + 1]
        return (axis, lambda part: b.reshape(part, sizes)) if is_kept else None
    if node.op == "TRANSPOSE" and node.operands[1].constant:
        order = axes_of(node.operands[1])
        source = order.pop(axis)
        return source, lambda part: b.transpose(part, [each - (each > source) for each in order])
    if node.op == "GATHER":
        along, gained = node.options["axis"] % x.rank, out.rank - x.rank
        indices, shared = node.operands[1], node.options["batch_dims"]
        if axis < along and shared == 0:
            return axis, lambda part: b.like(node, part, indices, axis=along - 1)
        if axis > along + gained and shared >= 0:
            return axis - gained, lambda part: b.like(node, part, indices, axis=along)
    if node.op == "STRIDED_SLICE" and x.rank == out.rank and (read := part_read_by(node, x)):

        def cut(part: Value) -> Value:
            for each, rows in read.indices.items():
                part = b.slice(part, each - (each > axis), rows.start, rows.stop, rows.step)
            return part

        return None if axis in read.indices else (axis, cut)
    return None
