"""Holding a tensor list in plain tensors: its elements one by one, or one buffer of them all.

Where the elements may differ in shape, each lies in the corner of a row that is large enough for
any, and a matrix of extents says how much of each row counts.
"""

from __future__ import annotations

from collections.abc import Sequence

from converter.compose.elementwise import zero
from converter.compose.indexing import extent, overwrite_rows
from converter.compose.layout import pad
from converter.compose.sizes import as_size, as_sizes
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.edges import TensorList
from converter.ir import Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder, Size
from converter.rewrite.emitter import Operand

# Each extent of an element that was never written, which is as large as the others.
_UNWRITTEN = -1


def from_tensor(b: Builder, x: Value) -> TensorList:
    return TensorList(x.dtype, b.dim(x, 0), buffer=x)


def single(x: Value) -> TensorList:
    return TensorList(x.dtype, 1, items={0: x})


def with_buffer(b: Builder, source: TensorList, buffer: Value, extents: Value | None) -> TensorList:
    """The list whose elements are the rows of this buffer."""
    return source._replace(buffer=buffer, extents=extents, length=b.dim(buffer, 0), items={})


def allocated(b: Builder, source: TensorList, sizes: Sequence[Size | None]) -> TensorList:
    """An unwritten list, as a buffer of zeros. A size that is None shows only at a write."""
    ragged = frozenset(axis for axis, size in enumerate(sizes) if size is None)
    buffer = _zeros(b, source, [source.length, *(size or 0 for size in sizes)])
    extents = b.fill([source.length, len(sizes)], _UNWRITTEN, I32) if ragged else None
    return with_buffer(b, source._replace(ragged=ragged), buffer, extents)


def padded(b: Builder, source: TensorList, axes: frozenset[int]) -> TensorList:
    """The list in the form whose elements may differ along these axes too."""
    if source.buffer is None or axes <= source.ragged:
        return source
    extents = source.extents or _extents_of(b, source.buffer)
    return source._replace(extents=extents, ragged=source.ragged | axes)


def settled(b: Builder, source: TensorList) -> TensorList:
    """The list with its written elements in a buffer, so that control flow can pass it on."""
    if source.row_lengths is not None:
        return TensorList.of_ragged([settled(b, level) for level in source.levels])
    if not source.items:
        return source
    if len({item.type for item in source.items.values()}) == 1:
        return with_buffer(b, source, stacked(b, source), None)
    result = source._replace(items={})
    for position, item in source.items.items():
        result = _written(b, result, position, item, source.length)
    return result


def stacked(b: Builder, source: TensorList, element: Value | None = None) -> Value:
    """All the elements, which are equally shaped. `element` is that shape, if none was written."""
    if source.items and isinstance(source.length, int):
        first = next(iter(source.items.values()))
        blank = b.fill_like(first, zero(source.dtype))
        rows = [source.items.get(at, blank) for at in range(source.length)]
        return b.stack(rows) if len(rows) > 1 else b.expand(first, 0)
    if source.buffer is None:
        return _zeros(b, source, [source.length, *_stated_sizes(b, source, element)])
    if source.extents is None:
        return source.buffer
    return _cropped(b, source, source.buffer, _largest(b, source.extents))


def get(b: Builder, source: TensorList, index: Value, element: Value | None = None) -> Value:
    position = as_size(b, index)
    if isinstance(position, int) and position in source.items:
        return source.items[position]
    source = settled(b, source)
    if source.buffer is None:
        return _zeros(b, source, _stated_sizes(b, source, element))
    row = _row(b, source.buffer, position)
    return _cropped(b, source, row, _row(b, shapes(b, source), position)) if source.ragged else row


def gathered(b: Builder, source: TensorList, indices: Value, element: Value | None) -> Value:
    source = settled(b, source)
    if not source.ragged:
        return b.GATHER(stacked(b, source, element), indices)
    sizes = _largest(b, b.GATHER(shapes(b, source), indices))
    return _cropped(b, source, b.GATHER(source.buffer, indices), sizes)


def shapes(b: Builder, source: TensorList) -> Value:
    """The shape of each element of a settled list, as the rows of a matrix."""
    if source.extents is None:
        return _extents_of(b, stacked(b, source))
    is_unwritten = b.EQUAL(source.extents, _UNWRITTEN)
    return b.where(is_unwritten, _largest(b, source.extents), source.extents)


def put(b: Builder, source: TensorList, index: Size, item: Value, grows: bool) -> TensorList:
    position, length = as_size(b, index), source.length
    if grows:
        length = as_size(b, b.MAXIMUM(b.const(length), b.ADD(b.const(position), 1)))
    if isinstance(position, int) and isinstance(length, int):
        if not 0 <= position < length:
            raise ConverterError(f"it writes element {position} of a list of {length}")
        if source.buffer is None or length == 1:
            items = {**source.items, position: item}
            return TensorList(source.dtype, length, source.element, items, grows=source.grows)
    return _written(b, settled(b, source), position, item, length)


def scattered(b: Builder, source: TensorList, indices: Value, rows: Value) -> TensorList:
    """The list with these rows as the elements at these positions, lengthened if need be."""
    length = as_size(b, b.MAXIMUM(b.const(source.length), b.const(extent(b, indices))))
    source = _with_room(b, settled(b, source), rows, length)
    assert source.buffer
    extents = source.extents and overwrite_rows(b, source.extents, indices, _extents_of(b, rows))
    rows = _widened(b, rows, source.buffer)
    return with_buffer(b, source, overwrite_rows(b, source.buffer, indices, rows), extents)


def added(b: Builder, first: TensorList, second: TensorList) -> TensorList:
    """The sum of two lists of one length, element by element."""
    first, second = settled(b, first), settled(b, second)
    if first.buffer is None or second.buffer is None:
        return second if first.buffer is None else first
    total = b.ADD(
        _widened(b, first.buffer, second.buffer), _widened(b, second.buffer, first.buffer)
    )
    axes = first.ragged | second.ragged | _differing_axes(first.buffer, second.buffer)
    first, second = padded(b, first, axes), padded(b, second, axes)
    return with_buffer(b, first, total, first.extents and b.MAXIMUM(first.extents, second.extents))


def resized(b: Builder, source: TensorList, length: Size) -> TensorList:
    length = as_size(b, length)
    if source.buffer is None and isinstance(length, int):
        items = {at: item for at, item in source.items.items() if at < length}
        return source._replace(length=length, items=items)
    source = settled(b, source)
    if source.buffer is None:
        return source._replace(length=length)
    buffer = b.slice(source.buffer, 0, 0, length)
    extents = source.extents and b.slice(source.extents, 0, 0, length)
    return _lengthened(b, with_buffer(b, source, buffer, extents), length)


def _written(b: Builder, source: TensorList, at: Size, item: Value, length: Size) -> TensorList:
    row = b.expand(item, 0)
    source = _with_room(b, source, row, length)

    def write(rows: Value | None, row: Value) -> Value:
        return b.DYNAMIC_UPDATE_SLICE(rows, row, b.vector([at, *[0] * (row.rank - 1)]))

    extents = source.extents and write(source.extents, b.expand(b.shape(item), 0))
    return with_buffer(b, source, write(source.buffer, row), extents)


def _with_room(b: Builder, source: TensorList, rows: Value, length: Size) -> TensorList:
    """A settled list at this length, in a buffer that can take these rows."""
    if source.buffer is None:
        return allocated(b, source._replace(length=length), b.dims(rows)[1:])
    if source.buffer.rank != rows.rank:
        raise ConverterError(
            "the list's elements differ in rank, and TFLite can hold them only as one tensor",
            "Reshape them to one rank.",
        )
    wider = _widened(b, source.buffer, rows)
    source = padded(b, source, _differing_axes(source.buffer, rows))
    return _lengthened(b, source._replace(buffer=wider), length)


def _differing_axes(rows: Value, others: Value) -> frozenset[int]:
    pairs = enumerate(zip(rows.shape[1:], others.shape[1:], strict=True))
    return frozenset(axis for axis, (first, second) in pairs if first != second)


def _widened(b: Builder, rows: Value, others: Value) -> Value:
    """The rows, padded to be no smaller than the others."""
    widths: list[tuple[Size, Size]] = [(0, 0)] * rows.rank
    for axis in sorted(_differing_axes(rows, others)):
        held, needed = (b.const(b.dim(each, axis + 1)) for each in (rows, others))
        widths[axis + 1] = (0, as_size(b, b.SUB(b.MAXIMUM(held, needed), held)))
    return pad(b, rows, widths)


def _lengthened(b: Builder, source: TensorList, length: Size) -> TensorList:
    """A list that has a buffer, with unwritten elements added up to this length."""
    assert source.buffer
    if length == source.length:
        return source
    missing = as_size(b, b.SUB(b.const(length), b.const(source.length)))

    def lengthen(rows: Value, filler: Operand) -> Value:
        return b.concat([rows, b.fill([missing, *b.dims(rows)[1:]], filler, rows.dtype)], 0)

    extents = source.extents and lengthen(source.extents, _UNWRITTEN)
    return with_buffer(b, source, lengthen(source.buffer, zero(source.dtype)), extents)


def _row(b: Builder, rows: Value, position: Size) -> Value:
    return b.index(rows, 0, position) if isinstance(position, int) else b.GATHER(rows, position)


def _extents_of(b: Builder, rows: Value) -> Value:
    count, *sizes = b.dims(rows)
    return b.ADD(b.fill([count, len(sizes)], 0, I32), b.vector(sizes))


def _largest(b: Builder, extents: Value) -> Value:
    return b.REDUCE_MAX(pad(b, extents, [(0, 1), (0, 0)]), [0])


def _cropped(b: Builder, source: TensorList, x: Value, sizes: Value) -> Value:
    """One row of the list's buffer, or several, without the padding."""
    stops = as_sizes(b, sizes)
    for axis in sorted(source.ragged):
        x = b.slice(x, axis - len(stops), 0, stops[axis])
    return x


def _zeros(b: Builder, source: TensorList, sizes: Sequence[Size]) -> Value:
    return b.fill(sizes, zero(source.dtype), source.dtype)


def _stated_sizes(b: Builder, source: TensorList, element: Value | None) -> list[Size]:
    """The elements' shape, merged from what the list and its reader state."""
    stated = [as_sizes(b, b.cast(x, I32)) for x in (source.element, element) if x and x.rank == 1]
    columns = [[size for size in column if size != -1] for column in zip(*stated, strict=True)]
    if not stated or not all(columns):
        raise ConverterError(
            "it reads a list that was never written, and whose elements' shape is not stated",
            "Give the TensorArray a full element_shape.",
        )
    return [column[0] for column in columns]
