"""Matrix products and convolutions, in any layout."""

from __future__ import annotations

from collections.abc import Sequence

from converter.compose.convolution import convolve, convolve_transposed
from converter.compose.layout import split
from converter.compose.matmul import matmul
from converter.compose.sizes import as_sizes, plus
from converter.compose.windows import Window, extents_of
from converter.frontends.stablehlo.format.elements import TensorType
from converter.frontends.stablehlo.format.module import Op
from converter.frontends.stablehlo.lowering.bits import cast
from converter.frontends.stablehlo.lowering.geometry import Slide, is_same_padding, patches
from converter.frontends.stablehlo.lowering.layout import dilate, pad_or_crop, reverse, transposed
from converter.frontends.stablehlo.lowering.narrow import narrowed
from converter.frontends.stablehlo.lowering.registry import lowers
from converter.frontends.stablehlo.lowering.resizing import resized
from converter.ir import DType, Value
from converter.ir.types import BOOL, F16, F32, I32
from converter.rewrite.builder import Builder, Size


def _accumulated(b: Builder, out: TensorType, *operands: Value) -> list[Value]:
    """The operands in the type in which their products are summed."""
    dtype: DType = I32 if out.dtype == BOOL else out.dtype
    if dtype == F16 and any(x.dtype == F32 for x in operands):
        dtype = F32
    return [cast(b, x, dtype) for x in operands]


def _stated(b: Builder, sums: Value, out: TensorType) -> Value:
    return narrowed(b, cast(b, sums, out.dtype), out.element)


def _as_matrices(
    b: Builder, x: Value, batch: list[int], rows: list[int], columns: list[int]
) -> tuple[Value, bool]:
    """[*batch, rows, columns], or its transpose if that moves less data; and which it is."""
    is_flipped = bool(rows and columns) and rows[-1] > columns[-1]
    first, second = (columns, rows) if is_flipped else (rows, columns)
    dims = b.dims(x)
    merged = [b.product([dims[axis] for axis in axes]) for axes in (first, second)]
    ordered = transposed(b, x, [*batch, *first, *second])
    if len(first) == len(second) == 1:
        return ordered, is_flipped
    return b.reshape(ordered, [*(dims[axis] for axis in batch), *merged]), is_flipped


@lowers("dot_general")
def dot_general(
    b: Builder,
    x: Value,
    y: Value,
    *,
    lhs_batching_dimensions: list[int],
    rhs_batching_dimensions: list[int],
    lhs_contracting_dimensions: list[int],
    rhs_contracting_dimensions: list[int],
    out: TensorType,
) -> Value:
    x, y = _accumulated(b, out, x, y)
    x_batch, y_batch = lhs_batching_dimensions, rhs_batching_dimensions
    pairs = sorted(zip(lhs_contracting_dimensions, rhs_contracting_dimensions, strict=True))
    x_summed, y_summed = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    x_free = [axis for axis in range(x.rank) if axis not in x_batch + x_summed]
    y_free = [axis for axis in range(y.rank) if axis not in y_batch + y_summed]
    outer = [b.dim(x, axis) for axis in x_batch + x_free]
    sizes = [*outer, *(b.dim(y, axis) for axis in y_free)]
    if 0 in x.shape:
        return b.fill(sizes, 0, out.dtype)
    if not pairs:
        left = b.reshape(b.transpose(x, x_batch + x_free), [*outer, *[1] * len(y_free)])
        across = [*outer[: len(x_batch)], *[1] * len(x_free), *sizes[len(outer) :]]
        return _stated(b, b.MUL(left, b.reshape(b.transpose(y, y_batch + y_free), across)), out)
    if len(pairs) == 1 and not x_batch:
        ((mine, other),) = pairs
        if image := resized(b, x, mine, y, other):
            return _stated(b, b.move_axis(image, mine, -1), out)
        if image := resized(b, y, other, x, mine):
            return _stated(b, b.move_axis(image, other, 0), out)
    # Without a batch, the leading axes of `x` stay, as they do in a dense layer. Weights merge.
    stays = [] if x_batch or (x.constant and not y.constant) else x_free[:-1]
    left, flip_x = _as_matrices(b, x, x_batch + stays, x_free[len(stays) :], x_summed)
    right, flip_y = _as_matrices(b, y, y_batch, y_summed, y_free)
    product = matmul(b, left, right, flip_x, flip_y)
    if not len(x_free) - len(stays) == len(y_free) == 1:
        product = b.reshape(product, sizes)
    return _stated(b, product, out)


@lowers("dot")
def dot(b: Builder, x: Value, y: Value, *, out: TensorType) -> Value:
    return dot_general(
        b,
        x,
        y,
        lhs_batching_dimensions=[],
        rhs_batching_dimensions=[],
        lhs_contracting_dimensions=[x.rank - 1],
        rhs_contracting_dimensions=[0],
        out=out,
    )


def _layout(op: Op, tensor: str, before: Sequence[str], after: Sequence[str]) -> list[int]:
    """The axes of an operand or the result: those with these roles, around the spatial ones."""
    first, last = (
        [op.attributes[f"{tensor}_{role}_dimension"] for role in roles] for roles in (before, after)
    )
    return [*first, *op.attributes[f"{tensor}_spatial_dimensions"].tolist(), *last]


@lowers("convolution", "dynamic_conv")
def convolution(
    b: Builder,
    x: Value,
    filters: Value,
    *given_padding: Value,
    window_strides: list[int],
    lhs_dilation: list[int],
    rhs_dilation: list[int],
    window_reversal: list[bool],
    feature_group_count: int,
    batch_group_count: int,
    padding: Sequence[Sequence[Size]] = (),
    op: Op,
    out: TensorType,
) -> Value:
    x, filters = _accumulated(b, out, x, filters)
    x = b.transpose(x, _layout(op, "input", ["batch"], ["feature"]))
    order = _layout(op, "kernel", [], ["input_feature", "output_feature"])
    filters = b.transpose(filters, order)
    filters = reverse(b, filters, dimensions=[at for at, on in enumerate(window_reversal) if on])
    if given_padding:
        widths = as_sizes(b, given_padding[0])
        padding = list(zip(widths[::2], widths[1::2], strict=True))
    if batch_group_count > 1:
        x = b.concat(split(b, x, 0, batch_group_count), -1)
    axes = zip(
        b.dims(filters)[:-2], window_strides, rhs_dilation, lhs_dilation, padding, strict=True
    )
    slides = [Slide(*axis) for axis in axes]
    y = _convolve(b, x, filters, slides, feature_group_count * batch_group_count)
    places = _layout(op, "output", ["batch"], ["feature"])
    return _stated(b, b.transpose(y, sorted(range(y.rank), key=places.__getitem__)), out)


def _convolve(b: Builder, x: Value, filters: Value, slides: list[Slide], groups: int) -> Value:
    """From channels-last operands."""
    if x.dtype.kind != "f" or len(slides) > 3 or 0 in x.shape:
        return _by_patches(b, x, filters, slides, groups)
    if len(slides) < 2:
        y = _convolve(b, b.expand(x, 1), b.expand(filters, 0), [Slide(), *slides], groups)
        return b.squeeze(y, 1)
    sizes, strides, dilations, spacings, padding = (
        list(each) for each in zip(*slides, strict=True)
    )
    if max(spacings) > 1 and {groups, *strides, *dilations} == {1} and len(slides) == 2:
        return _on_dilated(b, x, filters, slides)
    zero = b.const(0, x.dtype)
    for axis, spacing in enumerate(spacings, 1):
        x = dilate(b, x, axis, spacing - 1, zero)
    window = Window(sizes, strides, dilations, "SAME")
    if not is_same_padding(b, window, extents_of(b, x), padding):
        x, window = pad_or_crop(b, x, [(0, 0), *padding, (0, 0)], zero), window.unpadded
    if not isinstance(x.shape[-1], int) and groups > 1:
        return _by_patches(b, x, filters, [each.prepared for each in slides], groups)
    return convolve(b, x, filters, window)


def _on_dilated(b: Builder, x: Value, filters: Value, slides: list[Slide]) -> Value:
    """A convolution of a dilated input. With a window's span for padding, it is VALID."""
    filters = b.move_axis(reverse(b, filters, dimensions=[0, 1]), 2, 3)
    sizes, spacings = [each.size for each in slides], [each.spacing for each in slides]
    window = Window(sizes, spacings, [1, 1], "SAME")
    given, spans = extents_of(b, x), window.spans(b)
    margins = [
        [plus(b, width, b.product([span, -1])) for width in each.padding]
        for each, span in zip(slides, spans, strict=True)
    ]
    same = [b.product(pair) for pair in zip(given, spacings, strict=True)]
    if len(fixed := [size for size in sizes if isinstance(size, int)]) == len(sizes):
        # SAME cuts this much from the VALID result, where the window is no less than the stride.
        excess = [size - spacing for size, spacing in zip(fixed, spacings, strict=True)]
        if min(excess) >= 0 and margins == [[-(n // 2), n // 2 - n] for n in excess]:
            return convolve_transposed(b, x, filters, window, same)
    full = [
        plus(b, n, plus(b, each.size, -each.spacing)) for n, each in zip(same, slides, strict=True)
    ]
    y = convolve_transposed(b, x, filters, window.unpadded, full)
    return pad_or_crop(b, y, [(0, 0), *margins, (0, 0)], b.const(0, x.dtype))


def _by_patches(b: Builder, x: Value, filters: Value, slides: list[Slide], groups: int) -> Value:
    """For the types and ranks that no builtin takes: each group is a matrix product."""
    taps = patches(b, x, [Slide(), *slides, Slide()], b.const(0, x.dtype))
    *places, _, count = b.dims(taps)
    channels, outputs = b.dims(filters)[-2:]
    depth = b.product([channels, count])
    rows = b.move_axis(b.reshape(taps, [b.product(places), groups, depth]), 1, 0)
    weights = b.transpose(b.reshape(filters, [count, channels, groups, -1]), [2, 1, 0, 3])
    product = matmul(b, rows, b.reshape(weights, [groups, depth, -1]))
    return b.reshape(b.move_axis(product, 0, 1), [*places, outputs])
