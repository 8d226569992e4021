"""Changes of element type, and the parts of complex numbers."""

from __future__ import annotations

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.tensors.shapes import transpose
from converter.ir import DType, Value
from converter.ir.types import BOOL, C64, F32, I32
from converter.rewrite.builder import Builder


@lowers("Cast", limits="`Truncate` only to bfloat16, whose arithmetic is then done in float32.")
def cast(b: Builder, x: Value, *, DstT: DType, Truncate: bool, node: TfNode) -> Value:
    if DstT == BOOL and x.dtype != BOOL:
        return b.NOT_EQUAL(x, 0)
    if x.dtype.kind == "c" and DstT.kind != "c":
        x = b.REAL(x)
    if node.type_name("DstT") == "bfloat16" and node.type_name("SrcT") != "bfloat16":
        return _to_bfloat16(b, b.cast(x, F32), Truncate)
    if Truncate and x.dtype.kind in "fc" and DstT.kind in "fc" and DstT.itemsize < x.dtype.itemsize:
        raise ConverterError(
            f"it truncates {x.dtype} to {DstT}, where LiteRT rounds", "Cast without `Truncate`."
        )
    return b.cast(x, DstT)


def _to_bfloat16(b: Builder, x: Value, truncate: bool) -> Value:
    """A float32 with the low half of its bits cleared."""
    bits = b.bitcast(x, I32)
    if not truncate:
        is_odd = b.FLOOR_MOD(b.RIGHT_SHIFT(bits, 16), 2)
        bits = b.ADD(bits, b.ADD(is_odd, 0x7FFF))
    return b.bitcast(b.MUL(b.RIGHT_SHIFT(bits, 16), 2**16), F32)


@lowers("Bitcast", limits="Not for bfloat16.")
def reinterpret(b: Builder, x: Value, *, type: DType, node: TfNode) -> Value:
    if "bfloat16" in (node.type_name("T"), node.type_name("type")):
        raise ConverterError(
            "it reads or writes the bits of bfloat16, which LiteRT holds as float32",
            "Use float32 in this part of the model.",
        )
    return b.bitcast(x, type)


def join_complex(b: Builder, real: Value, imag: Value) -> Value:
    """The complex64 tensor with these parts, which have one shape."""
    return b.bitcast(b.stack([b.cast(real, F32), b.cast(imag, F32)], -1), C64)


def broadcast_together(b: Builder, x: Value, y: Value) -> list[Value]:
    if x.type.dims is not None and x.type.dims == y.type.dims:
        return [x, y]
    sizes = b.BROADCAST_ARGS(b.shape(x), b.shape(y))
    return [b.broadcast_to(x, sizes), b.broadcast_to(y, sizes)]


@lowers("Complex")
def complex_(b: Builder, real: Value, imag: Value, *, Tout: DType) -> Value:
    return b.cast(join_complex(b, *broadcast_together(b, real, imag)), Tout)


@lowers("Real")
def real(b: Builder, x: Value) -> Value:
    return b.REAL(x)


@lowers("Imag")
def imag(b: Builder, x: Value) -> Value:
    return b.IMAG(x)


@lowers("ComplexAbs")
def complex_abs(b: Builder, x: Value) -> Value:
    return b.COMPLEX_ABS(x)


@lowers("Angle")
def angle(b: Builder, x: Value) -> Value:
    return b.ATAN2(b.IMAG(x), b.REAL(x))


@lowers("Conj")
def conjugate(b: Builder, x: Value) -> Value:
    if x.dtype.kind != "c":
        return x
    return b.cast(join_complex(b, b.REAL(x), b.NEG(b.IMAG(x))), x.dtype)


@lowers("ConjugateTranspose")
def conjugate_transpose(b: Builder, x: Value, order: Value) -> Value:
    return transpose(b, conjugate(b, x), order)
