"""Steering a loop around the faults of LiteRT's WHILE kernel."""

from __future__ import annotations

from converter.ir import Program, Sym, Type, Value
from converter.ir.dims import broadcast
from converter.ir.types import I32
from converter.optimize.loops.editing import Carried, OpenLoop, open_loops
from converter.optimize.loops.state import row_write


def steer_loops(program: Program) -> None:
    for loop in open_loops(program):
        add_spare_rows(loop)
        announce_growth(loop)
        loop.close()


def add_spare_rows(loop: OpenLoop) -> None:
    """LiteRT refuses a write to an empty list as it prepares a loop, even one that never runs."""
    b = loop.outside
    for at, part in enumerate(loop.state):
        if row_write(loop, part) and isinstance(part.initial.shape[0], Sym):
            spare = b.fill([1, *b.dims(part.initial)[1:]], 0, part.initial.dtype)
            initial, final = b.concat([part.initial, spare], 0), Value(part.final.type)
            for value in (part.in_test, part.in_step, loop.next(part), final):
                value.type = value.type.with_shape((initial.shape[0], *value.shape[1:]))
            loop.state[at] = part._replace(initial=initial, final=final)
            trimmed = loop.after.slice(final, 0, 0, -1)
            trimmed.type = part.final.type
            b.graph.replace_uses(part.final, trimmed)


def announce_growth(loop: OpenLoop) -> None:
    """LiteRT takes a tensor that goes from no rows to one, or back, for one that keeps its size.

    It resizes all of the state if any part changes in another way, so such a part is added.
    """
    if any(_may_change_length(part.in_step.type, loop.next(part).type) for part in loop.state):
        b, type = loop.outside, Type(I32, (Sym(),))
        loop.add(Carried(b.const([0]), Value(type), Value(type), Value(type)), b.const([0, 0]))


def _may_change_length(before: Type, after: Type) -> bool:
    if before.dims is None or after.dims is None:
        return True
    old, new = before.dims[:1], after.dims[:1]
    # A recurrent layer's state is only broadcast against its input, which adds no first row.
    return old != new and (isinstance(new[0], int) or broadcast(old, new) != new)
