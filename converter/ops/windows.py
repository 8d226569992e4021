"""The geometry of a window that slides over the spatial axes of a channels-last tensor."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from converter.ir import Array, Dim, Node, Shape, Sym
from converter.ir.dims import exact_quotient, is_size
from converter.ops.inference import require
from converter.ops.layout import pad

# Positions that padding may add to one image. Only a damaged window asks for more.
_MOST_PADDING = 2**22
# Elements of an image that take longer to copy than a block takes to set up.
_WORTH_A_CUT = 2**16


class KernelWindow(NamedTuple):
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    is_same: bool

    @classmethod
    def of(cls, node: Node, sizes: Sequence[int]) -> KernelWindow:
        """A window of these sizes, with the node's strides, dilations and padding."""
        axes = "dhw"[-len(sizes) :]
        strides = tuple(node.options[f"stride_{axis}"] for axis in axes)
        dilations = tuple(node.options.get(f"dilation_{axis}_factor", 1) for axis in axes)
        is_valid = min(*sizes, *strides, *dilations) > 0
        require(is_valid, "window sizes, strides and dilations must be positive")
        return cls(tuple(sizes), strides, dilations, node.options["padding"] == "SAME")

    @property
    def extents(self) -> list[int]:
        return [(size - 1) * gap + 1 for size, gap in zip(self.sizes, self.dilations, strict=True)]

    def output_shape(self, spatial: Shape) -> Shape:
        return tuple(map(self._positions, spatial, self.extents, self.strides))

    def output_sizes(self, spatial: Sequence[int]) -> tuple[int, ...]:
        return tuple(map(self._count, spatial, self.extents, self.strides))

    def _count(self, size: int, extent: int, stride: int) -> int:
        return max((size - (1 if self.is_same else extent)) // stride + 1, 0)

    def _positions(self, dim: Dim, extent: int, stride: int) -> Dim:
        if not isinstance(dim, Sym):
            return self._count(dim, extent, stride)
        reach = 1 if self.is_same else extent
        whole = exact_quotient(dim - (reach - 1) // stride * stride, stride)
        return dim.derive("window", reach, stride) if whole is None or not is_size(whole) else whole

    def paddings(self, spatial: Sequence[int]) -> list[tuple[int, int]]:
        """Before and after each spatial axis. An odd element goes after."""
        steps = zip(spatial, self.output_sizes(spatial), self.strides, self.extents, strict=True)
        totals = [max((count - 1) * step + extent - size, 0) for size, count, step, extent in steps]
        return [(total // 2, total - total // 2) for total in totals]

    def padded(self, x: Array, element: float = 0) -> Array:
        paddings = _geometry(self, x.shape[1:-1])[1]
        return pad(x, paddings, element) if any(map(any, paddings)) else x

    def blocks(
        self, x: Array, most: int, unit: int = 1
    ) -> Iterator[tuple[tuple[slice, slice], Array]]:
        """Whole images, or bands of one in multiples of `unit` rows, of about `most` positions.

        Each comes as its index in the result and its patches, with the axes
        (batch, *positions, *window, channels). It is padded on its own, and so within the cache.
        """
        for written, read, ends, shape, strides in _blocks(self, x.shape, x.itemsize, most, unit):
            part = pad(x[read], ends) if ends else np.ascontiguousarray(x[read])
            yield written, np.ndarray(shape, x.dtype, part, 0, strides)

    def result(self, x: Array, channels: int) -> Array:
        """An array to be filled, with this many channels at each position."""
        return np.empty((len(x), *_geometry(self, x.shape[1:-1])[0], channels), x.dtype)

    def taps(self, counts: Sequence[int]) -> Iterator[tuple[slice, ...]]:
        """For each element of the window, the part of the padded tensor that it meets."""
        axes = zip(self.sizes, self.dilations, self.strides, counts, strict=True)
        parts = [
            [slice(tap * gap, tap * gap + count * stride, stride) for tap in range(size)]
            for size, gap, stride, count in axes
        ]
        return itertools.product([slice(None)], *parts)


def check_padding(spatial: Sequence[int], padded: Sequence[int]) -> None:
    is_sane = math.prod(padded) <= 8 * math.prod(spatial) + _MOST_PADDING
    require(is_sane, f"its window would pad {list(spatial)} to an absurd {list(padded)}")


@functools.lru_cache(1024)
def _geometry(
    window: KernelWindow, spatial: tuple[int, ...]
) -> tuple[tuple[int, ...], list[tuple[int, int]]]:
    """The output's sizes, and the paddings of all the axes."""
    ends = window.paddings(spatial)
    check_padding(spatial, [size + sum(pair) for size, pair in zip(spatial, ends, strict=True)])
    return window.output_sizes(spatial), [(0, 0), *ends, (0, 0)]


class _Block(NamedTuple):
    written: tuple[slice, slice]
    # The part of the input, and the paddings of that, if there are any.
    read: tuple[slice, slice]
    ends: list[tuple[int, int]]
    # Of its patches, as a view of the padded part.
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@functools.lru_cache(1024)
def _blocks(
    window: KernelWindow, shape: tuple[int, ...], itemsize: int, most: int, unit: int
) -> list[_Block]:
    (height, *rest), paddings = _geometry(window, shape[1:-1])
    rows = max(most // max(math.prod(rest), 1) // unit, 1) * unit
    images, cuts = max(rows // max(height, 1), 1), {*range(0, height, rows), height}
    if math.prod(shape[1:]) >= _WORTH_A_CUT and not any(map(any, paddings[2:])):
        # Then only the first and the last rows need a copy.
        before, after = (min(-(-n // window.strides[0]), height) for n in paddings[1])
        images, cuts = 1, cuts | {before, height - after}
    inner = [size + sum(pair) for size, pair in zip(shape[2:], paddings[2:], strict=True)]
    *spatial, channel = (itemsize * math.prod(inner[axis:]) for axis in range(len(inner) + 1))
    steps = [*map(operator.mul, spatial * 2, (*window.strides, *window.dilations)), channel]

    def block(image: int, band: tuple[int, int]) -> _Block:
        batch, count = slice(image, image + images), band[1] - band[0]
        top = band[0] * window.strides[0] - paddings[1][0]
        bottom = top + (count - 1) * window.strides[0] + window.extents[0]
        ends = [(0, 0), (max(-top, 0), max(bottom - shape[1], 0)), *paddings[2:]]
        return _Block(
            (batch, slice(*band)),
            (batch, slice(max(top, 0), bottom)),
            ends if any(map(any, ends)) else [],
            (min(images, shape[0] - image), count, *rest, *window.sizes, shape[-1]),
            ((bottom - top) * spatial[0], *steps),
        )

    bands = list(itertools.pairwise(sorted(cuts)))
    return [block(image, band) for image in range(0, shape[0], images) for band in bands]
