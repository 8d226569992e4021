"""Subscripts in Python's style, which TensorFlow and TFLite both state as bounds and masks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from converter.compose.sizes import as_size, as_sizes
from converter.errors import ConverterError
from converter.ir import Node, Value
from converter.rewrite.builder import Builder, Size

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


class Range(NamedTuple):
    """What a subscript takes of one axis. An index drops the axis."""

    start: Size | None = None
    stop: Size | None = None
    step: Size = 1
    is_index: bool = False

    @property
    def is_whole(self) -> bool:
        return self in (Range(), Range(0))

    def keeping_axis(self, b: Builder) -> Range:
        """The same elements. Where an index is -1, no stop but the end includes it."""
        if not self.is_index:
            return self._replace(start=None) if self.start == 0 and self.step == 1 else self
        if isinstance(self.stop, Value):
            return Range(self.start, b.where(b.EQUAL(self.stop, 0), 2**31 - 1, self.stop))
        return Range(self.start, self.stop or None)


def parse_subscript(
    b: Builder, masks: Mapping[str, Any], rank: int, *bounds: Value
) -> tuple[list[Range], list[int]]:
    """One range for each axis of the operand, and the positions of the result's new axes."""
    entries = list(zip(*(as_sizes(b, vector) for vector in bounds), strict=True))
    open_start, open_stop, ellipsis, new, index = (
        {at for at in range(len(entries)) if masks[mask] >> at & 1} for mask in MASKS
    )
    unnamed = rank - len(entries) + len(ellipsis | new)
    if unnamed < 0 or len(ellipsis) > 1:
        raise ConverterError(f"its subscript does not fit a tensor of rank {rank}")
    ranges: list[Range] = []
    new_axes: list[int] = []
    for at, (start, stop, step) in enumerate(entries):
        if at in ellipsis:
            ranges += [Range()] * unnamed
        elif at in new:
            new_axes.append(sum(not each.is_index for each in ranges) + len(new_axes))
        elif at in index:
            ranges.append(Range(start, as_size(b, b.ADD(start, 1)), is_index=True))
        else:
            ranges.append(
                Range(None if at in open_start else start, None if at in open_stop else stop, step)
            )
    return ranges + [Range()] * (rank - len(ranges)), new_axes


def take(b: Builder, x: Value, ranges: list[Range]) -> Value:
    if all(each.is_whole for each in ranges):
        return x
    return b.STRIDED_SLICE(
        x,
        b.vector([each.start or 0 for each in ranges]),
        b.vector([each.stop or 0 for each in ranges]),
        b.vector([each.step for each in ranges]),
        begin_mask=sum((each.start is None) << at for at, each in enumerate(ranges)),
        end_mask=sum((each.stop is None) << at for at, each in enumerate(ranges)),
        shrink_axis_mask=sum(each.is_index << at for at, each in enumerate(ranges)),
    )


def positions_taken(b: Builder, node: Node) -> list[range]:
    """From each axis of a static tensor, by a STRIDED_SLICE with constant bounds."""
    x, *bounds = node.operands
    ranges = (each.keeping_axis(b) for each in parse_subscript(b, node.options, x.rank, *bounds)[0])
    known = ([None if isinstance(n, Value) else n for n in each[:3]] for each in ranges)
    return [range(n)[slice(*each)] for n, each in zip(x.type.sizes or (), known, strict=True)]
