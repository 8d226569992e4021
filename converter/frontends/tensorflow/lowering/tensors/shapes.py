"""Ops that read shapes, change them, or make a tensor from one."""

from __future__ import annotations

from converter.compose.complexes import conjugate
from converter.compose.elementwise import zero
from converter.compose.indexing import true_positions
from converter.compose.layout import flatten, pad
from converter.compose.sizes import as_size, element_count, length
from converter.frontends.tensorflow.lowering.registry import lowers, lowers_to
from converter.ir import Dim, DType, Sym, Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder

lowers_to("BROADCAST_ARGS", "BroadcastArgs")
lowers_to("SHAPE", "Shape", out_type="out_type")
lowers("BroadcastTo")(Builder.broadcast_to)


@lowers("Range")
def range_(b: Builder, start: Value, limit: Value, step: Value) -> Value:
    added_up = b.RANGE(start, limit, step)
    if start.dtype.kind != "f" or all(x.constant and x.array() % 1 == 0 for x in (start, step)):
        return added_up
    # LiteRT adds the step again and again, and its rounding errors with it.
    return b.ADD(start, b.MUL(b.cast(b.iota(b.dim(added_up, 0)), start.dtype), step))


@lowers("ShapeN")
def shape_n(b: Builder, *tensors: Value, out_type: DType) -> list[Value]:
    return [b.SHAPE(x, out_type=out_type) for x in tensors]


@lowers("Size")
def size(b: Builder, x: Value, *, out_type: DType) -> Value:
    return b.cast(b.const(element_count(b, x)), out_type)


@lowers("Rank")
def rank(b: Builder, x: Value) -> Value:
    return b.RANK(x) if x.type.dims is None else b.const(x.rank)


@lowers("Reshape")
def reshape(b: Builder, x: Value, sizes: Value) -> Value:
    return b.reshape(x, sizes if sizes.rank == 1 else flatten(b, sizes))


@lowers("ExpandDims")
def expand_dims(b: Builder, x: Value, axis: Value) -> Value:
    return b.EXPAND_DIMS(x, as_size(b, axis))


@lowers("Squeeze")
def squeeze(b: Builder, x: Value, *, squeeze_dims: list[int]) -> Value:
    return b.SQUEEZE(x, squeeze_dims=tuple(squeeze_dims))


@lowers("Transpose")
def transpose(b: Builder, x: Value, order: Value) -> Value:
    if order.constant:
        return b.transpose(x, [axis % length(order) for axis in order.ints()])
    return b.TRANSPOSE(x, b.vector(order))


@lowers("ConjugateTranspose")
def conjugate_transpose(b: Builder, x: Value, order: Value) -> Value:
    return transpose(b, conjugate(b, x), order)


@lowers("Tile")
def tile(b: Builder, x: Value, multiples: Value) -> Value:
    if multiples.constant and set(multiples.ints()) <= {1}:
        return x
    return b.TILE(x, b.vector(multiples))


@lowers("Fill")
def fill(b: Builder, sizes: Value, element: Value) -> Value:
    return b.fill(flatten(b, sizes), b.reshape(element, []), element.dtype)


@lowers("ZerosLike")
def zeros_like(b: Builder, x: Value) -> Value:
    return b.fill_like(x, zero(x.dtype))


@lowers("OnesLike")
def ones_like(b: Builder, x: Value) -> Value:
    return b.fill_like(x, 1)


@lowers("Empty", ignores="init")
def empty(b: Builder, sizes: Value, *, dtype: DType) -> Value:
    return b.fill(sizes, zero(dtype), dtype)


@lowers("LinSpace")
def lin_space(b: Builder, start: Value, stop: Value, count: Value) -> Value:
    steps = b.iota(count)
    last = b.MAXIMUM(b.SUB(b.cast(count, I32), 1), 1)
    stride = b.DIV(b.SUB(stop, start), b.cast(last, start.dtype))
    points = b.ADD(start, b.MUL(b.cast(steps, start.dtype), stride))
    return b.where(b.EQUAL(steps, 0), start, b.where(b.EQUAL(steps, last), stop, points))


@lowers(
    "BroadcastGradientArgs",
    limits="With dynamic shapes it may differ in the axes of size 1, whose sums change nothing.",
)
def broadcast_gradient_args(b: Builder, first: Value, second: Value) -> list[Value]:
    """The axes over which the gradient of each operand of a binary op is summed."""
    if not (first.type.is_static and second.type.is_static):
        return _gradient_axes_of_any_rank(b, flatten(b, first), flatten(b, second))
    count = max(length(first), length(second))
    shapes = [pad(b, sizes, [(count - length(sizes), 0)], 1) for sizes in (first, second)]
    known = [[1] * (count - length(sizes)) + list(sizes.elements()) for sizes in (first, second)]
    # Where the shapes are equal, TensorFlow lists not even the axes of size 1.
    is_same_rank = length(first) == length(second)
    if is_same_rank and known[0] == known[1] and None not in known[0]:
        return [b.const([], first.dtype)] * 2

    def axes(own: int) -> Value:
        pairs = list(zip(known[own], known[1 - own], strict=True))
        if not any(_may_stretch(*pair) for pair in pairs):
            return b.const([axis for axis, (size, _) in enumerate(pairs) if size == 1], first.dtype)
        differ = b.REDUCE_ANY(b.NOT_EQUAL(*shapes), [0]) if is_same_rank else True
        return b.cast(
            true_positions(b, b.LOGICAL_AND(b.EQUAL(shapes[own], 1), differ)), first.dtype
        )

    return [axes(0), axes(1)]


def _gradient_axes_of_any_rank(b: Builder, *shapes: Value) -> list[Value]:
    ranks = [b.dim(sizes, 0) for sizes in shapes]
    # A leading axis that only one shape has is 1 in the other. -1 tells them apart.
    first, second = (
        pad(b, sizes, [(b.SUB(b.MAXIMUM(*ranks), rank), 0)], -1)
        for sizes, rank in zip(shapes, ranks, strict=True)
    )
    differ = b.REDUCE_ANY(b.NOT_EQUAL(first, second), [0])
    are_ones = (b.LOGICAL_AND(b.EQUAL(b.ABS(sizes), 1), differ) for sizes in (first, second))
    return [b.cast(true_positions(b, each), first.dtype) for each in are_ones]


def _may_stretch(size: Dim | None, other: Dim | None) -> bool:
    """Whether only the run will tell if this size is broadcast to the other."""
    return None in (size, other) or (isinstance(size, Sym) and other not in (1, size))


@lowers("ConcatOffset")
def concat_offset(b: Builder, axis: Value, *shapes: Value) -> list[Value]:
    count, dtype = b.dim(shapes[0], 0), shapes[0].dtype
    is_along = b.cast(b.EQUAL(b.iota(count), b.FLOOR_MOD(axis, count)), dtype)
    offsets = [b.fill([count], 0, dtype)]
    for sizes in shapes[:-1]:
        offsets.append(b.ADD(offsets[-1], b.MUL(sizes, is_along)))
    return offsets


@lowers("DataFormatDimMap")
def data_format_dim_map(b: Builder, axes: Value, *, src_format: str, dst_format: str) -> Value:
    table = b.const([dst_format.index(letter) for letter in src_format], axes.dtype)
    return b.GATHER(table, b.FLOOR_MOD(axes, len(src_format)))


@lowers("DataFormatVecPermute")
def data_format_vec_permute(b: Builder, x: Value, *, src_format: str, dst_format: str) -> Value:
    # A shorter vector holds only the spatial axes.
    absent = "NC" if x.shape[0] == len(src_format) - 2 else ""
    source = [letter for letter in src_format if letter not in absent]
    return b.GATHER(x, [source.index(letter) for letter in dst_format if letter not in absent])
