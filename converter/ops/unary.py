"""Elementwise ops of one operand."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from converter.ir import Array, DType, Node, Type, Value
from converter.ir.types import BOOL, C64, C128, F16, F64, I8, I16, I32, U8, U16, U32, U64
from converter.ops.activations import gelu, hard_swish, logistic
from converter.ops.facts import FLOAT, INDEX, PLAIN, Quant, Trait
from converter.ops.inference import require, unchanged
from converter.ops.spec import ACTIVATIONS, Kernel, define, op
from converter.ops.versions import INT8_INT16


def _exactly(function: Callable[[float], float]) -> Kernel:
    return lambda x: np.vectorize(function, otypes=[x.dtype])(x)


def _leaky_relu(x: Array, *, alpha: float) -> Array:
    scaled = (x * alpha).astype(x.dtype, copy=False)
    return np.maximum(x, scaled) if 0 < alpha <= 1 else np.where(x > 0, x, scaled)


def _elu(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + np.expm1(np.minimum(x, 0)))


def _whole(rounding: Kernel) -> Kernel:
    return lambda x: rounding(x) if x.dtype.kind == "f" else x


def _unary(
    name: str, run: Kernel, kinds: str = "fc", traits: Trait = Trait.NONE, **facts: Any
) -> None:
    """`kinds` are the kinds of dtype on which the function is defined."""

    def infer(x: Value) -> Type:
        require(x.dtype.kind in kinds or x.type.quantization, f"{name} does not take {x.type}")
        return Type(x.dtype, x.type.dims)

    define(name, infer, run, traits=traits | Trait.ELEMENTWISE, **{"dtypes": FLOAT, **facts})


def _abs_version(node: Node) -> int:
    if node.out.dtype == I16:
        return 3 if node.out.type.quantization else 4
    return {I8: 2, U8: 2, I32: 5}.get(node.out.dtype, 1)


_REAL, _NUMBER = "fiu", "fiuc"
_RESCALES, _TABULATED, _FIXED = Quant.RESCALES, Quant.TABULATED, Quant.FIXED_SCALE

_unary("ABS", np.abs, _REAL, dtypes=FLOAT | {I16, I32}, versions=_abs_version, quant=_RESCALES)
_unary("NEG", np.negative, _NUMBER, Trait.ADDS, dtypes=FLOAT | INDEX)
_unary("SIGN", np.sign, _NUMBER, Trait.ROUNDS, dtypes=FLOAT | {F64, I32}, versions={I32: 2})
_unary("SQUARE", np.square, _NUMBER)
_unary("SQRT", np.sqrt, versions={I8: 2, I16: 2})
_unary("RSQRT", lambda x: 1 / np.sqrt(x), versions=INT8_INT16, quant=_TABULATED)
_unary("EXP", np.exp, versions={I8: 2, I16: 2}, quant=_TABULATED)
_unary("LOG", np.log, versions={I8: 2, I16: 2}, quant=_TABULATED)
_unary("SIN", np.sin)
_unary("COS", np.cos)
_unary("FLOOR", _whole(np.floor), _REAL, Trait.ROUNDS)
_unary("CEIL", _whole(np.ceil), _REAL, Trait.ROUNDS)
_unary("ROUND", _whole(np.rint), _REAL, Trait.ROUNDS)
_unary("LOGICAL_NOT", np.logical_not, "b", dtypes=frozenset({BOOL}))
_unary("RELU", ACTIVATIONS["RELU"], _REAL, versions={**INT8_INT16, U8: 2}, quant=_RESCALES)
_unary("RELU6", ACTIVATIONS["RELU6"], _REAL, versions=INT8_INT16, quant=_RESCALES)
_unary("RELU_N1_TO_1", ACTIVATIONS["RELU_N1_TO_1"], _REAL, quant=_RESCALES, int16=False)
_unary("RELU_0_TO_1", lambda x: np.clip(x, 0, 1), _REAL, quant=_RESCALES, int16=False)
_unary("LEAKY_RELU", _leaky_relu, _REAL, versions={I16: 2}, quant=_RESCALES)
_unary("ERF", _exactly(math.erf), "f", Trait.PSEUDO)
_unary("ERFC", _exactly(math.erfc), "f", Trait.PSEUDO)
_unary("ELU", _elu)
_unary("GELU", gelu, versions={I8: 2, U8: 2}, quant=_TABULATED)
_unary("HARD_SWISH", hard_swish, quant=_RESCALES, int16=False)
_unary("TANH", np.tanh, versions=INT8_INT16, quant=_FIXED, fixed_range=(-1.0, 1.0))
_unary("LOGISTIC", logistic, versions=INT8_INT16, quant=_FIXED, fixed_range=(0.0, 1.0))


def _real_part_type(x: Value) -> Type:
    require(x.dtype.kind == "c", f"the operand must be complex, but is {x.type}")
    return x.type.with_dtype(np.finfo(x.dtype).dtype)


_PARTS: dict[str, Kernel] = {"REAL": np.real, "IMAG": np.imag, "COMPLEX_ABS": np.abs}
for _name, _part in _PARTS.items():
    define(_name, _real_part_type, _part, traits=Trait.ELEMENTWISE, dtypes=frozenset({C64, C128}))

define("ZEROS_LIKE", unchanged, lambda x: np.zeros_like(x), dtypes=FLOAT | INDEX)


@op("CAST", traits=Trait.ELEMENTWISE, dtypes=PLAIN | {F16, F64, U16, U32, C64})
class Cast:
    @staticmethod
    def infer(x: Value, *, node: Node) -> Type:
        return x.type.with_dtype(_cast_target(node))

    @staticmethod
    def run(x: Array, *, node: Node) -> Array:
        dtype = _cast_target(node)
        return (x.real if dtype.kind in _REAL else x).astype(dtype, copy=False)

    @staticmethod
    def contents(x: Value) -> Array | None:
        elements = x.contents if x.dtype in INDEX else None
        if elements is None or any(isinstance(n, int) and abs(n) >= 2**31 for n in elements.flat):
            return None
        return elements

    @staticmethod
    def versions(node: Node) -> int:
        gained = {U32: 2, I8: 3, U16: 4, F16: 5, F64: 5}
        return max(gained.get(value.dtype, 1) for value in (*node.operands, node.out))


def _cast_target(node: Node) -> DType:
    """LiteRT goes by the output tensor, and most files leave the option unset."""
    return node.out.dtype if node.outputs else np.dtype(node.options["out_data_type"])


@op("BITCAST", dtypes=PLAIN | {F16, F64, U16, U32, U64, C64, C128})
class Bitcast:
    """A narrower result gains a last axis, and a wider one consumes it."""

    @staticmethod
    def infer(x: Value, *, node: Node) -> Type:
        return node.out.type

    @staticmethod
    def run(x: Array, *, node: Node) -> Array:
        dtype = node.out.dtype
        if dtype.itemsize < x.itemsize:
            x = x[..., None]
        result = np.asarray(x, order="C").view(dtype)
        return result[..., 0] if dtype.itemsize > x.itemsize else result
