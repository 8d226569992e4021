"""Element types, quantization parameters and tensor types."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from converter.errors import ConverterError
from converter.ir.dims import Dim, Shape, Sym, static_size

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
DType: TypeAlias = "np.dtype[Any]"

BOOL: DType = np.dtype(np.bool_)
F16: DType = np.dtype(np.float16)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)
I8: DType = np.dtype(np.int8)
I16: DType = np.dtype(np.int16)
I32: DType = np.dtype(np.int32)
I64: DType = np.dtype(np.int64)
U8: DType = np.dtype(np.uint8)
U16: DType = np.dtype(np.uint16)
U32: DType = np.dtype(np.uint32)
U64: DType = np.dtype(np.uint64)
C64: DType = np.dtype(np.complex64)
C128: DType = np.dtype(np.complex128)
# Each element is a bytes object.
STRING: DType = np.dtype(object)
# NumPy has no such types, so two distinct records stand in for them.
RESOURCE: DType = np.dtype([("resource", np.int32)])
VARIANT: DType = np.dtype([("variant", np.int32)])


@functools.cache
def dtype_name(dtype: DType) -> str:
    """A type that NumPy lacks is a record, whose one field has the type's name."""
    return dtype.names[0] if dtype.names else "string" if dtype == STRING else dtype.name


class Quantization(NamedTuple):
    """real = scale * (stored - zero point), for the tensor, each index of `axis`, or each block."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0
    # 4 for values that are packed two to a byte in the file. In memory they are int8.
    bits: int | None = None
    # Consecutive elements of the last axis that share a scale. Scales are then in row-major order.
    block_size: int | None = None


class Type(NamedTuple):
    """What is known of a tensor before it is computed."""

    dtype: DType
    # None where even the rank is unknown.
    dims: Shape | None
    quantization: Quantization | None = None

    @classmethod
    def declared(cls, dtype: DType, sizes: Iterable[int | None] | None) -> Type:
        """From sizes as files state them: each None or -1 is a new unknown."""
        if sizes is None:
            return cls(dtype, None)
        return cls(dtype, tuple(Sym() if n is None or n < 0 else int(n) for n in sizes))

    @property
    def shape(self) -> Shape:
        if self.dims is None:
            raise ConverterError(
                "the rank of a tensor is unknown", "Give the input's shape with --input-shape."
            )
        return self.dims

    @property
    def sizes(self) -> tuple[int, ...] | None:
        """The dimensions with -1 for each unknown one."""
        if self.dims is None:
            return None
        return tuple([-1 if isinstance(dim, Sym) else dim for dim in self.dims])

    @property
    def size(self) -> int | None:
        return None if self.dims is None else static_size(self.dims)

    @property
    def is_static(self) -> bool:
        return self.dims is not None and Sym not in map(type, self.dims)

    def with_shape(self, dims: Iterable[Dim] | None) -> Type:
        return Type(self.dtype, None if dims is None else tuple(dims), self.quantization)

    def with_dtype(self, dtype: DType) -> Type:
        return Type(dtype, self.dims)

    def refined(self, dims: Shape | None) -> Type:
        """With the rank and the fixed sizes of another shape that the same tensor has."""
        if self.dims is None or dims is None or self.dims == dims:
            return self.with_shape(self.dims if dims is None else dims)
        pairs = zip(self.dims, dims, strict=True)
        return self.with_shape(mine if isinstance(dim, Sym) else dim for mine, dim in pairs)

    def narrowed(self, sizes: Iterable[int | None] | None) -> Type:
        """With what sizes as files state them add. Sizes that contradict it are misstated."""
        stated = Type.declared(self.dtype, sizes)
        return self.refined(stated.dims) if self.admits(stated) else self

    def admits(self, other: Type) -> bool:
        """Whether one tensor could have both types."""
        if self.dtype != other.dtype:
            return False
        if self.dims is None or other.dims is None or self.dims == other.dims:
            return True
        return len(self.dims) == len(other.dims) and all(
            mine == theirs or isinstance(mine, Sym) or isinstance(theirs, Sym)
            for mine, theirs in zip(self.dims, other.dims, strict=True)
        )

    def __str__(self) -> str:
        sizes = self.sizes
        dims = "*" if sizes is None else ",".join("?" if n < 0 else str(n) for n in sizes)
        return f"{dtype_name(self.dtype)}[{dims}]"
