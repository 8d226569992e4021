"""Tensor lists, and the optional values that the gradient of a condition keeps."""

from __future__ import annotations

import functools

from converter.compose.indexing import true_positions
from converter.compose.layout import flatten, merge_leading, pad
from converter.compose.sizes import as_size
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.edges import TensorList
from converter.frontends.tensorflow.lowering.flow import storage
from converter.frontends.tensorflow.lowering.registry import lowers, lowers_on_lists
from converter.ir import DType, Value
from converter.ir.types import I32, I64, VARIANT
from converter.rewrite.builder import Builder, Size

EQUAL_RANKS = "Elements that a loop or a branch writes must have one rank."


def nested() -> ConverterError:
    return ConverterError(
        "its elements are lists, which TFLite cannot hold",
        "Collect padded tensors instead. If the model takes the gradient of a loop, "
        "unroll the loops inside it and write its conditions with tf.where.",
    )


@lowers("TensorListReserve", limits=EQUAL_RANKS, takes_handles=True)
def reserve(b: Builder, element: Value, length: Size, *, element_dtype: DType) -> TensorList:
    return TensorList(element_dtype, as_size(b, length), element)


@lowers("EmptyTensorList", limits=EQUAL_RANKS, takes_handles=True)
def empty(b: Builder, element: Value, most: Value, *, element_dtype: DType) -> TensorList:
    return reserve(b, element, 0, element_dtype=element_dtype)


@lowers("TensorListFromTensor")
def from_tensor(b: Builder, x: Value, element: Value) -> TensorList:
    return storage.from_tensor(b, x)


@lowers("TensorListLength", takes_handles=True)
def length(b: Builder, source: TensorList) -> Value:
    return b.const(source.length)


@lowers("TensorListElementShape", takes_handles=True)
def element_shape(b: Builder, source: TensorList, *, shape_type: DType) -> Value:
    if source.element is not None:
        return b.cast(source.element, shape_type)
    return b.cast(b.vector(b.dims(storage.stacked(b, source))[1:]), shape_type)


@lowers("TensorListGetItem", takes_handles=True)
def get_item(b: Builder, source: TensorList, index: Value, element: Value) -> Value | TensorList:
    if source.row_lengths is None:
        return storage.get(b, source, index, element)
    items = (storage.get(b, level, index) for level in source.levels)
    return TensorList.of_ragged([storage.single(item) for item in items])


@lowers("TensorListSetItem", takes_handles=True)
def set_item(
    b: Builder,
    source: TensorList,
    index: Value,
    item: Value | TensorList,
    *,
    resize_if_index_out_of_bounds: bool,
) -> TensorList:
    return _put(b, source, index, item, resize_if_index_out_of_bounds)


def _put(
    b: Builder, source: TensorList, index: Size, item: Value | TensorList, grows: bool
) -> TensorList:
    if isinstance(item, Value):
        return storage.put(b, source, index, item, grows)
    if item.row_lengths is None:
        raise nested()
    pairs = zip(source.levels_like(item), item.levels, strict=True)
    return TensorList.of_ragged(
        [_put(b, level, index, storage.get(b, part, b.const(0)), grows) for level, part in pairs]
    )


@lowers("TensorListPushBack", takes_handles=True)
def push_back(b: Builder, source: TensorList, item: Value | TensorList) -> TensorList:
    return _put(b, source, source.length, item, grows=True)


@lowers("TensorListPopBack", takes_handles=True)
def pop_back(b: Builder, source: TensorList, element: Value) -> tuple[TensorList, Value]:
    last = b.SUB(b.const(source.length), 1)
    return storage.resized(b, source, last), storage.get(b, source, last, element)


@lowers("TensorListResize", takes_handles=True)
def resize(b: Builder, source: TensorList, size: Value) -> TensorList:
    return storage.resized(b, source, size)


@lowers("TensorListStack", ignores="num_elements", takes_handles=True)
def stack(b: Builder, source: TensorList, element: Value) -> Value | TensorList:
    return storage.stacked(b, source, element) if source.row_lengths is None else source


@lowers("TensorListGather", takes_handles=True)
def gather(b: Builder, source: TensorList, indices: Value, element: Value | None) -> Value:
    return storage.gathered(b, source, indices, element)


@lowers("TensorListScatterIntoExistingList", takes_handles=True)
def scatter_into(b: Builder, source: TensorList, rows: Value, indices: Value) -> TensorList:
    is_unwritten = source.buffer is None and not source.items
    if is_unwritten and _counts_rows(indices, rows) and _fits_within(b, source, rows):
        return storage.with_buffer(b, source, rows, None)
    return storage.scattered(b, source, b.cast(indices, I32), rows)


def _counts_rows(indices: Value, rows: Value) -> bool:
    """Whether the indices are 0, 1, 2 and so on, as `unstack` makes them."""
    if indices.constant:
        return indices.ints() == list(range(indices.constant.size))
    node = indices.producer
    bounds = (
        [x.constant and x.ints() for x in node.operands[::2]] if node and node.op == "RANGE" else []
    )
    return bounds == [[0], [1]] and indices.shape[0] == rows.shape[0]


def _fits_within(b: Builder, source: TensorList, rows: Value) -> bool:
    return bool(b.const(source.length).elements().item() in (0, rows.shape[0]))


@lowers("TensorListScatter", "TensorListScatterV2")
def scatter(
    b: Builder, rows: Value, indices: Value, element: Value, size: Size = 0, *, element_dtype: DType
) -> TensorList:
    least = b.MAXIMUM(b.const(size), 0)
    return scatter_into(b, reserve(b, element, least, element_dtype=element_dtype), rows, indices)


@lowers("TensorListConcat", "TensorListConcatV2", ignores="element_shape", takes_handles=True)
def concat(b: Builder, source: TensorList, *_: Value) -> tuple[Value, Value]:
    """The elements joined along their first axis, and how long each is."""
    if source.items and len(source.items) == source.length:
        items = [source.items[at] for at in sorted(source.items)]
        return b.concat(items, 0), b.cast(b.vector([b.dim(item, 0) for item in items]), I64)
    source = storage.settled(b, source)
    rows, lengths = storage.stacked(b, source), b.index(storage.shapes(b, source), 1, 0)
    joined = merge_leading(b, rows, 2)
    if 0 in source.ragged:
        is_held = b.LESS(b.iota(b.dim(rows, 1)), b.expand(lengths, 1))
        joined = b.GATHER(joined, true_positions(b, flatten(b, is_held)))
    return joined, b.cast(lengths, I64)


@lowers("TensorListSplit")
def split(b: Builder, x: Value, element: Value | None, lengths: Value) -> TensorList:
    if lengths.constant:
        sizes = lengths.ints()
        parts = b.emit_all("SPLIT_V", x, sizes, 0, num_splits=len(sizes))
        return TensorList(x.dtype, len(sizes), element, dict(enumerate(parts)))
    column = b.expand(b.cast(lengths, I32), 1)
    longest = b.REDUCE_MAX(pad(b, column, [(0, 1), (0, 0)]), [0, 1])
    positions = b.ADD(b.CUMSUM(column, 0, exclusive=True), b.iota(longest))
    rows = b.GATHER(x, b.MINIMUM(positions, b.SUB(b.const(b.dim(x, 0)), 1)))
    extents = b.ADD(pad(b, column, [(0, 0), (0, x.rank - 1)]), b.vector([0, *b.dims(x)[1:]]))
    return storage.from_tensor(b, rows)._replace(ragged=frozenset([0]), extents=extents)


@lowers_on_lists("ZerosLike")
def zeros_like(b: Builder, source: TensorList) -> TensorList:
    items = {at: b.fill_like(item, 0) for at, item in source.items.items()}
    return source._replace(items=items, buffer=source.buffer and b.fill_like(source.buffer, 0))


@lowers_on_lists("AddN")
def add(b: Builder, *sources: TensorList) -> TensorList:
    return functools.reduce(functools.partial(storage.added, b), sources)


@lowers("OptionalFromValue", limits="It holds one tensor.", takes_handles=True)
def optional(b: Builder, *values: Value | TensorList) -> TensorList:
    """One that holds a list, or another optional value, is that list."""
    if len(values) != 1:
        raise ConverterError(f"an optional value holds {len(values)} tensors rather than one")
    [value] = values
    return value if isinstance(value, TensorList) else storage.single(value)


@lowers("OptionalNone")
def no_value(b: Builder) -> TensorList:
    return TensorList(VARIANT, 0)


@lowers("OptionalHasValue", takes_handles=True)
def has_value(b: Builder, source: TensorList) -> Value:
    return b.GREATER(b.const(source.length), 0)


@lowers("OptionalGetValue", takes_handles=True)
def value_of(b: Builder, source: TensorList, *, output_types: list[DType]) -> Value | TensorList:
    return source if output_types == [VARIANT] else storage.get(b, source, b.const(0))
