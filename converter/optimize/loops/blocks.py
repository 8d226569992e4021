"""Collecting a loop's rows a block at a time, since each write copies all of its buffer."""

from __future__ import annotations

from converter.compose.layout import pad
from converter.compose.sizes import as_size
from converter.ir import Graph, Node, Sym, Type, Value
from converter.ir.dims import static_size
from converter.ir.types import BOOL, I32
from converter.ops import has_effect
from converter.optimize.loops.editing import Carried, OpenLoop
from converter.optimize.loops.hoisting import sequence_of
from converter.optimize.loops.state import is_zero, row_write
from converter.rewrite.builder import Builder, Size
from converter.rewrite.control import close_loop

# Each step copies a block, and each block the buffer. This is the fastest at 2,000 steps.
_BLOCK_ROWS = 96
# Below these, the copies cost less than a second loop.
_LEAST_ROWS, _LEAST_ROW_ELEMENTS = 2 * _BLOCK_ROWS, 32


def collect_in_blocks(loop: OpenLoop) -> bool:
    """Close the loop as the inner one of two, if it collects enough. Returns whether it did."""
    counter = next((p for p in loop.state if loop.is_counter(p) and is_zero(p.initial)), None)
    if counter is None or counter.initial.dtype != I32 or any(map(has_effect, loop.test.nodes)):
        return False
    writes = {part: write for part in loop.state if (write := _collects(loop, part, counter))}
    large = next((part for part in writes if _is_large(part.in_step.type)), None)
    if large is None:
        return False
    b = loop.outside
    # A short loop, as over a small batch of images, must not pay for rows that it lacks.
    size = as_size(b, b.MINIMUM(b.ADD(b.dim(large.initial, 0), 1), _BLOCK_ROWS))
    initial = [
        _with_spare_block(b, p.initial, size) if p in writes else p.initial for p in loop.state
    ]
    types = [x.type if p in writes else _held(p) for p, x in zip(loop.state, initial, strict=True)]
    test, step = (Graph(x, [*map(Value, types), Value(Type(BOOL, ()))]) for x in ("cond", "body"))
    test.outputs = test.inputs[-1:]
    step.outputs = _run_block(b.inside(step), loop, counter, writes, step.inputs[:-1], size)
    types = [
        x.type if p in writes else p.final.type for p, x in zip(loop.state, initial, strict=True)
    ]
    results = close_loop(b, test, step, [*initial, b.const(True)], [*types, Type(BOOL, ())])
    for part, result in zip(loop.state, results, strict=False):
        final = b.slice(result, 0, None, as_size(b, b.NEG(size))) if part in writes else result
        final.type = part.final.type
        b.graph.replace_uses(part.final, final)
    b.graph.remove(loop.node)
    return True


def _collects(loop: OpenLoop, part: Carried, counter: Carried) -> Node | None:
    """The write of a buffer whose shape stays, and whose row is the counter's."""
    write = row_write(loop, part)
    start = write.operands[2].producer if write else None
    is_counted = start and start.op == "PACK" and start.inputs[0] is counter.in_step
    return write if is_counted and part.initial.type.dims == part.in_step.shape else None


def _is_large(buffer: Type) -> bool:
    rows, *row = buffer.shape
    least = static_size(tuple(1 if isinstance(dim, Sym) else dim for dim in row)) or 0
    return (isinstance(rows, Sym) or rows >= _LEAST_ROWS) and least >= _LEAST_ROW_ELEMENTS


def _with_spare_block(b: Builder, buffer: Value, size: Size) -> Value:
    """So that the last block, which may start at the end, lies inside."""
    return pad(b, buffer, [(0, size), *[(0, 0)] * (buffer.rank - 1)])


def _held(part: Carried) -> Type:
    """A size that changes from step to step is yet another from block to block."""
    type = part.in_step.type
    if type.dims is None or part.initial.type.dims is None:
        return type.with_shape(None)
    pairs = zip(type.dims, part.initial.shape, strict=True)
    return type.with_shape(dim if dim == first else Sym() for dim, first in pairs)


def _run_block(
    b: Builder,
    loop: OpenLoop,
    counter: Carried,
    writes: dict[Carried, Node],
    state: list[Value],
    size: Size,
) -> list[Value]:
    """The state after up to one block of steps, and whether there may be more."""
    held = dict(zip(loop.state, state, strict=True))
    first = held[counter]
    end = b.ADD(first, size)
    initial = dict(held)
    inner = b.inside(loop.step)
    inner.before = next(iter(loop.step))
    row = inner.SUB(counter.in_step, first)
    # A loop copies its operands as it starts, so it gets only the rows that it will read.
    for node in loop.step.nodes:
        if (
            node.outputs
            and counter.in_step in node.inputs[1:]
            and (rows := sequence_of(loop, node.out))
        ):
            loop.step.set_inputs(node, [b.slice(rows, 0, first, end), row])
    for part, write in writes.items():
        initial[part] = _block_of(b, held[part], first, size)
        for value in (part.in_test, part.in_step, write.out):
            value.type = initial[part].type
        loop.step.set_input(write, 2, _at_row(inner, write.out, row))
    inner = b.inside(loop.test)
    loop.test.outputs = [inner.LOGICAL_AND(*loop.test.outputs, inner.LESS(counter.in_test, end))]
    types = [initial[part].type if part in writes else _held(part) for part in loop.state]
    results = close_loop(b, loop.test, loop.step, list(initial.values()), types)
    after = dict(zip(loop.state, results, strict=True))
    for part in writes:
        after[part] = b.DYNAMIC_UPDATE_SLICE(held[part], after[part], _at_row(b, held[part], first))
    return [*after.values(), b.EQUAL(after[counter], end)]


def _block_of(b: Builder, rows: Value, first: Value, size: Size) -> Value:
    sizes = b.vector([size, *[-1] * (rows.rank - 1)])
    out = rows.type.with_shape((size if isinstance(size, int) else Sym(), *rows.shape[1:]))
    return b.SLICE(rows, _at_row(b, rows, first), sizes, out=out)


def _at_row(b: Builder, rows: Value, row: Value) -> Value:
    return b.vector([row, *[0] * (rows.rank - 1)])
