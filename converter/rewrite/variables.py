"""A program's variables: reading and writing one, and finding where that is done."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from converter.errors import ConverterError
from converter.ir import Node, Program, Type, Value
from converter.ir.types import RESOURCE
from converter.ir.walk import reachable
from converter.rewrite.builder import Builder


class Variable(NamedTuple):
    name: str
    declared: Type

    def read(self, b: Builder) -> Value:
        fresh = Type.declared(self.declared.dtype, self.declared.sizes)
        return b.READ_VARIABLE(self._handle(b), out=fresh)

    def write(self, b: Builder, value: Value) -> None:
        if not self.declared.admits(value.type):
            raise ConverterError(f"it assigns {value.type} to a {self.declared} variable")
        if self.declared.is_static:
            # Reads count on this shape, so a value of another size must fail here.
            value = b.reshape(value, self.declared.sizes or ())
        b.emit_all("ASSIGN_VARIABLE", self._handle(b), value, out=[])

    def _handle(self, b: Builder) -> Value:
        """Once in a graph: XNNPACK reorders the reads and writes of two handles to one variable."""
        first = b.inside(b.graph)
        for node in b.graph:
            if node.op not in ("CALL_ONCE", "VAR_HANDLE"):
                first.before = node
                break
            if node.options.get("shared_name") == self.name:
                return node.out
        return first.VAR_HANDLE(container="", shared_name=self.name, out=Type(RESOURCE, ()))


class Accesses(NamedTuple):
    reads: list[Node]
    writes: list[Node]


def accesses(program: Program) -> dict[str, Accesses]:
    """By the variable's name."""
    handles: dict[str, list[Value]] = defaultdict(list)
    for node in program.nodes:
        if node.op == "VAR_HANDLE":
            handles[node.options["shared_name"]].append(node.out)
    found = {}
    for name, opened in handles.items():
        users = [user for handle in reachable(opened, _passed_on) for user in handle.users]
        reads, writes = (
            [x for x in users if x.op == op] for op in ("READ_VARIABLE", "ASSIGN_VARIABLE")
        )
        found[name] = Accesses(reads, writes)
    return found


def _passed_on(handle: Value) -> list[Value]:
    """The same handle inside the loops and branches that take it, and after those loops."""
    passed = []
    for user, position in handle.uses:
        passed += [graph.inputs[position - (user.op == "IF")] for graph in user.subgraphs]
        passed += [user.outputs[position]] if user.op == "WHILE" else []
    return passed
