"""Reductions with any body, over whole axes or over windows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from converter.compose.elementwise import is_within
from converter.compose.layout import align_leading, flatten, pad_axis
from converter.compose.loops import doubling
from converter.compose.pooling import pool
from converter.compose.sizes import as_size, as_sizes, known, plus
from converter.compose.windows import Window
from converter.errors import ConverterError
from converter.frontends.stablehlo.format.module import Op, Region
from converter.frontends.stablehlo.lowering import bodies
from converter.frontends.stablehlo.lowering.bits import cast
from converter.frontends.stablehlo.lowering.edges import (
    Edge,
    Spread,
    compact_in_rank,
    spread,
    whole,
)
from converter.frontends.stablehlo.lowering.geometry import (
    Slide,
    is_same_padding,
    patches,
    prepare,
)
from converter.frontends.stablehlo.lowering.layout import is_size_of
from converter.frontends.stablehlo.lowering.registry import Takes, lowers
from converter.frontends.stablehlo.lowering.scope import Scope
from converter.ir import Value
from converter.ir.types import BOOL, I32
from converter.rewrite.builder import Builder, Size

_BUILTINS = {
    "add": "SUM",
    "multiply": "REDUCE_PROD",
    "maximum": "REDUCE_MAX",
    "minimum": "REDUCE_MIN",
    "or": "REDUCE_ANY",
    "and": "REDUCE_ALL",
}
_ARG_BUILTINS = {"maximum": "ARG_MAX", "minimum": "ARG_MIN"}


def _halves(b: Builder, body: Region, operands: Sequence[Edge]) -> list[list[Value]]:
    """The tensors and their initial values, in the types that the body works in."""
    dtypes = [slot.tensor.dtype for slot in body.results] * 2
    values = [cast(b, whole(b, x), dtype) for x, dtype in zip(operands, dtypes, strict=True)]
    return [values[: len(body.results)], values[len(body.results) :]]


@lowers("reduce", takes=Takes.EDGES)
def reduce(b: Scope, *operands: Edge, dimensions: list[int], op: Op) -> Sequence[Edge]:
    body, axes = op.regions[0], sorted(dimensions)
    first = operands[0]
    if (
        len(operands) == 2
        and isinstance(first, Spread)
        and all(first.sizes[at] == 1 for at in axes)
    ):
        # As in the test of a gather's indices. The broadcast can be put off further.
        (result,) = reduce(b, compact_in_rank(b, first), operands[1], dimensions=axes, op=op)
        return [spread(whole(b, result), [n for at, n in enumerate(first.sizes) if at not in axes])]
    tensors, initials = _halves(b, body, operands)
    x, counter = tensors[0], op.operands[1].producer
    if any(x.shape[axis] == 0 for axis in axes):
        kept = [b.dim(x, axis) for axis in range(x.rank) if axis not in axes]
        return [spread(initial, kept) for initial in initials]
    if (kind := bodies.arg_extreme(body)) and counter and counter.name.endswith("iota"):
        starts_right = bodies.is_neutral(kind, initials[0]) and bodies.is_neutral(
            "add", initials[1]
        )
        if starts_right and axes == [counter.attributes["iota_dimension"]]:
            numbers = b.cast(x, I32) if x.dtype == BOOL else x
            index = b.emit(_ARG_BUILTINS[kind], numbers, axes[0], output_type=I32)
            extreme = cast(b, b.emit(_BUILTINS[kind], numbers, axes), x.dtype)
            return [extreme, b.cast(index, tensors[1].dtype)]
    return _reduce(b, body, tensors, initials, axes)


def _reduce(
    b: Scope, body: Region, tensors: list[Value], initials: list[Value], axes: list[int]
) -> list[Value]:
    kind = bodies.combiner(body)
    if kind in _BUILTINS and (tensors[0].dtype.kind != "c" or kind == "add"):
        result = b.emit(_BUILTINS[kind], tensors[0], axes) if axes else tensors[0]
        return _with_initial(b, body, kind, result, initials[0])
    dims = b.dims(tensors[0])
    others = [axis for axis in range(len(dims)) if axis not in axes]
    kept, count = [dims[axis] for axis in others], b.product([dims[axis] for axis in axes])
    # The initial value comes first, so that it counts once even where the axes have one element.
    rows = [
        pad_axis(b, b.reshape(b.transpose(x, axes + others), [count, b.product(kept)]), 0, 1, 0, at)
        for x, at in zip(tensors, initials, strict=True)
    ]

    def halve(b: Scope, _: Size, *rows: Value) -> list[Value]:
        pairs = as_size(b, b.FLOOR_DIV(b.dim(rows[0], 0), 2))
        stop = b.product([pairs, 2])
        sides = [b.slice(x, 0, start, stop, 2) for start in (0, 1) for x in rows]
        combined = zip(b.map(body, *sides), rows, strict=True)
        return [b.concat([done, b.slice(x, 0, stop, None)], 0) for done, x in combined]

    return [b.reshape(x, kept) for x in doubling(b, plus(b, count, 1), halve, rows)]


def _with_initial(b: Scope, body: Region, kind: str, x: Value, initial: Value) -> list[Value]:
    return [x] if bodies.is_neutral(kind, initial) else b.map(body, x, initial)


@lowers("reduce_window")
def reduce_window(
    b: Scope,
    *operands: Value,
    window_dimensions: list[int],
    window_strides: list[int],
    window_dilations: list[int],
    base_dilations: list[int],
    padding: list[list[int]],
    op: Op,
) -> list[Value]:
    axes = window_dimensions, window_strides, window_dilations, base_dilations, padding
    slides = [Slide(*axis) for axis in zip(*axes, strict=True)]
    return _reduce_windows(b, op.regions[0], operands, slides)


@lowers("@stablehlo.dynamic_reduce_window")
def reduce_window_at_run_time(
    b: Scope, *operands: Value, called_computations: list[str]
) -> list[Value]:
    sizes, *steps, widths = (as_sizes(b, vector) for vector in operands[-5:])
    strides, spacings, dilations = (
        [known(step, "a window's stride or dilation") for step in each] for each in steps
    )
    padding = zip(widths[::2], widths[1::2], strict=True)
    axes = zip(sizes, strides, dilations, spacings, padding, strict=True)
    body = b.module.function(called_computations[0])
    return _reduce_windows(b, body, operands[:-5], [Slide(*axis) for axis in axes])


def _reduce_windows(
    b: Scope, body: Region, operands: Sequence[Value], slides: list[Slide]
) -> list[Value]:
    tensors, initials = _halves(b, body, operands)
    x, kind = tensors[0], bodies.combiner(body)
    busy = [axis for axis, slide in enumerate(slides) if not slide.is_idle]
    is_plain = kind in _BUILTINS and bodies.is_neutral(kind, initials[0])
    if len(busy) == 1 and (is_reversed := _scan_direction(b, x, busy[0], slides)) is not None:
        if kind == "add" and is_plain:
            return [b.CUMSUM(x, busy[0], reverse=is_reversed)]
        if is_plain or kind is None:
            return _scan(b, body, tensors, initials, busy[0], is_reversed)
    is_pool = all(slide.dilation == 1 and isinstance(slide.size, int) for slide in slides)
    if is_pool and is_plain and x.dtype.kind == "f" and x.type.size != 0:
        if kind == "minimum":
            return [b.NEG(_pools(b, b.NEG(x), "maximum", slides))]
        if kind in ("add", "maximum"):
            return [_pools(b, x, kind, slides)]
    taps = [patches(b, x, slides, at) for x, at in zip(tensors, initials, strict=True)]
    return _reduce(b, body, taps, initials, [x.rank])


def _scan_direction(b: Builder, x: Value, axis: int, slides: list[Slide]) -> bool | None:
    """Whether the windows are an axis's suffixes rather than its prefixes. None if neither."""
    slide, dim = slides[axis], x.shape[axis]
    if (slide.stride, slide.dilation, slide.spacing) != (1, 1, 1) or not is_size_of(
        slide.size, dim
    ):
        return None
    for is_reversed, (wide, none) in enumerate([slide.padding, slide.padding[::-1]]):
        if none == 0 and is_size_of(plus(b, wide, 1), dim):
            return bool(is_reversed)
    return None


def _scan(
    b: Scope, body: Region, tensors: list[Value], initials: list[Value], axis: int, reverse: bool
) -> list[Value]:
    """In log(n) steps, each of which doubles the span that every element covers."""

    def extend(b: Scope, step: Size, *tensors: Value) -> list[Value]:
        before, after = (0, step) if reverse else (step, 0)
        start = b.vector([after if each == axis else 0 for each in range(tensors[0].rank)])
        shifted = [
            b.SLICE(pad_axis(b, x, axis, before, after, initial), start, b.shape(x))
            for x, initial in zip(tensors, initials, strict=True)
        ]
        results = b.map(body, *tensors, *shifted) if reverse else b.map(body, *shifted, *tensors)
        if tensors[0].dtype.kind != "c":
            return results
        # Complex arithmetic turns an infinite initial value into NaN, so that must not count.
        length = b.dim(tensors[0], axis)
        is_inside = is_within(b, b.SUB(b.ADD(b.iota(length), after), before), length)
        is_inside = align_leading(b, is_inside, tensors[0].rank - axis)
        return [b.where(is_inside, new, old) for new, old in zip(results, tensors, strict=True)]

    return doubling(b, b.dim(tensors[0], axis), extend, tensors)


def _pools(b: Builder, x: Value, kind: str, slides: list[Slide]) -> Value:
    """One pool over an image, with channels last or first. Else one for each axis."""
    idle = [slide.is_idle for slide in slides]
    if x.rank == 4 and idle[0] and idle[3]:
        return _pool(b, x, kind, slides[1:3])
    if x.rank == 4 and idle[0] and idle[1]:
        return b.move_axis(_pool(b, b.move_axis(x, 1, 3), kind, slides[2:]), 3, 1)
    for axis, slide in enumerate(slides):
        if not slide.is_idle:
            dims = b.dims(x)
            image = [b.product(dims[:axis]), 1, dims[axis], b.product(dims[axis + 1 :])]
            y = _pool(b, b.reshape(x, image), kind, [Slide(), slide])
            x = b.reshape(y, [*dims[:axis], b.dim(y, 2), *dims[axis + 1 :]])
    return x


def _pool(b: Builder, x: Value, kind: str, slides: list[Slide]) -> Value:
    sizes, extents = [slide.size for slide in slides], b.dims(x)[1:3]
    window = Window(sizes, [slide.stride for slide in slides], [1, 1], "SAME")
    # An average leaves out SAME's padding, so the sum needs each window's count of real elements.
    can_count = kind != "add" or all(isinstance(extent, int) for extent in extents)
    is_dense = all(slide.spacing == 1 for slide in slides)
    padding = [slide.padding for slide in slides]
    counts: Value | Size = b.product(sizes)
    if not (can_count and is_dense and is_same_padding(b, window, extents, padding)):
        filler = b.const(bodies.neutral(kind, x.dtype), x.dtype)
        x, window = prepare(b, x, [Slide(), *slides, Slide()], filler), window.unpadded
    elif kind == "add":
        height, width = (_counts(b, *pair, x) for pair in zip(slides, extents, strict=True))
        counts = b.expand(b.MUL(b.expand(height, 1), width), 2)
    if kind == "add":
        return b.MUL(pool(b, "AVERAGE_POOL_2D", x, window), counts)
    return pool(b, "MAX_POOL_2D", x, window)


def _counts(b: Builder, slide: Slide, extent: Size, like: Value) -> Value:
    """How many of the taps at each place miss the padding."""
    ones = b.fill([extent], 1, like.dtype)
    return b.SUM(patches(b, ones, [slide], b.const(0, like.dtype)), [1])


@lowers("select_and_scatter")
def select_and_scatter(
    b: Scope,
    x: Value,
    source: Value,
    initial: Value,
    *,
    window_dimensions: list[int],
    window_strides: list[int],
    padding: list[list[int]],
    op: Op,
) -> list[Value]:
    """The gradient of a pool: each window's source goes to its first extreme."""
    chooser, scatterer = op.regions
    kind = {"GE": "maximum", "LE": "minimum"}.get(bodies.combiner(chooser) or "")
    if kind is None or bodies.combiner(scatterer) != "add":
        raise ConverterError(
            "it converts only where it adds at each window's maximum or minimum",
            "Take the gradient of a max or min pool instead.",
        )
    axes = zip(window_dimensions, window_strides, padding, strict=True)
    slides = [Slide(size, stride, padding=widths) for size, stride, widths in axes]
    dims = b.dims(x)
    count = b.product(dims)
    places = patches(b, b.reshape(b.iota(count), dims), slides, b.const(-1))
    taps = patches(b, x, slides, b.const(bodies.neutral(kind, x.dtype), x.dtype))
    # Padding never wins, even against an infinity.
    extremes = b.emit(_BUILTINS[kind], taps, [x.rank], keep_dims=True)
    beats = b.emit("GREATER_EQUAL" if kind == "maximum" else "LESS_EQUAL", taps, extremes)
    is_candidate = b.LOGICAL_AND(beats, b.GREATER_EQUAL(places, 0))
    first = b.REDUCE_MIN(b.where(is_candidate, places, np.iinfo(np.int32).max), [x.rank])
    ids = flatten(b, b.where(b.LESS(first, count), first, -1))
    sums = b.reshape(b.UNSORTED_SEGMENT_SUM(flatten(b, source), ids, count), dims)
    return _with_initial(b, scatterer, "add", sums, initial)
