"""Computing in 32 bits what a model computes in a type that has no kernels at all."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Constant, DType, Graph, Node, Program, Value
from converter.ir.graph import CUSTOM, SEALED
from converter.ir.types import C64, C128, F16, F32, F64, I32, I64
from converter.rewrite.builder import Builder

_FLOATS = {F16: F32, F64: F32, C128: C64}
_INTEGERS = {I64: I32}
_SEGMENT_BOUNDS = {
    "UNSORTED_SEGMENT_MAX": ("MAXIMUM", np.finfo(np.float16).min),
    "UNSORTED_SEGMENT_MIN": ("MINIMUM", np.finfo(np.float16).max),
}


def narrow_floats(program: Program) -> None:
    """Leave float16, float64 and complex128 only at the signatures and at opaque ops."""
    for node in list(program.nodes):
        if node.op in _SEGMENT_BOUNDS and node.out.dtype == F16:
            _bound_segments(Builder.at(program, node), node)
    entries = {signature.graph for signature in program.signatures}
    for dtype in _narrow(program, _FLOATS, entries):
        if dtype != F16:
            program.warn(f"LiteRT has no {dtype} arithmetic, so it is done in {_FLOATS[dtype]}.")


def _bound_segments(b: Builder, node: Node) -> None:
    """An empty segment holds its type's limit, and float32's would round to infinity."""
    op, limit = _SEGMENT_BOUNDS[node.op]
    b.graph.replace_uses(node.out, b.emit(op, b.like(node, *node.inputs, out=node.out.type), limit))
    b.graph.remove(node)


def narrow_integers(program: Program) -> bool:
    """Make every int64 tensor int32, inputs and outputs too. Returns whether there was any."""
    return bool(_narrow(program, _INTEGERS, set()))


def refuse_wide_constants(program: Program) -> None:
    for node in [*program.nodes, *(graph.end for graph in program.graphs)]:
        if any(
            x.constant and x.dtype == I64 and beyond_int32(x.array()).size for x in node.operands
        ):
            raise ConverterError(
                "it has an int64 constant that int32 cannot hold, and the target has no int64",
                "Use --target cpu, or cut the graph around this node.",
                node=node.source,
                op=node.op,
            )


def beyond_int32(array: Array) -> Array:
    """Those elements, but for int64's own limits, which only mean that there is no bound."""
    is_limit = (array == np.iinfo(np.int64).min) | (array == np.iinfo(np.int64).max)
    return np.extract((array != array.astype(I32)) & ~is_limit, array)


def _narrow(program: Program, table: Mapping[DType, DType], entries: set[Graph]) -> list[DType]:
    """Returns the types that were narrowed."""
    narrowing = _Narrowing(program, table)
    for graph in program.graphs:
        inner = (value for node in graph.nodes for value in (*node.operands, *node.outputs))
        if any(value.dtype in table for value in (*graph.inputs, *graph.outputs, *inner)):
            narrowing.run(graph, keeps_boundary=graph in entries)
    return list(narrowing.seen)


class _Narrowing:
    """A walk in which each node comes to read operands of the types that it will work in."""

    def __init__(self, program: Program, table: Mapping[DType, DType]) -> None:
        self.program = program
        self.table = table
        self.seen: dict[DType, None] = {}
        # The type that each retyped value had in the model.
        self.declared: dict[Value, DType] = {}
        # The casts of the values that keep their types.
        self.casts: dict[Value, Value] = {}

    def run(self, graph: Graph, *, keeps_boundary: bool) -> None:
        if not keeps_boundary:
            self._retype(graph.inputs)
        for node in graph.nodes:
            if node.op == "CAST":
                self._cast(node)
            elif node.op in ("BITCAST", CUSTOM, SEALED):
                self._restore_operands(node)
            else:
                self._narrow_operands(node)
                self._retype(node.outputs)
        (self._restore_operands if keeps_boundary else self._narrow_operands)(graph.end)

    def _retype(self, values: Iterable[Value]) -> None:
        for value in values:
            if value.dtype in self.table:
                self.seen[value.dtype] = None
                self.declared[value] = value.dtype
                value.type = value.type.with_dtype(self.table[value.dtype])

    def _narrow_operands(self, node: Node) -> None:
        b = Builder.at(self.program, node)
        b.graph.set_inputs(node, [value and self._narrowed(b, value) for value in node.inputs])
        for name, option in node.options.items():
            if isinstance(option, np.dtype):
                node.options[name] = self.table.get(option, option)

    def _narrowed(self, b: Builder, value: Value) -> Value:
        dtype = self.table.get(value.dtype)
        if dtype is None:
            return value
        self.seen[value.dtype] = None
        if data := value.constant:
            return b.const(Constant.derived("saturate", [data], dtype, data.shape, saturated))
        if value not in self.casts:
            self.casts[value] = b.cast(value, dtype)
        return self.casts[value]

    def _restore_operands(self, node: Node) -> None:
        b = Builder.at(self.program, node)
        if node.op == "BITCAST" and self.declared.get(node.operands[0], F32) in (F64, C128):
            raise ConverterError(
                "it reads the bits of a 64-bit float, which LiteRT computes in 32 bits",
                "Use float32 in this part of the model.",
                node=node.source,
                op=node.op,
            )
        restored = [x and b.cast(x, self.declared.get(x, x.dtype)) for x in node.inputs]
        b.graph.set_inputs(node, restored)

    def _cast(self, node: Node) -> None:
        """A cast to float16 stays for its rounding, and its users widen the result again."""
        if node.out.dtype != F16:
            self._retype(node.outputs)
        node.options |= {"in_data_type": node.operands[0].dtype, "out_data_type": node.out.dtype}


def saturated(array: Array) -> Array:
    """In 32 bits, where a huge fill or bound stays huge and a tiny epsilon stays above zero."""
    if array.dtype == I64:
        return np.asarray(np.clip(array, np.iinfo(np.int32).min, np.iinfo(np.int32).max), I32)
    if array.dtype == F64:
        size = np.clip(np.abs(array), np.finfo(np.float32).tiny, np.finfo(np.float32).max)
        array = np.where(np.isfinite(array) & (array != 0), np.copysign(size, array), array)
    with np.errstate(over="ignore"):
        return array.astype(_FLOATS[array.dtype])
