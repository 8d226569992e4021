"""Changes of element type, and the parts of complex numbers."""

from __future__ import annotations

from converter.compose.complexes import conjugate, join_complex
from converter.compose.elementwise import round_to_bfloat16
from converter.compose.layout import broadcast_together
from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers, lowers_to
from converter.ir import DType, Value
from converter.ir.types import BOOL, F32, I8, I16, I32, I64, U8, U16, U32
from converter.rewrite.builder import Builder

# TensorFlow wraps a float that these types cannot hold. LiteRT saturates it, but wraps integers.
_WRAPPED_FROM = {I8: I32, U8: I32, I16: I32, U16: I32, U32: I64}


@lowers("Cast", limits="`Truncate` only to bfloat16, whose arithmetic is then done in float32.")
def cast(b: Builder, x: Value, *, DstT: DType, Truncate: bool, node: TfNode) -> Value:
    if x.dtype.kind == "c" and DstT.kind != "c":
        x = b.REAL(x)
    if DstT == BOOL and x.dtype != BOOL:
        return b.NOT_EQUAL(x, 0)
    if x.dtype.kind == "f" and DstT in _WRAPPED_FROM:
        x = b.cast(x, _WRAPPED_FROM[DstT])
    if node.type_name("DstT") == "bfloat16" and node.type_name("SrcT") != "bfloat16":
        return round_to_bfloat16(b, b.cast(x, F32), Truncate)
    if Truncate and x.dtype.kind in "fc" and DstT.kind in "fc" and DstT.itemsize < x.dtype.itemsize:
        raise ConverterError(
            f"it truncates {x.dtype} to {DstT}, where LiteRT rounds", "Cast without `Truncate`."
        )
    return b.cast(x, DstT)


@lowers("Bitcast", limits="Not for bfloat16.")
def reinterpret(b: Builder, x: Value, *, type: DType, node: TfNode) -> Value:
    if "bfloat16" in (node.type_name("T"), node.type_name("type")):
        raise ConverterError(
            "it reads or writes the bits of bfloat16, which LiteRT holds as float32",
            "Use float32 in this part of the model.",
        )
    return b.bitcast(x, type)


@lowers("Complex")
def complex_(b: Builder, real: Value, imag: Value, *, Tout: DType) -> Value:
    return b.cast(join_complex(b, *broadcast_together(b, real, imag)), Tout)


@lowers("Angle")
def angle(b: Builder, x: Value) -> Value:
    return b.ATAN2(b.IMAG(x), b.REAL(x))


lowers_to("REAL", "Real")
lowers_to("IMAG", "Imag")
lowers_to("COMPLEX_ABS", "ComplexAbs")
lowers("Conj")(conjugate)
