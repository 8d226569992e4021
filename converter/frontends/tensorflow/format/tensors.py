"""TensorFlow's element types, shapes and tensor constants."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from converter import limits
from converter.errors import ConverterError
from converter.frontends.tensorflow.format.protos import Proto, damaged, message_class
from converter.frontends.tensorflow.format.wire import Cursor
from converter.ir import types
from converter.ir.constant import SMALL, Constant
from converter.ir.types import STRING, Array, DType

# -1 for an unknown dimension, None for an unknown rank.
Sizes: TypeAlias = tuple[int, ...] | None


class ElementType(NamedTuple):
    """One of TensorFlow's data types."""

    name: str
    # What we compute with.
    dtype: DType
    # The field of a TensorProto that lists values of this type.
    field: str | None

    @property
    def stored(self) -> DType:
        """The layout of an element in a file."""
        return types.U16 if self.name == "bfloat16" else self.dtype

    def from_bytes(self, data: bytes | Array) -> Array:
        stored = np.frombuffer(data, self.stored)
        if self.name == "bfloat16":
            widened: Array = stored.astype(types.U32) << 16
            return widened.view(types.F32)
        return stored.view(types.U8).astype(types.BOOL) if self.name == "bool" else stored


_ELEMENT_TYPES = {
    "DT_FLOAT": ElementType("float32", types.F32, "float_val"),
    "DT_DOUBLE": ElementType("float64", types.F64, "double_val"),
    "DT_HALF": ElementType("float16", types.F16, "half_val"),
    "DT_BFLOAT16": ElementType("bfloat16", types.F32, "half_val"),
    "DT_COMPLEX64": ElementType("complex64", types.C64, "scomplex_val"),
    "DT_COMPLEX128": ElementType("complex128", types.C128, "dcomplex_val"),
    "DT_INT8": ElementType("int8", types.I8, "int_val"),
    "DT_INT16": ElementType("int16", types.I16, "int_val"),
    "DT_INT32": ElementType("int32", types.I32, "int_val"),
    "DT_INT64": ElementType("int64", types.I64, "int64_val"),
    "DT_UINT8": ElementType("uint8", types.U8, "int_val"),
    "DT_UINT16": ElementType("uint16", types.U16, "int_val"),
    "DT_UINT32": ElementType("uint32", types.U32, "uint32_val"),
    "DT_UINT64": ElementType("uint64", types.U64, "uint64_val"),
    "DT_QINT8": ElementType("qint8", types.I8, "int_val"),
    "DT_QINT16": ElementType("qint16", types.I16, "int_val"),
    "DT_QINT32": ElementType("qint32", types.I32, "int_val"),
    "DT_QUINT8": ElementType("quint8", types.U8, "int_val"),
    "DT_QUINT16": ElementType("quint16", types.U16, "int_val"),
    "DT_BOOL": ElementType("bool", types.BOOL, "bool_val"),
    "DT_STRING": ElementType("string", STRING, "string_val"),
    "DT_RESOURCE": ElementType("resource", types.RESOURCE, None),
    "DT_VARIANT": ElementType("variant", types.VARIANT, None),
}
_DATA_TYPE = message_class("TensorProto").DESCRIPTOR.fields_by_name["dtype"].enum_type
_ENUM_NAMES = {value.number: value.name.removesuffix("_REF") for value in _DATA_TYPE.values}


def type_name(number: int) -> str:
    """The name of any value of the DataType enum, also of those that we cannot compute with."""
    name = _ENUM_NAMES.get(number, f"number {number}")
    return _ELEMENT_TYPES[name].name if name in _ELEMENT_TYPES else name.removeprefix("DT_").lower()


def element_type(number: int) -> ElementType:
    """A value of the DataType enum. A reference type is the type that it refers to."""
    element = _ELEMENT_TYPES.get(_ENUM_NAMES.get(number, ""))
    if element is None:
        raise ConverterError(
            f"the data type {type_name(number)} is not supported",
            "Cast to a standard float or integer type before exporting.",
        )
    return element


def decode_shape(shape: Proto) -> Sizes:
    if shape.unknown_rank:
        return None
    if len(dims := shape.dim) > limits.MAX_RANK:
        raise ConverterError(f"a rank of {len(dims)} exceeds the limit of {limits.MAX_RANK}")
    return tuple([max(dim.size, -1) for dim in dims[:]])


def data_shape(shape: Sizes, dtype: DType, what: str) -> tuple[int, ...]:
    """The shape of stored data, which must be fully known and within the limit."""
    if shape is None or any(size < 0 for size in shape):
        raise damaged(what, "its shape is not fully known")
    # NumPy refuses absurd dimensions even where another is zero.
    if math.prod(size or 1 for size in shape) * dtype.itemsize > limits.MAX_CONSTANT_BYTES:
        raise ConverterError(
            f"{what} of shape {list(shape)} is too large: "
            f"the limit is {limits.MAX_CONSTANT_BYTES // 2**30} GiB",
            "Split it into smaller tensors, or export the model again if it is damaged.",
        )
    return shape


def string_array(strings: Sequence[bytes]) -> Array:
    return np.fromiter(strings, STRING, len(strings))


def decode_tensor(tensor: Proto) -> Constant:
    element = element_type(tensor.dtype)
    if element.field is None:
        raise ConverterError(
            f"a constant of type {element.name} is not supported",
            "Build the value inside the exported function rather than capturing it.",
        )
    shape = data_shape(decode_shape(tensor.tensor_shape), element.dtype, "a constant")
    size = math.prod(shape)
    if size and (content := tensor.tensor_content):
        values = _packed_values(content, element, size)
    else:
        values = _listed_values(getattr(tensor, element.field)[:], element)[:size]
    return Constant.of(values.reshape(shape)) if values.size == size else _padded(values, shape)


def _packed_values(content: bytes, element: ElementType, size: int) -> Array:
    if element.dtype == STRING:
        cursor = Cursor(content, "a constant")
        lengths = [cursor.varint() for _ in range(size)]
        return string_array([cursor.take(length) for length in lengths])
    if len(content) != size * element.stored.itemsize:
        raise damaged("a constant", f"{len(content)} bytes are not {size} of {element.name}")
    return element.from_bytes(content)


def _listed_values(values: Sequence[Proto], element: ElementType) -> Array:
    if element.dtype == STRING:
        return string_array(values)
    if element.field == "half_val":
        return element.from_bytes(np.array(values, types.I32).astype(types.U16).tobytes())
    if element.field == "int_val":
        return np.array(values, types.I32).astype(element.dtype)
    if element.dtype.kind == "c":
        if len(values) % 2:
            raise damaged("a constant", "a complex number lacks its imaginary part")
        return np.array(values, np.finfo(element.dtype).dtype).view(element.dtype)
    return np.array(values, element.dtype)


def _padded(values: Array, shape: tuple[int, ...]) -> Constant:
    """A constant with fewer values than elements: the last repeats, and none means zeros."""
    dtype = values.dtype
    last = values[-1:] if values.size else np.array([b"" if dtype == STRING else 0], dtype)

    def load() -> Array:
        array = last.repeat(math.prod(shape))
        array[: values.size] = values
        return array.reshape(shape)

    if math.prod(shape) <= SMALL:
        return Constant.of(load())
    return Constant(("padded", Constant.of(values).key, shape), dtype, shape, load)
