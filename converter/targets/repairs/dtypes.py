"""Doing an op's work in another type, where its kernel lacks the model's."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from converter.ir import DType, Node, Value
from converter.ir.types import (
    BOOL,
    C64,
    C128,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    STRING,
    U8,
    U32,
    U64,
)
from converter.ops import SPECS, Trait, is_op
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Rewrite
from converter.targets.repairs.kernels import Kernels

# Ops that only compare elements and choose among them.
_ORDERS = Trait.COMPARES | Trait.PICKS_EXTREME | Trait.RANKS
# Besides sums, these give the same bits for signed and unsigned integers.
_SIGNLESS = {
    *("MUL", "SQUARE", "REDUCE_PROD", "UNSORTED_SEGMENT_PROD", "BATCH_MATMUL", "BITWISE_XOR"),
    *("EQUAL", "NOT_EQUAL", "UNIQUE", "WHERE"),
}
# In order of preference.
_CARRIERS = (I32, I64, F32, I16, I8, U8)

Conversion = Callable[[Value, DType], Value]


def only_copies(node: Node) -> bool:
    return is_op(node, Trait.MOVES_DATA | Trait.PLACES_DATA)


def _is_signless(node: Node) -> bool:
    return only_copies(node) or is_op(node, Trait.ADDS) or node.op in _SIGNLESS


def carry_exactly(b: Builder, node: Node, dtype: DType, kernels: Kernels) -> Rewrite:
    """The same results through a type that holds every value, or every bit."""
    if dtype == STRING:
        return move_strings(b, node) if SPECS[node.op].has(Trait.MOVES_DATA) else None
    never_rounds = only_copies(node) or is_op(node, _ORDERS)
    for carrier in _CARRIERS if kernels.takes("CAST", dtype) else ():
        is_exact = np.can_cast(dtype, carrier) and (carrier != F32 or dtype == F16 or never_rounds)
        if is_exact and kernels.takes(node.op, carrier) and kernels.takes("CAST", carrier):
            return in_type(b, node, dtype, carrier, b.cast)
    return _carry_bits(b, node, dtype, kernels) if kernels.takes("BITCAST", dtype) else None


def _carry_bits(b: Builder, node: Node, dtype: DType, kernels: Kernels) -> Rewrite:
    if only_copies(node):
        for carrier in _CARRIERS:
            if carrier.itemsize == dtype.itemsize and kernels.takes(node.op, carrier):
                return in_type(b, node, dtype, carrier, b.bitcast)
    if dtype not in (U32, U64):
        return None
    signed = I32 if dtype == U32 else I64
    if _is_signless(node):
        return in_type(b, node, dtype, signed, b.bitcast)
    if is_op(node, _ORDERS):
        return in_type(b, node, dtype, signed, functools.partial(_flip_sign_bit, b))
    # int64 has more spellings.
    return in_type(b, node, dtype, I64, b.cast) if dtype == U32 else None


def _flip_sign_bit(b: Builder, x: Value, dtype: DType) -> Value:
    """Maps unsigned integers to signed ones and back, and keeps their order."""
    if dtype.kind == "i":
        return b.ADD(b.bitcast(x, dtype), np.iinfo(dtype).min)
    return b.bitcast(b.ADD(x, np.iinfo(x.dtype).min), dtype)


def carry_roughly(b: Builder, node: Node, dtype: DType, kernels: Kernels) -> Rewrite:
    """Integers through a type that holds the smaller ones only, with a warning."""
    if dtype not in (I32, I64, U32, U64) or not kernels.takes("RESHAPE", dtype):
        return None
    stays_whole = _is_signless(node) or is_op(node, _ORDERS) or node.op == "CONV_2D"
    for carrier in (I64, I32, F32) if stays_whole else (I64, I32):
        is_taken = kernels.takes(node.op, carrier) or (dtype, carrier) == (U64, I64)
        if is_taken and kernels.takes("CAST", carrier):
            b.program.warn(
                f"{kernels.name} has no {node.op} for {dtype}, so it is computed in {carrier}. "
                f"Values that {carrier} cannot hold come out wrong."
            )
            return in_type(b, node, dtype, carrier, b.cast)
    return None


def in_type(b: Builder, node: Node, dtype: DType, carrier: DType, convert: Conversion) -> Rewrite:
    spec = SPECS[node.op]
    if not (positions := spec.data_positions(node)):
        return None
    operands = [
        convert(x, carrier) if x and x.dtype == dtype and position in positions else x
        for position, x in enumerate(node.inputs)
    ]
    inferred = spec.output_types(Node(node.op, operands, (), node.options))
    types = [x.type.with_dtype(type.dtype) for x, type in zip(node.outputs, inferred, strict=True)]
    results = b.emit_all(node.op, *operands, out=types, **node.options)
    return [
        new if new.dtype == old.dtype else convert(new, old.dtype)
        for old, new in zip(node.outputs, results, strict=True)
    ]


def move_strings(b: Builder, node: Node) -> Rewrite:
    """Move the strings' positions in one list, and look the strings up."""
    sources = list(dict.fromkeys(SPECS[node.op].data_operands(node)))
    if len(sources) > 1 and not all(source.constant for source in sources):
        return None
    lists = [b.reshape(source, [-1]) for source in sources]
    positions, start = {}, 0
    for source, strings in zip(sources, lists, strict=True):
        counted = b.reshape(b.iota(b.dim(strings, 0)), b.shape(source))
        positions[source] = b.ADD(counted, start) if start else counted
        start += source.type.size or 0
    operands = [x and positions.get(x, x) for x in node.inputs]
    results = b.emit_all(node.op, *operands, **node.options)
    return [b.GATHER(b.concat(lists, 0), moved) for moved in results]


def cast_indirectly(b: Builder, node: Node, kernels: Kernels) -> Rewrite:
    """A cast from or to a type that the kernel lacks."""
    (x,), dtype = node.operands, node.out.dtype
    if C128 in (x.dtype, dtype) and kernels.takes("BITCAST", C128):
        return _cast_by_parts(b, x, dtype)
    if dtype == BOOL and x.dtype in (F32, I32, U64):
        return b.NOT_EQUAL(x, 0)
    if x.dtype == BOOL and dtype != U64:
        return b.cast(b.where(x, b.const(1.0), 0.0), dtype)
    if U64 not in (x.dtype, dtype) or STRING in (x.dtype, dtype):
        return None
    if dtype == U64:
        return b.bitcast(_to_uint64_bits(b, x), U64)
    signed = b.bitcast(x, I64)
    if dtype.kind in "iu":
        return b.cast(signed, dtype)
    size = b.cast(signed, F32)
    return b.cast(b.where(b.LESS(signed, 0), b.ADD(size, 2.0**64), size), dtype)


def _cast_by_parts(b: Builder, x: Value, dtype: DType) -> Value:
    """From or to complex128, by way of complex64."""
    if x.dtype == C128:
        x = b.bitcast(b.cast(b.bitcast(x, F64), F32), C64)
    if dtype != C128:
        return b.cast(x, dtype)
    return b.bitcast(b.cast(b.bitcast(b.cast(x, C64), F32), F64), C128)


def _to_uint64_bits(b: Builder, x: Value) -> Value:
    if x.dtype.kind in "fc":
        x = b.cast(x, F32)
        x = b.where(b.LESS(x, 2.0**63), x, b.SUB(x, 2.0**64))
    return b.cast(x, I64)
