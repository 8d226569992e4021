"""A flatbuffer's float16 weights, which no rule takes for constants while they are kept."""

from __future__ import annotations

from converter.ir import Node
from converter.ir.graph import SEALED
from converter.ir.types import F16, F32
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Op, Rewrite, rule


def is_half_weight(node: Node) -> bool:
    if node.op != SEALED or node.options["original"].op != "DEQUANTIZE":
        return False
    stored = node.operands[0]
    return stored.constant is not None and stored.dtype == F16


@rule(Op(SEALED))
def widen_half_weights(b: Builder, node: Node) -> Rewrite:
    return b.cast(node.operands[0], F32) if is_half_weight(node) else None
