"""Doing an op's work in another type, where its kernel lacks the model's."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from converter.ir import DType, Node, Value
from converter.ir.types import BOOL, C64, C128, F16, F32, F64, I8, I16, I32, I64, STRING, U8, U64
from converter.ops import SPECS, Trait
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Rewrite
from converter.targets.kernels import Kernels

# In order of preference.
_CARRIERS = (I32, I64, F32, I16, I8, U8)
# Ops that only choose among their operands' elements, so that a float is as exact as an integer.
_CHOOSES = frozenset(
    """ARG_MAX ARG_MIN MAXIMUM MINIMUM REDUCE_MAX REDUCE_MIN TOPK_V2 MAX_POOL_2D RELU RELU6
    LESS LESS_EQUAL GREATER GREATER_EQUAL UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN""".split()
)
# Ops that give the same bits for signed and unsigned integers.
_SIGNLESS = frozenset(
    """ADD ADD_N SUB MUL NEG SQUARE SUM REDUCE_PROD CUMSUM BATCH_MATMUL BITWISE_XOR EQUAL NOT_EQUAL
    SCATTER_ND SEGMENT_SUM UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNIQUE WHERE""".split()
)
_MOVES = Trait.MOVES_DATA | Trait.RESHAPES
_SIGN_BIT = np.iinfo(np.int64).min

Conversion = Callable[[Value, DType], Value]


def carry_exactly(b: Builder, node: Node, dtype: DType, kernels: Kernels) -> Rewrite:
    """The same results through a type that holds every value, or every bit."""
    moves = SPECS[node.op].has(_MOVES)
    if node.op == "CAST":
        return None
    if dtype == STRING:
        return _move_strings(b, node) if moves else None
    for carrier in _CARRIERS:
        is_exact = carrier.kind != "f" or dtype == F16 or moves or node.op in _CHOOSES
        if is_exact and _holds(carrier, dtype) and _both_take(kernels, node.op, "CAST", carrier):
            return _in_type(b, node, dtype, carrier, b.cast)
    return _carry_bits(b, node, dtype, kernels) if kernels.takes("BITCAST", dtype) else None


def _carry_bits(b: Builder, node: Node, dtype: DType, kernels: Kernels) -> Rewrite:
    def flip_sign(x: Value, to: DType) -> Value:
        """Maps uint64 to int64 and back, and keeps the order."""
        if to == I64:
            return b.ADD(bitcast(b, x, I64), _SIGN_BIT)
        return bitcast(b, b.ADD(x, _SIGN_BIT), U64)

    if SPECS[node.op].has(_MOVES):
        fits = (each for each in _CARRIERS if each.itemsize == dtype.itemsize)
        carrier = next((each for each in fits if kernels.takes(node.op, each)), None)
        return carrier and _in_type(b, node, dtype, carrier, lambda x, to: bitcast(b, x, to))
    if dtype.kind == "u" and node.op in _SIGNLESS:
        signed = np.dtype(f"i{dtype.itemsize}")
        return _in_type(b, node, dtype, signed, lambda x, to: bitcast(b, x, to))
    return (
        _in_type(b, node, dtype, I64, flip_sign) if dtype == U64 and node.op in _CHOOSES else None
    )


def carry_roughly(b: Builder, node: Node, dtype: DType, kernels: Kernels) -> Rewrite:
    """Through a type that holds the smaller values only, with a warning."""
    if node.op == "CAST":
        return None
    takes_floats = SPECS[node.op].has(_MOVES | Trait.AFFINE) or node.op in _CHOOSES
    carriers = {F64: [F32], C128: [C64], U64: [I64]}.get(dtype, [])
    if dtype.kind in "iu":
        carriers += [I32, F32] if takes_floats else [I32]
    for carrier in carriers:
        if _both_take(kernels, node.op, "CAST", carrier):
            b.program.warn(
                f"{kernels.name} has no {node.op} for {dtype}, so it is computed in {carrier}. "
                f"Values that {carrier} cannot hold come out wrong."
            )
            return _in_type(b, node, dtype, carrier, b.cast)
    return None


def bitcast(b: Builder, x: Value, dtype: DType) -> Value:
    """A smaller type adds a last axis, and a larger one takes it away."""
    dims = x.type.dims
    if dims is not None and dtype.itemsize != x.dtype.itemsize:
        parts = x.dtype.itemsize // dtype.itemsize
        dims = (*dims, parts) if parts else dims[:-1]
    return b.BITCAST(x, out=x.type.with_dtype(dtype).with_shape(dims))


def _holds(carrier: DType, dtype: DType) -> bool:
    return bool(np.can_cast(dtype, carrier)) and dtype != carrier


def _both_take(kernels: Kernels, op: str, other: str, dtype: DType) -> bool:
    return kernels.takes(op, dtype) and kernels.takes(other, dtype)


def _in_type(
    b: Builder, node: Node, dtype: DType, carrier: DType, convert: Conversion
) -> list[Value] | None:
    spec = SPECS[node.op]
    positions = range(len(node.inputs)) if spec.has(Trait.AFFINE) else spec.data_positions(node)
    if not positions:
        return None
    operands = [
        convert(x, carrier) if x and x.dtype == dtype and position in positions else x
        for position, x in enumerate(node.inputs)
    ]
    inferred = spec.output_types(Node(node.op, operands, (), node.options))
    types = [
        old.type.with_dtype(new.dtype) for old, new in zip(node.outputs, inferred, strict=True)
    ]
    results = b.emit_all(node.op, *operands, out=types, **node.options)
    return [
        new if new.dtype == old.dtype else convert(new, old.dtype)
        for old, new in zip(node.outputs, results, strict=True)
    ]


def _move_strings(b: Builder, node: Node) -> Rewrite:
    """Move the strings' positions, and look the strings up."""
    spec = SPECS[node.op]
    sources = set(spec.data_operands(node))
    is_padded = node.op in ("PAD", "MATRIX_DIAG")
    if len(sources) > 1 or is_padded:
        return None
    (source,) = sources
    flat = b.reshape(source, [-1])
    positions = b.reshape(b.iota(b.dim(flat, 0)), b.shape(source))
    operands = [positions if x is source else x for x in node.inputs]
    return [b.GATHER(flat, moved) for moved in b.emit_all(node.op, *operands, **node.options)]


def cast_indirectly(b: Builder, node: Node, kernels: Kernels) -> Rewrite:
    """A cast from or to a type that the kernel lacks."""
    (x,), dtype = node.operands, node.out.dtype
    if x.dtype == dtype:
        return x
    if dtype == BOOL and x.dtype.kind in "iuf":
        return b.NOT_EQUAL(x, 0)
    if x.dtype == BOOL and kernels.takes("CAST", dtype):
        return b.cast(b.where(x, b.const(1.0), 0.0), dtype)
    if U64 not in (x.dtype, dtype) or not kernels.takes("BITCAST", U64):
        return None
    if dtype == U64:
        return bitcast(b, _to_uint64_bits(b, x), U64)
    signed = bitcast(b, x, I64)
    if dtype.kind in "iu":
        return b.cast(signed, dtype)
    size = b.cast(signed, F32)
    return b.cast(b.where(b.LESS(signed, 0), b.ADD(size, 2.0**64), size), dtype)


def _to_uint64_bits(b: Builder, x: Value) -> Value:
    if x.dtype.kind in "fc":
        x = b.cast(x, F32)
        x = b.where(b.LESS(x, 2.0**63), x, b.SUB(x, 2.0**64))
    return b.cast(x, I64)
