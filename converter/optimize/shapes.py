"""Shape arithmetic: reading each dynamic size once, from the first tensor that has it.

A SHAPE of an intermediate tensor counts as its second user, and so would block every fusion.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable

from converter.ir import Dim, Graph, Program, Sym, Value
from converter.ir.dims import products
from converter.ops import has_effect
from converter.rewrite.builder import Builder, Size


def share_sizes(program: Program, graph: Graph) -> int:
    """Rebuild each tensor of known dimensions where it is used. Returns how many were."""
    sizes = _Sizes(Builder(program, graph))
    # What a loop never changes comes last. A list whose size is read would seem to be in use.
    is_entry = any(signature.graph is graph for signature in program.signatures)
    for value in graph.inputs if is_entry else reversed(graph.inputs):
        sizes.learn(value)
    rebuilt = 0
    for node in (*graph.nodes, graph.end):
        if node.outputs and all(sizes.can_build(output) for output in node.outputs):
            continue
        sizes.b.before, sizes.b.source = node, node.source
        for position, operand in enumerate(node.inputs):
            if operand and sizes.can_build(operand):
                graph.set_input(node, position, sizes.build(operand))
                rebuilt += 1
        for value in node.outputs:
            sizes.learn(value)
    if rebuilt:
        graph.prune(has_effect)
    return rebuilt


class _Sizes:
    """The sizes that are available at one point of a graph."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self._holders: dict[Dim, tuple[Value, int]] = {}
        self._scalars: dict[Dim, Size] = {}
        self._tensors: dict[Hashable, Value] = {}

    def learn(self, value: Value) -> None:
        for axis, dim in enumerate(value.type.dims or ()):
            if isinstance(dim, Sym) and not self._knows(dim):
                self._holders[dim] = value, axis

    def can_build(self, value: Value) -> bool:
        contents = value.contents
        if contents is None or contents.ndim > 1 or not value.producer:
            return False
        return all(dim is not None and self._knows(dim) for dim in contents.flat)

    def build(self, value: Value) -> Value:
        assert value.contents is not None
        dims = tuple(value.contents.flat)
        key = (dims, value.type)
        if key not in self._tensors:
            built = self._vector(dims) if value.rank else self.b.const(self._scalar(dims[0]))
            self._tensors[key] = self.b.cast(built, value.dtype)
        return self._tensors[key]

    def _knows(self, dim: Dim) -> bool:
        if not isinstance(dim, Sym):
            return abs(dim) < 2**31
        return dim in self._holders or all(
            self._knows(coefficient) and all(symbol in self._holders for symbol in symbols)
            for coefficient, *symbols in products(dim)
        )

    def _vector(self, dims: tuple[Dim, ...]) -> Value:
        for holder, _ in (self._holders[dim] for dim in dims if dim in self._holders):
            if holder.shape == dims:
                return self.b.shape(holder)
        return self.b.vector([self._scalar(dim) for dim in dims])

    def _scalar(self, dim: Dim) -> Size:
        if not isinstance(dim, Sym):
            return dim
        if dim not in self._scalars:
            if dim in self._holders:
                self._scalars[dim] = self.b.dim(*self._holders[dim])
            else:
                terms = [self.b.product([*map(self._scalar, each)]) for each in products(dim)]
                self._scalars[dim] = functools.reduce(self.b.ADD, terms)
        return self._scalars[dim]
