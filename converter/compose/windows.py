"""The geometry of a window that slides over a channels-last tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from converter.compose.elementwise import clip
from converter.compose.layout import pad
from converter.compose.sizes import as_size, plus
from converter.ir import Value
from converter.rewrite.builder import Builder, Size


class Window(NamedTuple):
    """Each list has an entry for each spatial axis."""

    sizes: Sequence[Size]
    strides: Sequence[int]
    dilations: Sequence[int]
    padding: str
    # Before and after each axis, where the padding is EXPLICIT.
    amounts: Sequence[tuple[int, int]] = ()

    @property
    def unpadded(self) -> Window:
        """The same window, for a tensor that is already padded."""
        return self._replace(padding="VALID", amounts=())

    def options(self, *, dilated: bool = True) -> dict[str, Any]:
        """Those of a TFLite convolution or pool."""
        options: dict[str, Any] = {"padding": self.padding}
        axes = "dhw"[-len(self.sizes) :]
        for axis, stride, dilation in zip(axes, self.strides, self.dilations, strict=True):
            options[f"stride_{axis}"] = stride
            if dilated:
                options[f"dilation_{axis}_factor"] = dilation
        return options

    def spans(self, b: Builder) -> list[Size]:
        """The distance from the first tap to the last."""
        pairs = zip(self.sizes, self.dilations, strict=True)
        return [b.product([plus(b, size, -1), dilation]) for size, dilation in pairs]

    def pads(self, b: Builder, extents: Sequence[Size]) -> Sequence[tuple[Size, Size]]:
        """The padding before and after each axis of an image with these extents."""
        if self.padding != "SAME":
            return self.amounts or [(0, 0)] * len(extents)
        pads = []
        for extent, span, stride in zip(extents, self.spans(b), self.strides, strict=True):
            slack = b.FLOOR_MOD(b.ADD(extent, stride - 1), stride) if stride > 1 else 0
            total = b.MAXIMUM(b.SUB(span, slack), 0)
            before = b.FLOOR_DIV(total, 2)
            pads.append((as_size(b, before), as_size(b, b.SUB(total, before))))
        return pads

    def padded_extents(self, b: Builder, extents: Sequence[Size]) -> list[Size]:
        pairs = zip(extents, self.pads(b, extents), strict=True)
        return [plus(b, extent, plus(b, *amounts)) for extent, amounts in pairs]

    def counts(self, b: Builder, extents: Sequence[Size]) -> list[Size]:
        """The number of places that the window takes along each axis."""
        axes = zip(self.padded_extents(b, extents), self.spans(b), self.strides, strict=True)
        return [
            as_size(b, b.MAXIMUM(b.FLOOR_DIV(b.ADD(b.SUB(extent, span), stride - 1), stride), 0))
            for extent, span, stride in axes
        ]

    def pad(self, b: Builder, x: Value, fill: float = 0) -> Value:
        return pad(b, x, [(0, 0), *self.pads(b, extents_of(b, x)), (0, 0)], fill or None)

    def crop(self, b: Builder, x: Value, extents: Sequence[Size]) -> Value:
        """The inverse of `pad`, for an image with these extents."""
        for axis, (before, _) in enumerate(self.pads(b, extents)):
            x = b.slice(x, axis + 1, before, plus(b, extents[axis], before))
        return x

    def center(self, b: Builder, x: Value) -> Value:
        """Where the windows stop short of the end, a few kernels start late by half of that."""
        extents, spans = extents_of(b, x), self.spans(b)
        for axis, count in enumerate(self.counts(b, extents)):
            last = b.ADD(b.MUL(b.SUB(count, 1), self.strides[axis]), spans[axis])
            slack = b.SUB(b.SUB(extents[axis], last), 2 if self.padding == "VALID" else 1)
            x = b.slice(x, axis + 1, as_size(b, b.FLOOR_DIV(b.MAXIMUM(slack, 0), 2)), None)
        return x

    def positions(self, b: Builder, extents: Sequence[Size]) -> Value:
        """[place, tap]: indices into a flattened image. Taps in the padding move to the edge."""
        counts, pads = self.counts(b, extents), self.pads(b, extents)
        flat = b.const([[0]])
        for axis, extent in enumerate(extents):
            starts = b.SUB(b.MUL(b.iota(counts[axis]), self.strides[axis]), pads[axis][0])
            taps = b.MUL(b.iota(self.sizes[axis]), self.dilations[axis])
            along = clip(b, b.ADD(b.expand(starts, 1), taps), 0, b.SUB(extent, 1))
            outer = b.expand(b.expand(b.MUL(flat, extent), 1), 3)
            sizes = b.product(counts[: axis + 1]), b.product(self.sizes[: axis + 1])
            flat = b.reshape(b.ADD(outer, b.expand(along, 1)), sizes)
        return flat

    def patches(self, b: Builder, x: Value, fill: float | None = 0) -> Value:
        """[batch, place, tap, channel]. Without a fill, the padding repeats the edge."""
        if fill is not None:
            return self.unpadded.patches(b, self.pad(b, x, fill), None)
        return b.GATHER(flatten_space(b, x), self.positions(b, extents_of(b, x)), axis=1)

    def add_patches(self, b: Builder, patches: Value, extents: Sequence[Size]) -> Value:
        """The gradient of `patches`: an image in which each is added back at its place."""
        batch, _, _, channels = b.dims(patches)
        padded = self.padded_extents(b, extents)
        positions = b.expand(self.unpadded.positions(b, padded), 2)
        sizes = b.vector([b.product(padded), batch, channels])
        flat = b.SCATTER_ND(positions, b.move_axis(patches, 0, 2), sizes)
        return self.crop(b, b.reshape(b.move_axis(flat, 1, 0), [batch, *padded, channels]), extents)

    def unflatten(self, b: Builder, results: Value, x: Value) -> Value:
        """From [batch, place, channel] to an image, where the window slid over `x`."""
        counts = self.counts(b, extents_of(b, x))
        return b.reshape(results, [b.dim(x, 0), *counts, b.dim(results, -1)])


def extents_of(b: Builder, x: Value) -> list[Size]:
    return [b.dim(x, axis) for axis in range(1, x.rank - 1)]


def flatten_space(b: Builder, x: Value) -> Value:
    """[batch, position, channel]."""
    return b.reshape(x, [b.dim(x, 0), b.product(extents_of(b, x)), b.dim(x, -1)])
