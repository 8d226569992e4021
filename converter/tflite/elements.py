"""How the file names element types, and how it stores those that NumPy holds differently."""

from __future__ import annotations

import itertools
import struct

import numpy as np

from converter._schema.tflite import ENUMS
from converter.errors import ConverterError
from converter.ir import Array, DType, types
from converter.tflite.decoder import damaged

_CODES = {name.lower(): code for code, name in enumerate(ENUMS["TensorType"])}
_HELD = (
    *(types.BOOL, types.F16, types.F32, types.F64, types.C64, types.C128),
    *(types.I8, types.I16, types.I32, types.I64, types.U8, types.U16, types.U32, types.U64),
    *(types.STRING, types.RESOURCE, types.VARIANT),
)
# Each dtype's value of the schema's TensorType.
TYPE_CODES: dict[DType, int] = {dtype: _CODES[types.dtype_name(dtype)] for dtype in _HELD}
INT4 = _CODES["int4"]
_DTYPES = {code: dtype for dtype, code in TYPE_CODES.items()} | {INT4: types.I8}
# The types of which a byte holds several elements.
PACKED_BITS = {INT4: 4, _CODES["uint4"]: 4, _CODES["int2"]: 2}


def dtype_of(code: int) -> DType:
    """A type that nothing here computes with is a record of its name, and has no type code."""
    if code in _DTYPES:
        return _DTYPES[code]
    if code < 0:
        raise damaged(f"the element type {code} is negative")
    name = next((name for name in _CODES if _CODES[name] == code), f"type{code}")
    return np.dtype([(name, np.uint16 if name == "bfloat16" else np.uint8)])


def code_of(dtype: DType) -> int | None:
    """None for a type whose elements cannot even be copied."""
    code = TYPE_CODES.get(dtype, _CODES.get(types.dtype_name(dtype)))
    return None if code in PACKED_BITS else code


def pack_int4(values: Array) -> Array:
    """Two values to a byte, the first in the low half."""
    flat = values.reshape(-1).view(np.uint8)
    packed: Array = flat[0::2] & 0x0F
    packed[: flat.size // 2] |= flat[1::2] << 4
    return packed


def unpack_int4(packed: Array, count: int) -> Array:
    signed = packed.view(np.int8)
    return np.stack([signed << 4 >> 4, signed >> 4], axis=-1).reshape(-1)[:count]


def pack_strings(strings: Array) -> bytes:
    """The count, where each string starts and the last ends, and then their bytes."""
    items = strings.reshape(-1).tolist()
    offsets = np.cumsum([4 * (len(items) + 2), *map(len, items)])
    return b"".join([struct.pack(f"<{len(items) + 2}i", len(items), *offsets), *items])


def unpack_strings(data: bytes, count: int) -> Array:
    if len(data) < 4 * (count + 2) or struct.unpack_from("<i", data) != (count,):
        raise ConverterError(f"its buffer does not hold the {count} strings that its shape needs")
    offsets = struct.unpack_from(f"<{count + 1}i", data, 4)
    spans = list(itertools.pairwise(offsets))
    if not all(0 <= start <= end <= len(data) for start, end in spans):
        raise ConverterError("the offset of a string in its buffer is out of range")
    return np.array([data[start:end] for start, end in spans], types.STRING)


def as_strings(array: Array) -> Array:
    """An array of bytes objects, from one of text or bytes in any of NumPy's forms."""
    try:
        items = [x.encode() if isinstance(x, str) else x for x in array.ravel().tolist()]
    # NumPy stores any number as a character, and raises SystemError for one beyond Unicode.
    except (UnicodeError, SystemError):
        raise ConverterError("it holds text that is not valid Unicode") from None
    if others := [item for item in items if not isinstance(item, bytes)]:
        raise ConverterError(f"it holds a {type(others[0]).__name__} where strings are expected")
    return np.array(items, types.STRING).reshape(array.shape)
