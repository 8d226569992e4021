"""Elementwise ops of several operands, which broadcast."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from converter.ir import Array, DType, Node, Shape, Type, Value
from converter.ir.dims import broadcast
from converter.ir.types import BOOL, C64, F32, F64, I8, I16, I32, I64, STRING, U8, U16, U32
from converter.ops.facts import EVERY, FIRST_TWO, FLOAT, INDEX, NARROW, NUMERIC, PLAIN, Quant, Trait
from converter.ops.inference import common_dtype, common_shape, require
from converter.ops.runs import arithmetic
from converter.ops.spec import Kernel, define, op
from converter.ops.versions import OLD_RANK, rank_of, versions_by_rank


def _broadcast_shape(*operands: Value) -> Shape | None:
    shapes = [operand.type.dims for operand in operands if operand.type.dims is not None]
    return broadcast(*shapes) if len(shapes) == len(operands) else None


def _binary(
    name: str,
    run: Kernel,
    traits: Trait = Trait.NONE,
    result: DType | None = None,
    **facts: Any,
) -> None:
    def infer(x: Value, y: Value) -> Type:
        dtype = common_dtype(x, y)
        return Type(dtype if result is None else result, _broadcast_shape(x, y))

    define(name, infer, run, traits=traits | Trait.ELEMENTWISE, data=FIRST_TWO, **facts)


def _check_divisor(y: Array) -> None:
    if y.dtype.kind in "iuO" and (y == 0).any():
        raise ValueError("integer division by zero")


def _divide(x: Array, y: Array) -> Array:
    """Integers are truncated toward zero."""
    _check_divisor(y)
    return np.asarray((x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y)


def _floor_divide(x: Array, y: Array) -> Array:
    _check_divisor(y)
    if x.dtype.kind == "f":
        return np.asarray(np.floor(np.divide(x, y, dtype=F64)), x.dtype)
    return np.asarray(x // y)


def _floor_mod(x: Array, y: Array) -> Array:
    _check_divisor(y)
    return np.asarray(x % y)


def _right_shift(x: Array, y: Array) -> Array:
    return np.asarray(x >> np.clip(y, 0, 8 * x.itemsize - 1))


def _prelu(x: Array, alpha: Array) -> Array:
    return np.asarray(np.minimum(x, 0) * alpha + np.maximum(x, 0))


def _versions_by_broadcast(by_dtype: Mapping[DType, int], beyond: int) -> Callable[[Node], int]:
    """The versions of an op that learned to broadcast ranks above 4 in version `beyond`."""

    def version(node: Node) -> int:
        x, y = node.operands
        is_wide = x.type.dims != y.type.dims and rank_of(node) > OLD_RANK
        return max(by_dtype.get(x.dtype, 1), beyond if is_wide else 1)

    return version


def _add_version(node: Node) -> int:
    if node.out.dtype != I16:
        return {I8: 2, I64: 4}.get(node.out.dtype, 1)
    if not node.out.type.quantization:
        return 5
    return 1 if node.options["pot_scale_int16"] else 3


def _subtract_version(node: Node) -> int:
    if node.out.dtype == I16 and not node.options["pot_scale_int16"]:
        return 5
    return _versions_by_broadcast({I8: 2, I64: 4}, 3)(node)


def _multiply_version(node: Node) -> int:
    x, y, result = (value.type.quantization for value in (*node.operands, node.out))
    if not (x and y and result):
        return {I64: 5, C64: 6, I16: 7, U32: 7}.get(node.out.dtype, 1)
    if node.out.dtype == I16:
        return 4
    magnifies = x.scales[0] * y.scales[0] >= result.scales[0]
    return 3 if magnifies else {I8: 2}.get(node.out.dtype, 1)


_SWAPS, _SIZES = Trait.COMMUTATIVE, Trait.SHAPE_ARITHMETIC
_RESCALES = Quant.RESCALES
_BITS = NARROW | {I32, U16, U32}

_binary(
    "ADD",
    functools.partial(arithmetic, np.add),
    _SWAPS | _SIZES | Trait.ADDS,
    dtypes=FLOAT | INDEX | {I16},
    versions=_add_version,
    quant=_RESCALES,
)
_binary(
    "SUB",
    functools.partial(arithmetic, np.subtract),
    _SIZES | Trait.ADDS,
    dtypes=FLOAT | INDEX,
    versions=_subtract_version,
    quant=_RESCALES,
)
_binary(
    "MUL",
    functools.partial(arithmetic, np.multiply),
    _SWAPS | _SIZES,
    dtypes=FLOAT | INDEX | {I16, U32, C64},
    versions=_multiply_version,
    quant=_RESCALES,
    step=math.prod,
)
_binary("DIV", _divide, dtypes=FLOAT | {I32}, versions=_versions_by_broadcast({}, 2))
_binary(
    "FLOOR_DIV",
    _floor_divide,
    _SIZES | Trait.ROUNDS,
    dtypes=FLOAT | {I8, I16, I32},
    versions={F32: 2, I8: 3, I16: 3},
)
_binary("FLOOR_MOD", _floor_mod, Trait.ROUNDS, dtypes=NUMERIC - {U8}, versions={I8: 2, I16: 2})
_binary("POW", np.power, dtypes=FLOAT | {I32})
_binary("ATAN2", np.arctan2, dtypes=FLOAT | {F64})
_binary(
    "SQUARED_DIFFERENCE",
    lambda x, y: np.square(x - y),
    _SWAPS,
    dtypes=FLOAT | {I32},
    versions={I8: 2},
    quant=_RESCALES,
    int16=False,
    step=lambda steps: max(steps) ** 2,
)
_binary("PRELU", _prelu, dtypes=FLOAT, quant=_RESCALES, int16=False)
_binary("BITWISE_XOR", np.bitwise_xor, _SWAPS, dtypes=_BITS)
_binary("RIGHT_SHIFT", _right_shift, dtypes=_BITS)

for _name, _run in {"MAXIMUM": np.maximum, "MINIMUM": np.minimum}.items():
    _traits, _versions = _SWAPS | Trait.PICKS_EXTREME, _versions_by_broadcast({I8: 2, I16: 4}, 3)
    _binary(_name, _run, _traits, dtypes=NUMERIC, versions=_versions, quant=Quant.SAME_SCALE)

_binary("LOGICAL_AND", np.logical_and, _SWAPS, BOOL, dtypes=frozenset({BOOL}))
_binary("LOGICAL_OR", np.logical_or, _SWAPS, BOOL, dtypes=frozenset({BOOL}))


def _comparison(name: str, run: Kernel, traits: Trait = Trait.NONE, **facts: Any) -> None:
    _binary(name, run, traits | Trait.COMPARES, BOOL, quant=_RESCALES, **facts)


# LiteRT aborts on 8-bit integers without a scale.
_ORDERED = FLOAT | INDEX
_EQUATABLE = _ORDERED | {BOOL, STRING}
_comparison("EQUAL", np.equal, _SWAPS, dtypes=_EQUATABLE, versions={I8: 2, STRING: 3, I16: 5})
_comparison(
    "NOT_EQUAL", np.not_equal, _SWAPS, dtypes=_EQUATABLE, versions={I8: 2, STRING: 3, I16: 4}
)
_comparison("LESS", np.less, dtypes=_ORDERED | {I16}, versions={I8: 2, I16: 3})
_comparison("LESS_EQUAL", np.less_equal, dtypes=_ORDERED, versions={I8: 2})
_comparison("GREATER", np.greater, dtypes=_ORDERED, versions={I8: 2})
_comparison("GREATER_EQUAL", np.greater_equal, dtypes=_ORDERED | {I16}, versions={I8: 2, I16: 3})


@op("ADD_N", traits=Trait.ELEMENTWISE | Trait.ADDS, data=EVERY, dtypes=FLOAT | {I32})
class AddN:
    @staticmethod
    def infer(*terms: Value) -> Type:
        shapes = [term.shape for term in terms if term.type.dims is not None]
        return Type(common_dtype(*terms), common_shape(shapes) if shapes else None)

    @staticmethod
    def run(*terms: Array) -> Array:
        return functools.reduce(np.add, terms)


def _selected_type(condition: Value, x: Value, y: Value, shape: Shape | None) -> Type:
    require(condition.dtype == BOOL, f"the condition must be bool, but is {condition.type}")
    return Type(common_dtype(x, y), shape, x.type.quantization)


_SELECT = {"data": slice(1, 3), "dtypes": PLAIN | {U32}, "quant": Quant.SAME_SCALE}


@op("SELECT_V2", traits=Trait.ELEMENTWISE | Trait.MOVES_DATA, versions={U32: 2}, **_SELECT)
class SelectV2:
    @staticmethod
    def infer(condition: Value, x: Value, y: Value) -> Type:
        return _selected_type(condition, x, y, _broadcast_shape(condition, x, y))

    @staticmethod
    def run(condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition, x, y)


@op("SELECT", traits=Trait.MOVES_DATA, versions=versions_by_rank({I8: 2, U32: 4}, 3), **_SELECT)
class Select:
    """The condition has the branches' shape, is a scalar, or chooses along their first axis."""

    @staticmethod
    def infer(condition: Value, x: Value, y: Value) -> Type:
        shapes = [branch.shape for branch in (x, y) if branch.type.dims is not None]
        return _selected_type(condition, x, y, common_shape(shapes) if shapes else None)

    @staticmethod
    def run(condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition[(..., *[None] * (x.ndim - condition.ndim))], x, y)
