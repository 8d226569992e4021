"""Ops that make, reshape and pad tensors, and their twins whose sizes are operands."""

from __future__ import annotations

from collections.abc import Sequence

from converter.compose.layout import align_leading, pad, pad_axis
from converter.compose.sizes import as_size, as_sizes, minus, plus
from converter.frontends.stablehlo.format.elements import TensorType
from converter.frontends.stablehlo.format.module import Op
from converter.frontends.stablehlo.lowering.bits import cast
from converter.frontends.stablehlo.lowering.edges import (
    Edge,
    Spread,
    Tensor,
    compact,
    compact_in_rank,
    sizes_of,
    spread,
    whole,
)
from converter.frontends.stablehlo.lowering.registry import Takes, lowers
from converter.ir import Sym, Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder, Size


def given_sizes(b: Builder, vector: Edge, stated: Sequence[int] | None = None) -> list[Size]:
    """The elements of an operand that lists sizes. Those that a type states are known."""
    sizes = as_sizes(b, whole(b, vector))
    pairs = zip(sizes, [-1] * len(sizes) if stated is None else stated, strict=True)
    return [size if known < 0 else known for size, known in pairs]


def result_sizes(b: Builder, out: TensorType, vector: Sequence[Edge]) -> list[Size]:
    return given_sizes(b, vector[0], out.sizes) if vector else list(out.static_sizes)


@lowers("constant")
def constant(b: Builder, *, op: Op) -> Tensor:
    type, data = op.attributes["value"]
    return spread(b.const(data), type.static_sizes)


@lowers("iota", "dynamic_iota", takes=Takes.EDGES)
def iota(b: Builder, *vector: Edge, iota_dimension: int, out: TensorType) -> Tensor:
    sizes = result_sizes(b, out, vector)
    steps = cast(b, b.iota(sizes[iota_dimension]), out.dtype)
    return spread(align_leading(b, steps, len(sizes) - iota_dimension), sizes)


@lowers("get_dimension_size", takes=Takes.EDGES)
def dimension_size(b: Builder, x: Edge, *, dimension: int) -> Value:
    size = x.sizes[dimension] if isinstance(x, Spread) else b.dim(compact(x), dimension)
    return b.const(size, I32)


@lowers("broadcast_in_dim", "dynamic_broadcast_in_dim", takes=Takes.EDGES)
def broadcast_in_dim(
    b: Builder, operand: Edge, *vector: Edge, broadcast_dimensions: list[int], out: TensorType
) -> Tensor:
    x, sizes = compact(operand), result_sizes(b, out, vector)
    targets = broadcast_dimensions[len(broadcast_dimensions) - x.rank :]
    x = b.transpose(x, sorted(range(x.rank), key=targets.__getitem__))
    dims = dict(zip(sorted(targets), b.dims(x), strict=True))
    # A constant needs no leading axes of size 1, and optimizes better without.
    first = min((at for at in dims if not x.constant or dims[at] != 1), default=len(sizes))
    if x.rank != len(sizes) - first or len(dims) > x.rank or min(dims, default=first) != first:
        x = b.reshape(x, [dims.get(axis, 1) for axis in range(first, len(sizes))])
    return spread(x, sizes)


@lowers("broadcast", takes=Takes.EDGES)
def broadcast(b: Builder, x: Edge, *, broadcast_sizes: list[int]) -> Tensor:
    return spread(compact(x), [*broadcast_sizes, *sizes_of(b, x)])


@lowers("reshape", "dynamic_reshape", takes=Takes.EDGES)
def reshape(b: Builder, x: Edge, *vector: Edge, out: TensorType) -> Tensor:
    sizes = result_sizes(b, out, vector)
    if isinstance(x, Spread) and not x.compact.rank:
        return spread(x.compact, sizes)
    x = whole(b, x)
    if x.producer and x.producer.op == "EXPAND_DIMS":
        # Such as a scan's row, which the optimizer of loops looks for as it was gathered.
        x = x.producer.operands[0]
    return b.reshape(x, sizes)


@lowers("transpose", takes=Takes.EDGES)
def transpose(b: Builder, x: Edge, *, permutation: list[int]) -> Tensor:
    moved = transposed(b, compact_in_rank(b, x), permutation)
    return spread(moved, [x.sizes[at] for at in permutation]) if isinstance(x, Spread) else moved


def transposed(b: Builder, x: Value, order: Sequence[int]) -> Value:
    """In no more than four axes if the others have size 1, as the groups of JAX's attention do."""
    units = [axis for axis, dim in enumerate(x.shape) if dim == 1]
    others = [axis for axis in order if axis not in units]
    # One between an image's two layouts stays a transpose, so that it can cancel another.
    is_idle = others == sorted(others) and list(order) not in ([0, 3, 1, 2], [0, 2, 3, 1])
    spare = units if is_idle else units[::-1][: max(x.rank - 4, 0)]
    if not spare or list(order) == sorted(order):
        return b.transpose(x, order)
    dims, kept = b.dims(x), [axis for axis in range(x.rank) if axis not in spare]
    smaller = b.reshape(x, [dims[axis] for axis in kept])
    moved = b.transpose(smaller, [kept.index(axis) for axis in order if axis in kept])
    return b.reshape(moved, [dims[axis] for axis in order])


@lowers("reverse")
def reverse(b: Builder, x: Value, *, dimensions: Sequence[int]) -> Value:
    for axis in dimensions:
        x = x if x.shape[axis] == 1 else b.REVERSE_V2(x, [axis])
    return x


@lowers("concatenate")
def concatenate(b: Builder, *parts: Value, dimension: int) -> Value:
    if all(part.shape == (1,) for part in parts) and parts[0].dtype == I32:
        # As a PACK, a list of sizes can be taken apart again for free.
        return b.vector([as_size(b, _unreshaped(part)) for part in parts])
    return b.concat(parts, dimension)


def _unreshaped(x: Value) -> Value:
    return x.producer.operands[0] if x.producer and x.producer.op == "RESHAPE" else x


def is_size_of(size: Size, dim: int | Sym) -> bool:
    """Whether the size is known to equal the dimension."""
    return bool((size.elements().item() if isinstance(size, Value) else size) == dim)


def dilate(b: Builder, x: Value, axis: int, gap: Size, filler: Value) -> Value:
    """Put `gap` fillers between each two elements."""
    if gap == 0 or x.shape[axis] in (0, 1):
        return x
    sizes = b.dims(x)
    rows = b.reshape(x, [b.product(sizes[: axis + 1]), 1, b.product(sizes[axis + 1 :])])
    sizes[axis] = b.product([sizes[axis], plus(b, gap, 1)])
    spaced = b.reshape(pad_axis(b, rows, 1, 0, gap, _unless_zero(filler)), sizes)
    return b.slice(spaced, axis, 0, minus(b, sizes[axis], gap))


def _unless_zero(filler: Value) -> Value | None:
    return None if filler.constant and not any(filler.array().tobytes()) else filler


def _above_zero(b: Builder, size: Size) -> Size:
    return max(size, 0) if isinstance(size, int) else as_size(b, b.MAXIMUM(size, 0))


def pad_or_crop(b: Builder, x: Value, widths: Sequence[Sequence[Size]], filler: Value) -> Value:
    """Pad each axis by its (before, after). A negative width cuts."""
    added = [[_above_zero(b, width) for width in pair] for pair in widths]
    if x.type.size == 0:
        totals = [plus(b, n, plus(b, *pair)) for n, pair in zip(b.dims(x), widths, strict=True)]
        return b.fill(totals, filler, x.dtype)
    x = pad(b, x, added, _unless_zero(filler))
    for axis, ((before, after), (added_before, added_after)) in enumerate(
        zip(widths, added, strict=True)
    ):
        start, excess = minus(b, added_before, before), minus(b, added_after, after)
        x = b.slice(x, axis, start, None if excess == 0 else minus(b, b.dim(x, axis), excess))
    return x


@lowers("pad")
def pad_(
    b: Builder,
    x: Value,
    filler: Value,
    *,
    edge_padding_low: Sequence[Size],
    edge_padding_high: Sequence[Size],
    interior_padding: Sequence[Size],
) -> Value:
    for axis, gap in enumerate(interior_padding):
        x = dilate(b, x, axis, gap, filler)
    return pad_or_crop(b, x, list(zip(edge_padding_low, edge_padding_high, strict=True)), filler)


@lowers("dynamic_pad")
def pad_at_run_time(b: Builder, x: Value, filler: Value, *vectors: Value) -> Value:
    low, high, gaps = (as_sizes(b, vector) for vector in vectors)
    return pad_(b, x, filler, edge_padding_low=low, edge_padding_high=high, interior_padding=gaps)
