"""Windows as StableHLO states them: over any axes, with any padding, on a dilated operand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from converter.compose.sizes import plus
from converter.compose.windows import Window
from converter.frontends.stablehlo.lowering.layout import dilate, pad_or_crop
from converter.ir import Value
from converter.rewrite.builder import Builder, Size


class Slide(NamedTuple):
    """How a window moves along one axis."""

    size: Size = 1
    stride: int = 1
    # The distance between the window's taps, and that between the operand's elements.
    dilation: int = 1
    spacing: int = 1
    padding: Sequence[Size] = (0, 0)

    @property
    def prepared(self) -> Slide:
        """The same, for an operand that is already spaced and padded."""
        return self._replace(spacing=1, padding=(0, 0))

    @property
    def is_idle(self) -> bool:
        return (self.size, self.stride, self.spacing, *self.padding) == (1, 1, 1, 0, 0)

    def positions(self, b: Builder, extent: Size) -> Value:
        """[place, tap]: indices into an axis that is prepared."""
        window = Window([self.size], [self.stride], [self.dilation], "VALID")
        starts = b.MUL(b.iota(window.counts(b, [extent])[0]), self.stride)
        return b.ADD(b.expand(starts, 1), b.MUL(b.iota(self.size), self.dilation))


def is_same_padding(
    b: Builder, window: Window, extents: Sequence[Size], padding: Sequence[Sequence[Size]]
) -> bool:
    """Whether the padding is known to be what the window adds, and is more than none."""
    stated = [tuple(pair) for pair in padding]
    return any(pair != (0, 0) for pair in stated) and stated == list(window.pads(b, extents))


def prepare(b: Builder, x: Value, slides: Sequence[Slide], filler: Value) -> Value:
    for axis, slide in enumerate(slides):
        x = dilate(b, x, axis, plus(b, slide.spacing, -1), filler)
    return pad_or_crop(b, x, [slide.padding for slide in slides], filler)


def patches(b: Builder, x: Value, slides: Sequence[Slide], filler: Value) -> Value:
    """The places along each axis, and then one axis for the taps, in row-major order."""
    x = b.expand(prepare(b, x, slides, filler), -1)
    for axis, slide in reversed(list(enumerate(slides))):
        if not slide.prepared.is_idle:
            found = b.GATHER(x, slide.positions(b, b.dim(x, axis)), axis=axis)
            found = b.move_axis(found, axis + 1, -2)
            *places, new, old = b.dims(found)
            x = b.reshape(found, [*places, b.product([new, old])])
    return x
