"""The types of StableHLO's values, and the layout of its constants."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from converter import limits
from converter.errors import ConverterError
from converter.frontends.stablehlo.format.cursor import damaged
from converter.ir import Array, Constant, DType, Type, types
from converter.ir.constant import SMALL


class Float8(NamedTuple):
    """The layout of an 8-bit float."""

    mantissa_bits: int
    bias: int
    # Higher codes are NaN, but for the first if it `has_infinity`.
    largest: float
    has_infinity: bool = False
    has_negative_zero: bool = True

    def numbers(self) -> Array:
        """What each of the 256 codes stands for."""
        exponent, fraction = np.divmod(np.arange(128), 2**self.mantissa_bits)
        significand = fraction / 2**self.mantissa_bits + (exponent > 0)
        sizes = np.ldexp(significand, np.maximum(exponent, 1) - self.bias)
        beyond = np.flatnonzero(sizes > self.largest)
        sizes[beyond] = np.nan
        sizes[beyond[: self.has_infinity]] = np.inf
        negative_zero = -0.0 if self.has_negative_zero else np.nan
        return np.array([*sizes, negative_zero, *-sizes[1:]], types.F32)


class Element(NamedTuple):
    """The type of a tensor's elements."""

    name: str
    bits: int
    # What we compute with, which may be wider. None for a type that cannot be converted.
    carrier: DType | None = None
    float8: Float8 | None = None

    @property
    def dtype(self) -> DType:
        if self.carrier is None:
            raise ConverterError(
                f"the data type {self.name} is not supported",
                "Cast to a standard float or integer type before exporting.",
            )
        return self.carrier

    @property
    def is_narrow_integer(self) -> bool:
        return self.bits < 8 and self.dtype.kind in "iu"

    @property
    def itemsize(self) -> int:
        """The bytes that an element takes in a constant."""
        return -(-self.bits // 8)

    def decode(self, data: Array) -> Array:
        """The elements that these bytes hold."""
        if self == BFLOAT16:
            widened: Array = data.view(types.U16).astype(types.U32) << 16
            return widened.view(types.F32)
        if self.float8:
            return np.asarray(self.float8.numbers()[data])
        if self.is_narrow_integer:
            return np.asarray((data << 8 - self.bits).view(self.dtype) >> 8 - self.bits)
        return data.astype(types.BOOL) if self == BOOLEAN else data.view(self.dtype)


def _native(dtype: DType) -> Element:
    return Element(dtype.name, 8 * dtype.itemsize, dtype)


def _float8(name: str, *layout: Any, **specials: bool) -> Element:
    return Element(f"float8_{name}", 8, types.F32, Float8(*layout, **specials))


BOOLEAN = Element("bool", 1, types.BOOL)
BFLOAT16 = Element("bfloat16", 16, types.F32)
_FLOAT32, _FLOAT64 = _native(types.F32), _native(types.F64)
COMPLEX_OF = {_FLOAT32: _native(types.C64), _FLOAT64: _native(types.C128)}
# By the code that the bytecode has for each.
ELEMENTS = {
    0: BOOLEAN,
    2: BFLOAT16,
    3: _native(types.F16),
    4: _FLOAT32,
    5: _FLOAT64,
    6: _float8("e4m3fn", 3, 7, 448),
    7: _float8("e5m2", 2, 15, 57344, has_infinity=True),
    9: Element("index", 64, types.I64),
    10: Element("int4", 4, types.I8),
    11: _native(types.I8),
    12: _native(types.I16),
    13: _native(types.I32),
    14: _native(types.I64),
    15: Element("uint4", 4, types.U8),
    16: _native(types.U8),
    17: _native(types.U16),
    18: _native(types.U32),
    19: _native(types.U64),
    24: Element("quantized", 8),
    27: _float8("e4m3fnuz", 3, 8, 240, has_negative_zero=False),
    28: _float8("e5m2fnuz", 2, 16, 57344, has_negative_zero=False),
    29: _float8("e4m3b11fnuz", 3, 11, 30, has_negative_zero=False),
    30: Element("quantized", 8),
    31: Element("int2", 2, types.I8),
    32: Element("uint2", 2, types.U8),
    34: Element("tensorfloat32", 19),
    35: _float8("e4m3", 3, 7, 240, has_infinity=True),
    36: _float8("e3m4", 4, 3, 15.5, has_infinity=True),
    37: Element("float4_e2m1fn", 4),
    38: Element("float6_e2m3fn", 6),
    39: Element("float6_e3m2fn", 6),
    40: Element("float8_e8m0fnu", 8),
}


class TensorType(NamedTuple):
    element: Element
    # -1 for an unknown size, None for an unknown rank.
    sizes: tuple[int, ...] | None

    @property
    def dtype(self) -> DType:
        return self.element.dtype

    @property
    def declared(self) -> Type:
        return Type.declared(self.dtype, self.sizes)

    @property
    def static_sizes(self) -> tuple[int, ...]:
        if self.sizes is None or -1 in self.sizes:
            raise damaged("a size is unknown where it must be stated")
        return self.sizes


class OtherType(NamedTuple):
    """A type of which only the kind matters."""

    name: str


TOKEN = OtherType("token")
# Of another dialect. Only annotations have such types.
FOREIGN = OtherType("foreign type")
StatedType: TypeAlias = TensorType | Element | OtherType


def dense(type: TensorType, data: Constant) -> Constant:
    """The constant that these bytes hold. It is a scalar where one element stands for all."""
    element, shape = type.element, type.static_sizes
    count = math.prod(shape)
    if data.size == element.itemsize and count != 1 and _is_one_element(element, data):
        shape = ()
    elif math.prod(size or 1 for size in shape) * element.itemsize > limits.MAX_CONSTANT_BYTES:
        raise ConverterError(
            f"a constant of shape {list(shape)} is too large: "
            f"the limit is {limits.MAX_CONSTANT_BYTES // 2**30} GiB",
            "Split it into smaller tensors, or export the model again if it is damaged.",
        )
    is_packed = element == BOOLEAN and count > 1 and bool(shape) and data.size == -(-count // 8)
    if not is_packed and data.size != math.prod(shape) * element.itemsize:
        raise damaged(f"{data.size} bytes are not {count} of {element.name}")

    def load() -> Array:
        stored = data.load()
        if is_packed:
            stored = np.unpackbits(stored, count=count, bitorder="little")
        return element.decode(stored).reshape(shape)

    if math.prod(shape) <= SMALL:
        return Constant.of(load())
    # The bytes are not its parent, or floats would seem to be made of stored 8-bit integers.
    return Constant((element.name, shape, data.key), element.dtype, shape, load)


def _is_one_element(element: Element, data: Constant) -> bool:
    """One byte may also pack up to eight booleans."""
    return element != BOOLEAN or data.load().item() in (0, 0xFF)
