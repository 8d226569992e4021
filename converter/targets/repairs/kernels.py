"""The types and ranks that a runtime's kernels take."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from converter.ir import DType, Node, Value
from converter.limits import MAX_RANK
from converter.ops import SPECS, Trait, is_op
from converter.ops.versions import rank_of

CUT = "cut the graph ahead of this node with --output-tensor."
# What these compute at run time does not size their results as they are prepared.
_INDEXED = {
    *("DYNAMIC_UPDATE_SLICE", "EMBEDDING_LOOKUP", "GATHER", "GATHER_ND", "RESHAPE"),
    *("REVERSE_SEQUENCE", "SELECT", "SELECT_V2", "SPARSE_TO_DENSE", "ONE_HOT"),
}


class Kernels(NamedTuple):
    """Both functions take an op's name. An op that the runtime lacks takes no type."""

    name: str
    takes: Callable[[str, DType], bool]
    max_rank: Callable[[str], int]

    def refused_dtype(self, node: Node) -> DType | None:
        """The type of the node's unquantized data, if the kernel does not take it."""
        for value in typed_values(node):
            if not self.takes(node.op, value.dtype) and not value.type.quantization:
                return value.dtype
        return None

    def takes_rank(self, node: Node) -> bool:
        most = self.max_rank(node.op)
        return most == MAX_RANK or rank_of(node) <= most


def typed_values(node: Node) -> list[Value]:
    """The values whose type selects the kernel."""
    if node.op == "CAST":
        return [*node.operands, node.out]
    return (SPECS[node.op].data_operands(node) or list(node.outputs))[:1]


def has_computed_sizes(node: Node) -> bool:
    """Whether the bounds, paddings or axes by which it moves or reduces data are not constant."""
    if not is_op(node, Trait.MOVES_DATA | Trait.PLACES_DATA | Trait.REDUCTION):
        return False
    data = SPECS[node.op].data_positions(node)
    others = (x for position, x in enumerate(node.inputs) if x and position not in data)
    return node.op not in _INDEXED and not all(x.constant for x in others)


def _litert_takes(op: str, dtype: DType) -> bool:
    spec = SPECS[op]
    return not spec.has(Trait.PSEUDO) and (spec.dtypes is None or dtype in spec.dtypes)


LITERT = Kernels("LiteRT", _litert_takes, lambda op: SPECS[op].max_rank or MAX_RANK)
