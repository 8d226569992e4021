"""STRIDED_SLICE in its plainest form: one range for each axis, and a reshape."""

from __future__ import annotations

from typing import NamedTuple

from converter.ir import Node, Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder, Size
from converter.targets.repairs.views import Shown, along

_PAST_THE_END = 2**31 - 1


class _Range(NamedTuple):
    start: Size | None = None
    stop: Size | None = None
    step: Size = 1


def sliced_in_rank(b: Builder, node: Node, rank: int) -> Value:
    """The same elements from slices of this rank, without ellipsis, new or shrunk axes."""
    x = node.operands[0]
    ranges, layout = _parse(b, node)

    def cut(view: Value, shown: Shown) -> Value:
        picked = [_Range() if axis is None else ranges[axis] for axis in shown]
        return b.STRIDED_SLICE(
            view,
            b.vector([each.start or 0 for each in picked]),
            b.vector([each.stop or 0 for each in picked]),
            b.vector([each.step for each in picked]),
            begin_mask=sum(1 << at for at, each in enumerate(picked) if each.start is None),
            end_mask=sum(1 << at for at, each in enumerate(picked) if each.stop is None),
        )

    result = along(b, x, [axis for axis in range(x.rank) if ranges[axis] != _Range()], rank, cut)
    return b.reshape(result, [1 if axis is None else b.dim(result, axis) for axis in layout])


def ranges_of(b: Builder, node: Node) -> list[range]:
    """The positions that a slice with constant bounds takes from each axis of a static tensor."""
    sizes = node.operands[0].type.sizes or ()
    ranges = _parse(b, node)[0]
    bounds = ([None if isinstance(n, Value) else n for n in each] for each in ranges)
    return [range(size)[slice(*each)] for size, each in zip(sizes, bounds, strict=True)]


def _parse(b: Builder, node: Node) -> tuple[list[_Range], Shown]:
    """The range of each input axis, and the input axis that each output axis comes from."""
    x, *bounds = node.operands
    starts, stops, steps = (elements(b, bound) for bound in bounds)

    def has(mask: str, entry: int) -> bool:
        return bool(node.options[f"{mask}_mask"] >> entry & 1)

    entries = range(len(starts))
    named = sum(not has("ellipsis", entry) and not has("new_axis", entry) for entry in entries)
    ranges: list[_Range] = []
    layout: Shown = []

    def keep(each: _Range) -> None:
        layout.append(len(ranges))
        ranges.append(each)

    for entry, start, stop, step in zip(entries, starts, stops, steps, strict=True):
        if has("ellipsis", entry):
            for _ in range(x.rank - named):
                keep(_Range())
        elif has("new_axis", entry):
            layout.append(None)
        elif has("shrink_axis", entry):
            ranges.append(_Range(start, _after(b, start)))
        else:
            is_open = has("begin", entry) or (start == 0 and step == 1)
            keep(_Range(None if is_open else start, None if has("end", entry) else stop, step))
    while len(ranges) < x.rank:
        keep(_Range())
    return ranges, layout


def elements(b: Builder, vector: Value) -> list[Size]:
    """Of a list of sizes or positions: a number where it is known, else an int32 scalar."""
    return [
        max(-_PAST_THE_END, min(each, _PAST_THE_END))
        if isinstance(each, int)
        else b.index(b.cast(vector, I32), 0, position)
        for position, each in enumerate(vector.elements().flat)
    ]


def _after(b: Builder, position: Size) -> Size | None:
    if isinstance(position, Value):
        return b.where(b.EQUAL(position, -1), _PAST_THE_END, b.ADD(position, 1))
    return position + 1 or None
