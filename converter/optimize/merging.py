"""Computing each common subexpression once."""

from __future__ import annotations

from collections.abc import Hashable

from converter.ir import Graph, Node
from converter.ops import SPECS, Trait, is_op


def merge_duplicates(graph: Graph) -> int:
    """Replace each pure node by an earlier one that does the same. Returns how many went."""
    seen: dict[Hashable, list[Node]] = {}
    merged = 0
    for node in graph.nodes:
        is_symmetric = len(node.inputs) == 2 and is_op(node, Trait.COMMUTATIVE)
        operands = frozenset(node.inputs) if is_symmetric else node.inputs
        alike = seen.setdefault((node.op, operands), [])
        twin = next((other for other in alike if _does_the_same(node, other)), None)
        if twin and _is_pure(node):
            for old, new in zip(node.outputs, twin.outputs, strict=True):
                graph.replace_uses(old, new)
            graph.remove(node)
            twin.origins |= node.origins
            merged += 1
        elif not twin:
            alike.append(node)
    return merged


def _is_pure(node: Node) -> bool:
    if node.op not in SPECS or is_op(node, Trait.IMPURE | Trait.EFFECT):
        return False
    return not any(value.is_variable for value in node.operands)


def _does_the_same(node: Node, other: Node) -> bool:
    """Nodes with subgraphs never do, as each has its own."""
    return node.options == other.options and _results(node) == _results(other)


def _results(node: Node) -> list[object]:
    # Some ops, such as CAST, take their result's type from the node and not from an option.
    return [(out.dtype, out.type.sizes, out.type.quantization) for out in node.outputs]
