"""Slices of a partitioned variable: how savers spell them and how checkpoints key them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from converter.frontends.tensorflow.format.protos import Proto, damaged

_WHOLE = -1
_SPEC = re.compile(r"((?:[0-9]{1,18} )+)((?:(?:-|[0-9]{1,18},[0-9]{1,18})(?::|$))+)")


class Extent(NamedTuple):
    """A slice's part of one axis."""

    start: int = 0
    length: int = _WHOLE


# The indices that a slice covers on each axis.
Box: TypeAlias = tuple[range, ...]


def stored_extents(proto: Proto) -> list[Extent]:
    """From a TensorSliceProto."""
    return [
        Extent(extent.start, extent.length if extent.HasField("length") else _WHOLE)
        for extent in proto.extent
    ]


def parse_spec(spec: str) -> tuple[tuple[int, ...], list[Extent]]:
    """The whole variable's shape and the slice, from a saver's words such as `10 4 0,5:-`."""
    match = _SPEC.fullmatch(spec)
    if match is None:
        raise damaged("the saver", f"{spec!r} does not describe a slice")
    axes = match[2].removesuffix(":").split(":")
    extents = [Extent() if axis == "-" else Extent(*map(int, axis.split(","))) for axis in axes]
    return tuple(map(int, match[1].split())), extents


def to_box(extents: Sequence[Extent], shape: Sequence[int], what: str) -> Box:
    if len(extents) == len(shape):
        box = tuple(
            range(size) if length == _WHOLE else range(start, start + length)
            for (start, length), size in zip(extents, shape, strict=True)
        )
        if all(0 <= axis.start <= axis.stop <= n for axis, n in zip(box, shape, strict=True)):
            return box
    raise damaged(what, "a slice does not fit its shape")


def overlap(first: Box, second: Box) -> Box:
    return tuple(
        range(max(a.start, b.start), min(a.stop, b.stop))
        for a, b in zip(first, second, strict=True)
    )


def within(inner: Box, outer: Box) -> tuple[slice, ...]:
    """The index of `inner` in an array that holds `outer`."""
    return tuple(
        slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True)
    )


def slice_key(name: bytes, extents: Sequence[Extent]) -> bytes:
    """The index key of a stored slice, in an encoding that sorts as its fields do."""
    escaped = b"\0\xff".join(part.replace(b"\xff", b"\xff\0") for part in name.split(b"\0"))
    rank = bytes([1, len(extents)]) if extents else b"\0"
    numbers = b"".join(_ordered(number) for extent in extents for number in extent)
    return b"\0" + escaped + b"\0\1" + rank + numbers


def _ordered(number: int) -> bytes:
    """Two's complement in n bytes, with the first n bits flipped to give the length."""
    size = max(number, ~number).bit_length() // 7 + 1
    marker = ((1 << size) - 1) << 7 * size
    return (number % (1 << 8 * size) ^ marker).to_bytes(size, "big")
