"""A program as text, for developers."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from converter.ir.dims import Sym
from converter.ir.graph import Graph, Node, Value
from converter.ir.program import Program
from converter.ir.types import dtype_name

# A constant with more elements is shown by number only.
_MOST_SHOWN = 8


def dump(program: Program) -> str:
    """Every graph, one node to a line. The same program always gives the same text."""
    printer = _Printer(program)
    lines = [
        f"signature {each.key}({', '.join(port.key for port in each.inputs)}) -> "
        f"({', '.join(port.key for port in each.outputs)}) = {printer.graphs[each.graph]}"
        for each in program.signatures
    ]
    for graph in printer.graphs:
        lines += ["", *printer.lines(graph)]
    return "".join(f"{line}\n" for line in lines)


class _Printer:
    def __init__(self, program: Program) -> None:
        self.graphs = {graph: f"@{index}" for index, graph in enumerate(program.graphs)}
        self._values: dict[Value, int] = {}
        self._unknowns: dict[int, int] = defaultdict(itertools.count().__next__)

    def lines(self, graph: Graph) -> Iterator[str]:
        yield f"graph {self.graphs[graph]} {graph.name}({self._definitions(graph.inputs)})"
        yield from (f"  {self._node(node)}" for node in graph.nodes)
        yield f"  return {', '.join(self._operand(value) for value in graph.outputs)}"

    def _node(self, node: Node) -> str:
        arguments = [self._operand(value) for value in node.inputs]
        for name, option in node.options.items():
            arguments.append(
                f"{name}={self.graphs[option] if isinstance(option, Graph) else option}"
            )
        results = f"{self._definitions(node.outputs)} = " if node.outputs else ""
        source = f"  # {node.source}" if node.source else ""
        return f"{results}{node.op}({', '.join(arguments)}){source}"

    def _definitions(self, values: Sequence[Value]) -> str:
        return ", ".join(f"{self._operand(value)}: {self._type(value)}" for value in values)

    def _operand(self, value: Value | None) -> str:
        if value is None:
            return "none"
        if value.constant and value.constant.size <= _MOST_SHOWN:
            return f"{dtype_name(value.dtype)}({value.array().tolist()})"
        number = self._values.setdefault(value, len(self._values))
        return f"${number}: {self._type(value)}" if value.constant else f"%{number}"

    def _type(self, value: Value) -> str:
        dims = value.type.dims
        shape = "*" if dims is None else ",".join(self._dim(dim) for dim in dims)
        quantized = " quantized" if value.type.quantization else ""
        return f"{dtype_name(value.dtype)}[{shape}]{quantized}"

    def _dim(self, dim: int | Sym) -> str:
        return dim.spelled(self._unknowns.__getitem__) if isinstance(dim, Sym) else str(dim)
