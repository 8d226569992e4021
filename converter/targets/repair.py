"""The walk that replaces each node until a runtime's kernels take all of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from converter.errors import ConverterError
from converter.ir import Graph, Node, Program, Type, Value
from converter.ops import SPECS, Trait
from converter.rewrite.builder import Builder, Size
from converter.rewrite.emitter import Operand

# The values that replace a node's outputs, or None where the node may stay.
Replacement: TypeAlias = "Value | Sequence[Value] | None"


class Mender(Builder):
    """A builder that remembers its nodes, since they may need repair in their turn."""

    def __init__(
        self, program: Program, graph: Graph, before: Node | None = None, source: str = ""
    ) -> None:
        super().__init__(program, graph, before, source)
        self.emitted: dict[Node, None] = {}

    def emit_all(
        self, op: str, *inputs: Operand | None, out: Sequence[Type] | None = None, **options: Any
    ) -> list[Value]:
        results = super().emit_all(op, *inputs, out=out, **options)
        self.emitted.update((value.producer, None) for value in results if value.producer)
        return results

    def redo(self, node: Node, *inputs: Operand | None, **changes: Any) -> list[Value]:
        """`like`, for ops with any number of results."""
        return self.emit_all(node.op, *inputs, **(node.options | changes))

    def reshape(self, x: Value, sizes: Sequence[Size] | Value) -> Value:
        """Skips earlier reshapes, so that repaired neighbours meet in a low rank."""
        while x.producer and x.producer.op in SPECS and SPECS[x.producer.op].has(Trait.RESHAPES):
            x = x.producer.operands[0]
        return super().reshape(x, sizes)


Repair: TypeAlias = Callable[[Mender, Node], Replacement]


def repair_all(program: Program, repairs_for: Callable[[str], Sequence[Repair]]) -> None:
    """Apply to each node the first of its op's repairs that changes it, and so on for the result."""
    for graph in program.graphs:
        b = Mender(program, graph)
        pending = graph.nodes[::-1]
        while pending:
            node = pending.pop()
            b.before, b.source = node, node.source
            try:
                _repair(b, node, repairs_for(node.op))
            except ConverterError as error:
                raise error.locate(node=node.source, op=node.op) from None
            pending.extend(new for new in reversed(b.emitted) if new.graph)
            b.emitted.clear()


def _repair(b: Mender, node: Node, repairs: Sequence[Repair]) -> None:
    for repair in repairs:
        results = repair(b, node)
        if results is not None:
            _replace(b, node, [results] if isinstance(results, Value) else results)
            return


def _replace(b: Mender, node: Node, results: Sequence[Value]) -> None:
    for old, new in zip(node.outputs, results, strict=True):
        assert old.type.admits(new.type), f"{node}: {old} became {new}"
        if new.producer in b.emitted:
            # Later nodes were inferred from the old value's symbols.
            new.name, new.contents = old.name, old.contents
            new.type = new.type if new.type.is_static else old.type
        b.graph.replace_uses(old, new)
    b.graph.remove(node)
