"""Giving the user's array the type of a model's input."""

from __future__ import annotations

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, DType, Type
from converter.ir.types import STRING, U8, dtype_name
from converter.tflite.elements import as_strings
from converter.tflite.text import strings_type, to_bytes


def takes_text(type: Type) -> bool:
    """As strings, or as their bytes."""
    return type.dtype == STRING or (type.dtype == U8 and type.dims != () and not type.quantization)


def type_given_as(type: Type, given: DType) -> Type:
    """The shape in which an input is given, which for text as bytes has no axis of bytes."""
    is_encoded = given.kind in "OSU" and type.dtype == U8 and takes_text(type)
    return strings_type(type) if is_encoded else type


def converted(key: str, array: Array, type: Type) -> Array:
    """A plain array of the input's type. Only floats may lose precision on the way."""
    dtype, kind = type.dtype, array.dtype.kind
    mismatch = f"the input {key} is {dtype_name(array.dtype)}, but must be {dtype_name(dtype)}"
    if dtype == STRING and kind in "OSU":
        return as_strings(array)
    if kind in "OSU" and takes_text(type):
        return to_bytes(key, array, type)
    if dtype.kind not in "biufc" or kind not in ("biufc" if dtype.kind == "c" else "biuf"):
        raise ConverterError(mismatch)
    if kind in "fc" and np.isnan(array).any():
        raise ConverterError(f"the input {key} holds NaN", "Remove or repair that sample.")
    if kind == "f" and type.quantization:
        from converter.runtime.quantized.affine import quantize

        return quantize(np.array(array, np.float32, order="C"), type.quantization, dtype)
    with np.errstate(all="ignore"):
        result = np.array(array, dtype, order="C")
    may_round = kind in "fc" and dtype.kind in "fc"
    is_kept = np.isinf(result) == np.isinf(array) if may_round else result == array
    if not is_kept.all():
        raise ConverterError(f"{mismatch}, which cannot hold its value {array[~is_kept].flat[0]}")
    return result
