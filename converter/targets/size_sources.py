"""Telling the sizes that data decides, which may well be 0, from those that inputs' shapes do."""

from __future__ import annotations

from collections.abc import Iterable

from converter.ir import Dim, Graph, Node, Program, Sym, Value
from converter.ir.dims import is_broadcast_of, is_size
from converter.ops import SPECS, Trait, has_trait, is_op

# The ops that may find nothing.
_SEARCHES = {"NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "UNIQUE", "WHERE"}


class SizeSources:
    """Each size is judged where it first appears, through loops and branches too."""

    def __init__(self, program: Program) -> None:
        graphs = dict.fromkeys(signature.graph for signature in program.signatures)
        inputs = [value for graph in graphs for value in graph.inputs]
        self.by_data: set[Dim] = {0}
        # The first size of each input: a batch, or the length of a list.
        self.leading = {value.shape[0] for value in inputs if value.type.dims}
        # The tensors of a network: those that a layer with weights leads to.
        self.learned: set[Value] = set()
        # The sizes of the signatures in which one may grow while another shrinks.
        self.untied: set[Dim] = set()
        self.loop_bodies: set[Graph] = set()
        self._judged = set(_dims(inputs))
        # The tensors whose elements depend on more than the inputs' shapes.
        self._data = set(inputs)
        for graph in graphs:
            earlier, free = set(self._judged), set(_dims(graph.inputs))
            self._visit(graph)
            dims = free | (self._judged - earlier)
            if not (self.by_data.isdisjoint(dims) and _move_together(free, dims)):
                self.untied |= dims

    def _visit(self, graph: Graph) -> None:
        for node in graph.nodes:
            if node.op == "WHILE":
                self._visit_loop(node)
            elif node.op == "IF":
                self._visit_condition(node)
            follows = not self.by_data.isdisjoint(_dims(node.operands))
            is_sized_by_data = node.op in _SEARCHES or not self._data.isdisjoint(_sizing(node))
            for dim in _dims(node.outputs):
                self._judge(dim, follows or is_sized_by_data)
            reads_data = not (
                self._data.isdisjoint(node.operands) or is_op(node, Trait.READS_NO_DATA)
            )
            if follows or reads_data or has_trait(node, Trait.IMPURE) or node.subgraphs:
                self._data.update(node.outputs)
            if _applies_weights(node) or not self.learned.isdisjoint(node.operands):
                self.learned.update(node.outputs)

    def _visit_loop(self, node: Node) -> None:
        test, step = (node.options[f"{part}_subgraph_index"] for part in ("cond", "body"))
        self.loop_bodies.add(step)
        columns = node.operands, step.outputs, step.inputs, test.inputs, node.outputs
        for part in zip(*columns, strict=True):
            for initial, following, *held in _axes(part):
                may_vanish = initial in self.by_data or not _never_shrinks(held[0], following)
                for dim in held:
                    self._judge(dim, may_vanish)
        self._enter(node, node.operands)

    def _visit_condition(self, node: Node) -> None:
        for branch in node.subgraphs:
            for pair in zip(node.operands[1:], branch.inputs, strict=True):
                for outer, inner in _axes(pair):
                    self._judge(inner, outer in self.by_data)
        self._enter(node, node.operands[1:])
        for part in zip(node.outputs, *(branch.outputs for branch in node.subgraphs), strict=True):
            for result, *given in _axes(part):
                self._judge(result, not self.by_data.isdisjoint(given))

    def _enter(self, node: Node, arguments: list[Value]) -> None:
        for graph in node.subgraphs:
            self._data.update(value for value in graph.inputs if value.contents is None)
            pairs = zip(arguments, graph.inputs, strict=True)
            self.learned.update(inner for outer, inner in pairs if outer in self.learned)
            self._visit(graph)

    def _judge(self, dim: Dim, is_by_data: bool) -> None:
        if isinstance(dim, Sym) and dim not in self._judged:
            self._judged.add(dim)
            if is_by_data:
                self.by_data.add(dim)


def _sizing(node: Node) -> set[Value]:
    """The operands whose elements may decide the sizes of the results."""
    has_data = node.op in SPECS and node.op != "RANGE"
    return set(node.operands) - set(SPECS[node.op].data_operands(node) if has_data else ())


def _move_together(free: set[Sym], dims: set[Sym]) -> bool:
    """The batches of several inputs do, if they are broadcast against each other."""
    return any(all(is_broadcast_of(dim, each) for each in free) for dim in dims)


def _dims(values: Iterable[Value]) -> list[Sym]:
    return [dim for value in values for dim in value.type.dims or () if isinstance(dim, Sym)]


def _axes(values: Iterable[Value]) -> Iterable[tuple[Dim, ...]]:
    """For each axis, its size in each of the values."""
    return zip(*(value.type.dims or () for value in values), strict=False)


def _never_shrinks(before: Dim, after: Dim) -> bool:
    if not isinstance(before, Sym):
        return True
    return is_size(after - before) or is_broadcast_of(after, before)


def _applies_weights(node: Node) -> bool:
    is_layer = node.op == "BATCH_MATMUL" or has_trait(node, Trait.AFFINE)
    return is_layer and not node.subgraphs and any(x.constant for x in node.operands[:2])
