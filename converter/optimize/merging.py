"""Computing each common subexpression once."""

from __future__ import annotations

from collections.abc import Hashable

from converter.ir import Graph, Node
from converter.ops import SPECS, Trait
from converter.optimize.queries import is_op


def merge_duplicates(graph: Graph) -> int:
    """Replace each pure node by an earlier one that does the same. Returns how many went."""
    first: dict[Hashable, Node] = {}
    merged = 0
    for node in graph.nodes:
        if _is_pure(node) and (twin := first.setdefault(_key(node), node)) is not node:
            for old, new in zip(node.outputs, twin.outputs, strict=True):
                graph.replace_uses(old, new)
            graph.remove(node)
            merged += 1
    return merged


def _is_pure(node: Node) -> bool:
    if node.op not in SPECS or node.subgraphs or is_op(node, Trait.IMPURE | Trait.EFFECT):
        return False
    return not any(value.is_variable for value in node.operands)


def _key(node: Node) -> Hashable:
    is_symmetric = len(node.inputs) == 2 and is_op(node, Trait.COMMUTATIVE)
    operands = frozenset(node.inputs) if is_symmetric else node.inputs
    # Some ops, such as CAST, take their result's type from the node and not from an option.
    results = tuple((out.dtype, out.type.sizes, out.type.quantization) for out in node.outputs)
    return node.op, operands, repr(node.options), results
