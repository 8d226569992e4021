"""Carrying less from one iteration to the next."""

from __future__ import annotations

from converter.ir import Node, Value
from converter.ir.types import I32
from converter.ir.walk import reachable
from converter.ops import has_effect
from converter.optimize.loops.editing import Carried, OpenLoop
from converter.rewrite.builder import Builder


def merge_counters(loop: OpenLoop) -> None:
    """TensorFlow counts the iterations itself, beside the model's own counter."""
    firsts: dict[Value, Carried] = {}
    for part in [part for part in loop.state if loop.is_counter(part)]:
        if (first := firsts.setdefault(part.initial, part)) is not part:
            loop.replace(part, first)


def drop_unused(loop: OpenLoop) -> None:
    """Keep the parts that the test, an effect or a later node needs, and those that they need."""
    parts = {part.in_step: part for part in loop.state}
    roots = [part.in_step for part in loop.state if part.final.uses or part.in_test.uses]
    roots += [value for node in loop.step.nodes if has_effect(node) for value in node.operands]

    def sources(value: Value) -> list[Value]:
        if loop.is_invariant(value):
            return []
        return value.producer.operands if value.producer else [loop.next(parts[value])]

    needed = set(reachable(roots, sources))
    loop.keep([part for part in loop.state if part.in_step in needed])


def keep_last_only(loop: OpenLoop) -> None:
    """Each write copies a list's buffer, which is wasted where only its last row is read."""
    for part in list(loop.state):
        write = row_write(loop, part)
        readers = part.final.users
        if write is None or not readers or not all(takes_last_row(node) for node in readers):
            continue
        _, row, start = write.operands
        outside = loop.outside
        last = outside.SUB(outside.const(outside.dim(part.initial, 0)), 1)
        initial = outside.slice(part.initial, 0, -1, None)
        type = part.in_step.type.with_shape((1, *part.in_step.shape[1:]))
        kept = Carried(initial, Value(type), Value(type), Value(type))
        b = Builder.at(outside.program, write)
        is_last = b.GREATER_EQUAL(b.cast(b.index(start, 0, 0), I32), last)
        loop.add(kept, b.where(is_last, row, kept.in_step))
        for reader in readers:
            after = Builder.at(outside.program, reader)
            last_row = kept.final if reader.op == "SLICE" else after.squeeze(kept.final, 0)
            outside.graph.replace_uses(reader.out, last_row)
            outside.graph.remove(reader)
        loop.keep([each for each in loop.state if each != part])


def row_write(loop: OpenLoop, part: Carried) -> Node | None:
    """The node that writes one whole row of a buffer in each iteration, if nothing else uses it."""
    written = loop.next(part)
    write = written.producer
    if write is None or write.op != "DYNAMIC_UPDATE_SLICE" or part.in_test.uses:
        return None
    buffer, row, _ = write.operands
    is_alone = buffer is part.in_step and len(buffer.uses) == len(written.uses) == 1
    return write if is_alone and row.type.dims == (1, *buffer.shape[1:]) else None


def takes_last_row(node: Node) -> bool:
    """Whether the node is `x[-1]`, or `x[-1:]`."""
    if not all(value.constant for value in node.operands[1:]):
        return False
    if node.op == "SLICE":
        x, begin, _ = node.operands
        return node.out.type.dims == (1, *x.shape[1:]) and begin.ints()[0] + 1 == x.shape[0]
    if node.op != "STRIDED_SLICE":
        return False
    x, begin, _, strides = node.operands
    others = 2**x.rank - 2
    masks = {"shrink_axis_mask": 1, "ellipsis_mask": 0, "new_axis_mask": 0}
    return (
        all(node.options[name] == mask for name, mask in masks.items())
        and node.options["begin_mask"] == node.options["end_mask"] & others == others
        and begin.ints()[0] in (-1, x.shape[0] - 1)
        and set(strides.ints()) == {1}
    )


def is_zero(value: Value) -> bool:
    if value.producer and value.producer.op == "FILL":
        value = value.producer.operands[1]
    return bool(value.constant and not value.array().any())
