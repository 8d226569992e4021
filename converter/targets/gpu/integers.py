"""Bringing integers of other widths to int32, the one that the accelerator handles well."""

from __future__ import annotations

import numpy as np

from converter.compose.sizes import fits_int32
from converter.ir import Node, Value
from converter.ir.types import BOOL, I8, I16, I32, I64, U8, U16
from converter.ops import SPECS, Trait, is_op
from converter.ops.versions import rank_of
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Number, Op, Rewrite, matches, rule
from converter.targets.gpu.support import MOST_AXES, is_static
from converter.targets.repairs.dtypes import in_type, only_copies
from converter.targets.repairs.kernels import LITERT
from converter.targets.repairs.missing_kernels import ANY_OP


@rule(Op("CAST", Op("CAST", "x")))
def skip_int64(b: Builder, node: Node, x: Value) -> Rewrite:
    """Lets positions reach their readers as int32."""
    is_widened = x.dtype in (I32, BOOL) and node.operands[0].dtype == I64
    return b.cast(x, node.out.dtype) if is_widened else None


@rule(Op(Trait.MOVES_DATA | Trait.COMPARES | Trait.PICKS_EXTREME))
def handle_positions_as_int32(b: Builder, node: Node) -> Rewrite:
    """Such as those of an argmax. None of these ops makes a number larger."""
    data = SPECS[node.op].data_operands(node)
    # A cast of more axes is itself put between reshapes.
    is_small = all(x.dtype == I64 and fits_int32(x) for x in data) and rank_of(node) <= MOST_AXES
    if not (is_small and any(x.producer for x in data) and LITERT.takes(node.op, I32)):
        return None
    return in_type(b, node, I64, I32, b.cast)


@rule(ANY_OP)
def widen_small_integers(b: Builder, node: Node) -> Rewrite:
    """The accelerator crashes on their constants, and the other rules are made for int32."""
    data = SPECS[node.op].data_operands(node)
    is_exact = only_copies(node) or is_op(node, Trait.COMPARES | Trait.PICKS_EXTREME)
    if not (data and is_exact and is_static(node)) or is_op(node, Trait.RESHAPES):
        return None
    dtype = data[0].dtype
    is_small = dtype.kind in "iu" and dtype.itemsize < 4 and not data[0].type.quantization
    return in_type(b, node, dtype, I32, b.cast) if is_small and LITERT.takes(node.op, I32) else None


@rule(Op("CAST", "x"))
def wrap_before_narrowing(b: Builder, node: Node, x: Value) -> Rewrite:
    """The accelerator's cast saturates."""
    dtype = node.out.dtype
    if x.dtype not in (I8, U8, I16, U16, I32) or dtype not in (I8, U8, I16, U16):
        return None
    low, count = int(np.iinfo(dtype).min), 256**dtype.itemsize
    wrapped = Op("FLOOR_MOD", "any", Number(count))
    is_wrapped = any(matches(Op("ADD", wrapped, Number(low)) if low else wrapped, x, {}))
    if is_wrapped or np.can_cast(x.dtype, dtype):
        return None
    x = b.cast(x, I32)
    x = b.ADD(b.FLOOR_MOD(b.SUB(x, low), count), low) if low else b.FLOOR_MOD(x, count)
    return b.cast(x, dtype)


@rule(Op(("GATHER", "GATHER_ND"), "x", "indices"))
def gather_by_int32(b: Builder, node: Node, x: Value, indices: Value) -> Rewrite:
    return b.like(node, x, b.cast(indices, I32)) if indices.dtype == I64 else None


RULES = [
    skip_int64,
    handle_positions_as_int32,
    widen_small_integers,
    wrap_before_narrowing,
    gather_by_int32,
]
