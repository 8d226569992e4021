"""Following an integer input through the graph to the tables that it indexes."""

from __future__ import annotations

from collections.abc import Iterator

from converter.ir import Dim, Node, Value
from converter.ir.walk import reachable
from converter.ops import SPECS, Trait

_CARRIES = Trait.MOVES_DATA | Trait.RESHAPES | Trait.ELEMENTWISE


def index_bound(value: Value) -> int | None:
    """The length of the shortest table that the value indexes, if it indexes one."""

    def carriers(x: Value) -> list[Value]:
        return [each for use in x.uses for each in _carriers(*use) if each.dtype.kind in "iuf"]

    lengths = [n for x in reachable([value], carriers) for use in x.uses for n in _lengths(*use)]
    return min((n for n in lengths if isinstance(n, int) and n > 0), default=None)


def _lengths(node: Node, position: int) -> list[Dim]:
    """The sizes that the operand must stay below."""
    first, second, third, *_ = *node.inputs, None, None, None
    match node.op, position:
        case "GATHER", 1:
            return _dims(first)[node.options["axis"] :][:1]
        case "GATHER_ND", 1:
            depth = next(reversed(_dims(second)), None)
            return _dims(first)[: depth if isinstance(depth, int) else None]
        case "EMBEDDING_LOOKUP", 0:
            return _dims(second)[:1]
        case "REVERSE_SEQUENCE", 1:
            return _dims(first)[node.options["seq_dim"] :][:1]
        case (("ONE_HOT" | "SPARSE_TO_DENSE"), 0):
            return _elements(second)
        case "SEGMENT_SUM", 1:
            return [1]  # LiteRT wants ids that rise from 0 without gaps.
        case "SCATTER_ND", 0:
            return _elements(third)
        case op, 1 if op.startswith("UNSORTED_SEGMENT"):
            return _elements(third)
    return []


def _dims(value: Value | None) -> list[Dim]:
    return list(value.type.dims or ()) if value else []


def _elements(value: Value | None) -> list[Dim]:
    return list(value.ints()) if value and value.constant and value.dtype.kind == "i" else []


def _carriers(node: Node, position: int) -> Iterator[Value]:
    """The values that hold the operand's elements next, perhaps shifted or rearranged."""
    if node.op not in SPECS or position not in SPECS[node.op].data_positions(node):
        return
    spec = SPECS[node.op]
    if spec.has(_CARRIES):
        yield from node.outputs
    argument = spec.data_positions(node).index(position)
    for graph in node.subgraphs:
        yield from graph.inputs[argument : argument + 1]
