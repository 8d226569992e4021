"""Holding a tensor list in plain tensors: its elements one by one, or one buffer of them all."""

from __future__ import annotations

from collections.abc import Sequence

from converter.errors import ConverterError
from converter.ir import Shape, Sym, Value
from converter.ir.types import I32
from converter.legalize.edges import TensorList
from converter.legalize.tensors.idioms import as_size, as_sizes, zero
from converter.rewrite.builder import Builder, Size


def from_tensor(b: Builder, x: Value, grows: bool = False) -> TensorList:
    return TensorList(x.dtype, b.dim(x, 0), buffer=x, grows=grows)


def with_buffer(b: Builder, source: TensorList, buffer: Value) -> TensorList:
    """The list whose elements are all the rows of this buffer."""
    return source._replace(buffer=buffer, length=b.dim(buffer, 0), items={}, may_be_bare=False)


def allocated(b: Builder, source: TensorList, sizes: Sequence[Size]) -> TensorList:
    """An unwritten list, as a buffer of zeros."""
    return with_buffer(b, source, _zeros(b, source, [source.length, *sizes]))


def bare(b: Builder, source: TensorList, element: Shape) -> TensorList:
    """An unwritten list, as a buffer without rows. Its other unknown sizes are arbitrary."""
    sizes = [1 if isinstance(dim, Sym) else dim for dim in element]
    return source._replace(buffer=_zeros(b, source, [0, *sizes]), may_be_bare=True)


def settled(b: Builder, source: TensorList) -> TensorList:
    """The list with its written elements in a buffer, so that control flow can pass it on."""
    if not source.items:
        return source
    assert isinstance(source.length, int)
    first = next(iter(source.items.values()))
    if not all(item.type.admits(first.type) for item in source.items.values()):
        raise ragged()
    rows = [
        source.items.get(at) or b.fill_like(first, zero(source.dtype))
        for at in range(source.length)
    ]
    return with_buffer(b, source, b.stack(rows) if len(rows) > 1 else b.expand(first, 0))


def stacked(b: Builder, source: TensorList, element: Value | None = None) -> Value:
    """All the elements as one tensor. `element` is their shape, in case none was written."""
    source = settled(b, source)
    if source.buffer is None:
        return _zeros(b, source, [source.length, *_stated_sizes(b, source, element)])
    if source.may_be_bare:
        return _lengthened(b, source, source.buffer, source.length)
    return source.buffer


def get(b: Builder, source: TensorList, index: Value, element: Value | None = None) -> Value:
    position = as_size(b, index)
    if isinstance(position, int) and position in source.items:
        return source.items[position]
    if source.buffer is None and not source.items:
        return _zeros(b, source, _stated_sizes(b, source, element))
    rows = stacked(b, source)
    return b.index(rows, 0, position) if isinstance(position, int) else b.GATHER(rows, position)


def put(b: Builder, source: TensorList, index: Size, item: Value, grows: bool) -> TensorList:
    position, length = as_size(b, index), source.length
    if grows:
        length = as_size(b, b.MAXIMUM(b.const(length), b.ADD(b.const(position), 1)))
    if isinstance(position, int) and isinstance(length, int):
        if not 0 <= position < length:
            raise ConverterError(f"it writes element {position} of a list of {length}")
        if source.buffer is None or length == 1:
            items = {**source.items, position: item}
            return source._replace(length=length, buffer=None, items=items, may_be_bare=False)
    source, rows, row = _fitted(b, settled(b, source), item)
    if grows or source.may_be_bare:
        rows = _lengthened(b, source, rows, length)
    start = b.vector([position, *[0] * item.rank])
    return with_buffer(b, source, b.DYNAMIC_UPDATE_SLICE(rows, row, start))


def append(b: Builder, source: TensorList, item: Value) -> TensorList:
    if source.buffer is None and isinstance(source.length, int):
        return put(b, source, source.length, item, grows=True)
    source, rows, row = _fitted(b, source, item)
    if source.may_be_bare:
        rows = _lengthened(b, source, rows, source.length)
    return with_buffer(b, source, b.concat([rows, row], 0))


def resized(b: Builder, source: TensorList, length: Size) -> TensorList:
    length = as_size(b, length)
    if source.buffer is None and (isinstance(length, int) or not source.items):
        items = {
            at: item for at, item in source.items.items() if isinstance(length, int) and at < length
        }
        return source._replace(length=length, items=items)
    rows = b.slice(stacked(b, source), 0, 0, length)
    return with_buffer(b, source, _lengthened(b, source, rows, length))


def ragged() -> ConverterError:
    return ConverterError(
        "the list's elements may differ in shape, and TFLite can hold them only as one tensor",
        "Pad them to one shape, or grow a tensor with tf.concat instead of a list.",
    )


def _fitted(b: Builder, source: TensorList, item: Value) -> tuple[TensorList, Value, Value]:
    """The list, its buffer with rows of the item's shape, and the item as one such row."""
    if item.dtype != source.dtype:
        raise ConverterError(f"it writes {item.type} to a list of another type")
    row, rows = b.expand(item, 0), source.buffer
    if rows is None:
        return source, _zeros(b, source, [source.length, *b.dims(item)]), row
    if rows.shape[1:] == item.shape:
        return source, rows, row
    if not rows.type.with_shape(rows.shape[1:]).admits(item.type):
        raise ragged()
    # Where the shapes do differ, these reshapes fail at run time rather than lose elements.
    if source.may_be_bare:
        rows = b.RESHAPE(rows, b.vector([b.dim(rows, 0), *b.dims(item)]))
    else:
        row = b.RESHAPE(item, b.vector([1, *b.dims(rows)[1:]]))
    return source._replace(may_be_ragged=True), rows, row


def _lengthened(b: Builder, source: TensorList, rows: Value, length: Size) -> Value:
    missing = as_size(b, b.SUB(b.const(length), b.const(b.dim(rows, 0))))
    return b.concat([rows, _zeros(b, source, [missing, *b.dims(rows)[1:]])], 0)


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
