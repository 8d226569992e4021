"""Complex numbers, of which LiteRT can only take the parts."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from converter.errors import ConverterError
from converter.ir import DType, Value
from converter.ir.types import C64, F32
from converter.rewrite.builder import Builder


def require_real(*operands: Value) -> None:
    if any(operand.dtype.kind == "c" for operand in operands):
        raise ConverterError(
            "it converts for real numbers, but has a complex operand",
            "Compute the real and imaginary parts separately in the model.",
        )


def join_complex(b: Builder, real: Value, imag: Value) -> Value:
    """The complex64 tensor with these parts, which have one shape."""
    return b.bitcast(b.stack([b.cast(real, F32), b.cast(imag, F32)], -1), C64)


def conjugate(b: Builder, x: Value) -> Value:
    if x.dtype.kind != "c":
        return x
    return b.cast(join_complex(b, b.REAL(x), b.NEG(b.IMAG(x))), x.dtype)


class Parts(NamedTuple):
    """A complex tensor as two of float32. A real one has no imaginary part."""

    re: Value
    im: Value | None = None

    @classmethod
    def of(cls, b: Builder, x: Value) -> Parts:
        parts = (b.REAL(x), b.IMAG(x)) if x.dtype.kind == "c" else (x,)
        return cls(*(b.cast(part, F32) for part in parts))

    def map(self, function: Callable[[Value], Value]) -> Parts:
        return Parts(function(self.re), self.im and function(self.im))

    def conjugate(self, b: Builder) -> Parts:
        return Parts(self.re, self.im and b.NEG(self.im))

    def linear(self, b: Builder, function: Callable[[Value], tuple[Value, Value]]) -> Parts:
        """Apply a linear function that is written for real operands."""
        re, im = function(self.re)
        if self.im is None:
            return Parts(re, im)
        more_im, less_re = function(self.im)
        return Parts(b.SUB(re, less_re), b.ADD(im, more_im))

    def times(self, b: Builder, other: Parts) -> Parts:
        return self.linear(b, lambda x: (b.MUL(x, other.re), b.MUL(x, other.im)))

    def join(self, b: Builder, dtype: DType) -> Value:
        return b.cast(join_complex(b, self.re, self.im or b.fill_like(self.re, 0)), dtype)
