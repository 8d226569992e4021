"""The emitter, with the idioms for shapes and layouts that every stage needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from converter.ir import DType, Sym, Type, Value
from converter.ir.dims import normalize_axis
from converter.ir.types import I32
from converter.rewrite.emitter import Emitter, Operand

# A size or index: a number, or an integer scalar that is computed at run time.
Size: TypeAlias = "int | Value"


class Builder(Emitter):
    """Each idiom works with dynamic dimensions, and emits nothing where it would do nothing."""

    def cast(self, x: Value, dtype: DType) -> Value:
        if x.dtype == dtype:
            return x
        return self.CAST(x, in_data_type=x.dtype, out_data_type=dtype)

    def bitcast(self, x: Value, dtype: DType) -> Value:
        """The same bytes as another type. A last axis comes or goes where the widths differ."""
        dims = x.type.dims
        if dims is not None and dtype.itemsize != x.dtype.itemsize:
            parts = x.dtype.itemsize // dtype.itemsize
            dims = (*dims, parts) if parts else dims[:-1]
        return x if x.dtype == dtype else self.BITCAST(x, out=Type(dtype, dims))

    def shape(self, x: Value) -> Value:
        return self.SHAPE(x, out_type=I32)

    def dim(self, x: Value, axis: int) -> Size:
        if x.type.dims is None:
            return self.index(self.shape(x), 0, axis)
        axis = normalize_axis(axis, x.rank)
        size = x.shape[axis]
        return self.index(self.shape(x), 0, axis) if isinstance(size, Sym) else size

    def dims(self, x: Value) -> list[Size]:
        return [self.dim(x, axis) for axis in range(x.rank)]

    def product(self, sizes: Sequence[Size]) -> Size:
        result: Size = 1
        for size in sizes:
            if isinstance(result, Value) or isinstance(size, Value):
                result = size if result == 1 else self.MUL(result, size)
            else:
                result *= size
        return result

    def vector(self, sizes: Sequence[Size] | Value) -> Value:
        """Sizes as one int32 tensor."""
        if isinstance(sizes, Value):
            return self.cast(sizes, I32)
        if not any(isinstance(size, Value) for size in sizes):
            return self.const(sizes, I32)
        return self.stack([self.cast(self.const(size, I32), I32) for size in sizes])

    def reshape(self, x: Value, sizes: Sequence[Size] | Value) -> Value:
        if not isinstance(sizes, Value) and tuple(sizes) == x.type.dims:
            return x
        target = self.vector(sizes)
        result = self.RESHAPE(x, target)
        if result.type == x.type:
            return x
        known = result.type.sizes
        if not target.constant and known is not None and known.count(-1) <= 1 and 0 not in known:
            # A constant target frees the runtime from computing it, and lets delegates take the op.
            return self.RESHAPE(x, known, out=result.type)
        return result

    def expand(self, x: Value, axis: int) -> Value:
        """Insert an axis of size 1."""
        return self.EXPAND_DIMS(x, axis)

    def squeeze(self, x: Value, *axes: int) -> Value:
        """Remove these axes, which have size 1."""
        dropped = tuple(normalize_axis(axis, x.rank) for axis in axes)
        return self.SQUEEZE(x, squeeze_dims=dropped) if axes else x

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        return x if list(order) == list(range(len(order))) else self.TRANSPOSE(x, list(order))

    def move_axis(self, x: Value, source: int, destination: int) -> Value:
        order = list(range(x.rank))
        moved = order.pop(normalize_axis(source, x.rank))
        order.insert(normalize_axis(destination, x.rank), moved)
        return self.transpose(x, order)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        axis = normalize_axis(axis, parts[0].rank)
        filled = [part for part in parts if part.shape[axis] != 0] or parts[:1]
        return filled[0] if len(filled) == 1 else self.CONCATENATION(*filled, axis=axis)

    def stack(self, parts: Sequence[Operand], axis: int = 0) -> Value:
        return self.PACK(*parts, values_count=len(parts), axis=axis)

    def slice(
        self, x: Value, axis: int, start: Size | None, stop: Size | None, step: int = 1
    ) -> Value:
        """`x[start:stop:step]` along one axis."""
        axis = normalize_axis(axis, x.rank)
        if start in (0, None) and step == 1 and (stop is None or stop == x.shape[axis]):
            return x
        return self._along(x, axis, start, stop, step)

    def index(self, x: Value, axis: int, position: int) -> Value:
        """`x[position]` along one axis, which the result lacks."""
        axis = normalize_axis(axis, x.rank)
        return self._along(x, axis, position, position + 1, 1, shrink_axis_mask=1 << axis)

    def _along(
        self, x: Value, axis: int, start: Size | None, stop: Size | None, step: int, **options: int
    ) -> Value:
        """A strided slice that leaves the other axes whole."""
        begin, end, strides = (
            self.vector([bound if each == axis else elsewhere for each in range(x.rank)])
            for bound, elsewhere in ((start or 0, 0), (stop or 0, 0), (step, 1))
        )
        others = 2**x.rank - 1 - (1 << axis)
        options["begin_mask"] = others | (start is None) << axis
        options["end_mask"] = others | (stop is None) << axis
        return self.STRIDED_SLICE(x, begin, end, strides, **options)

    def fill(self, sizes: Sequence[Size] | Value, element: Operand, dtype: DType) -> Value:
        return self.FILL(self.vector(sizes), self.const(element, dtype))

    def fill_like(self, x: Value, element: Operand) -> Value:
        return self.fill(self.shape(x), element, x.dtype)

    def broadcast_to(self, x: Value, sizes: Sequence[Size] | Value) -> Value:
        result = self.BROADCAST_TO(x, self.vector(sizes))
        return x if result.type == x.type else result

    def iota(self, count: Size) -> Value:
        """0, 1, ... up to but without `count`, as int32."""
        zero, one = np.int32(0), np.int32(1)
        return self.RANGE(zero, self.cast(self.const(count, I32), I32), one)

    def where(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        return self.SELECT_V2(condition, if_true, if_false)

    def polynomial(self, x: Value, coefficients: Sequence[float]) -> Value:
        """The polynomial whose coefficients run from the constant term up."""
        result = self.MUL(x, coefficients[-1])
        for coefficient in reversed(coefficients[1:-1]):
            result = self.MUL(self.ADD(result, coefficient), x)
        return self.ADD(result, coefficients[0])
