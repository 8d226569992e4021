"""TensorFlow 1's tensor arrays. Their flow edge carries the list, and their handle nothing."""

from __future__ import annotations

from converter.frontends.tensorflow.lowering.edges import Edge, TensorList
from converter.frontends.tensorflow.lowering.flow import lists, storage
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import DType, Value
from converter.rewrite.builder import Builder


@lowers(
    "TensorArrayV3",
    limits=lists.EQUAL_RANKS,
    ignores="clear_after_read identical_element_shapes tensor_array_name",
    takes_handles=True,
)
def create(
    b: Builder,
    size: Value,
    *,
    dtype: DType,
    element_shape: tuple[int, ...] | None,
    dynamic_size: bool,
) -> tuple[Value, TensorList]:
    element = b.const(-1 if element_shape is None else element_shape)
    return b.const(0), lists.reserve(b, element, size, element_dtype=dtype)._replace(
        grows=dynamic_size
    )


@lowers("TensorArraySizeV3", takes_handles=True)
def size(b: Builder, handle: Edge, flow: TensorList) -> Value:
    return lists.length(b, flow)


@lowers("TensorArrayReadV3", takes_handles=True)
def read(b: Builder, handle: Edge, index: Value, flow: TensorList) -> Value:
    return storage.get(b, flow, index)


@lowers("TensorArrayWriteV3", takes_handles=True)
def write(b: Builder, handle: Edge, index: Value, item: Value, flow: TensorList) -> TensorList:
    return storage.put(b, flow, index, item, flow.grows)


@lowers("TensorArrayGatherV3", takes_handles=True)
def gather(
    b: Builder,
    handle: Edge,
    indices: Value,
    flow: TensorList,
    *,
    element_shape: tuple[int, ...] | None,
) -> Value:
    return lists.gather(b, flow, indices, None if element_shape is None else b.const(element_shape))


@lowers("TensorArrayScatterV3", takes_handles=True)
def scatter(b: Builder, handle: Edge, indices: Value, rows: Value, flow: TensorList) -> TensorList:
    return lists.scatter_into(b, flow, rows, indices)


@lowers("TensorArrayConcatV3", ignores="element_shape_except0", takes_handles=True)
def concat(b: Builder, handle: Edge, flow: TensorList) -> tuple[Value, Value]:
    return lists.concat(b, flow)


@lowers("TensorArraySplitV3", takes_handles=True)
def split(b: Builder, handle: Edge, x: Value, lengths: Value, flow: TensorList) -> TensorList:
    return lists.split(b, x, flow.element, lengths)._replace(grows=flow.grows)
