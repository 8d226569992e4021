"""What the versions of several ops depend on."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from converter.ir import DType, Node, Value
from converter.ir.types import F32, I8, I16

# The usual history of an op: it gained int8, and then int16.
INT8_INT16 = {I8: 2, I16: 3}
# The highest rank that kernels took at first.
OLD_RANK = 4


def is_hybrid(x: Value, weights: Value) -> bool:
    return x.dtype == F32 and weights.dtype != F32


def is_per_channel(weights: Value) -> bool:
    return weights.type.quantization is not None and len(weights.type.quantization.scales) > 1


def is_int4(weights: Value) -> bool:
    return weights.type.quantization is not None and weights.type.quantization.bits == 4


def rank_of(node: Node) -> int:
    """The highest rank that is known among the node's tensors."""
    return max((len(value.type.dims or ()) for value in (*node.operands, *node.outputs)), default=0)


def versions_by_rank(by_dtype: Mapping[DType, int], beyond: int) -> Callable[[Node], int]:
    """The versions of an op that gained ranks above 4 in version `beyond`."""

    def version(node: Node) -> int:
        return max(by_dtype.get(node.out.dtype, 1), beyond if rank_of(node) > OLD_RANK else 1)

    return version
