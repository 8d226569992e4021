"""Computing in float32 what a model computes in float16, float64 or complex128."""

from __future__ import annotations

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Constant, DType, Graph, Node, Program, Value
from converter.ir.graph import CUSTOM
from converter.ir.types import C64, C128, F16, F32, F64
from converter.rewrite.builder import Builder

_COMPUTED_IN = {F16: F32, F64: F32, C128: C64}
_FLOAT32 = np.finfo(np.float32)


def narrow_floats(program: Program) -> None:
    """Leave those types only at the signatures, and at ops that depend on their layout."""
    entries = {signature.graph for signature in program.signatures}
    for graph in program.graphs:
        if _holds_other_floats(graph):
            _Narrowing(program, graph).run(is_entry=graph in entries)


def _holds_other_floats(graph: Graph) -> bool:
    inner = (value for node in graph.nodes for value in (*node.operands, *node.outputs))
    return any(value.dtype in _COMPUTED_IN for value in (*graph.inputs, *graph.outputs, *inner))


class _Narrowing:
    """One walk over one graph. Each node reads operands of the types that it will work in."""

    def __init__(self, program: Program, graph: Graph) -> None:
        self.program = program
        self.graph = graph
        # The type that each retyped value had in the model.
        self.declared: dict[Value, DType] = {}
        self.narrowed: dict[Value, Value] = {}

    def run(self, *, is_entry: bool) -> None:
        if not is_entry:
            self._retype(self.graph.inputs)
        for node in self.graph.nodes:
            if node.op == "CAST":
                self._cast(node)
            elif node.op in ("BITCAST", CUSTOM):
                self._restore_operands(node)
            else:
                self._narrow_operands(node)
                self._retype(node.outputs)
        (self._restore_operands if is_entry else self._narrow_operands)(self.graph.end)

    def _retype(self, values: list[Value] | tuple[Value, ...]) -> None:
        for value in values:
            if value.dtype in _COMPUTED_IN:
                self._warn(value.dtype)
                self.declared[value] = value.dtype
                value.type = value.type.with_dtype(_COMPUTED_IN[value.dtype])

    def _narrow_operands(self, node: Node) -> None:
        b = Builder.at(self.program, node)
        self.graph.set_inputs(node, [value and self._narrow(b, value) for value in node.inputs])
        for name, option in node.options.items():
            if isinstance(option, np.dtype):
                node.options[name] = _COMPUTED_IN.get(option, option)

    def _narrow(self, b: Builder, value: Value) -> Value:
        dtype = _COMPUTED_IN.get(value.dtype)
        if dtype is None:
            return value
        self._warn(value.dtype)
        if data := value.constant:
            return b.const(Constant.derived("narrow", [data], dtype, data.shape, _saturated))
        if value not in self.narrowed:
            self.narrowed[value] = b.cast(value, dtype)
        return self.narrowed[value]

    def _restore_operands(self, node: Node) -> None:
        b = Builder.at(self.program, node)
        if node.op == "BITCAST" and self.declared.get(node.operands[0]) in (F64, C128):
            raise ConverterError(
                "it reads the bits of a 64-bit float, which LiteRT computes in 32 bits",
                "Use float32 in this part of the model.",
                node=node.source,
                op=node.op,
            )
        restored = [x and b.cast(x, self.declared.get(x, x.dtype)) for x in node.inputs]
        self.graph.set_inputs(node, restored)

    def _cast(self, node: Node) -> None:
        """A cast to float16 stays for its rounding, and its users widen the result again."""
        (x,), dtype = node.operands, node.out.dtype
        if dtype in (F64, C128):
            self._retype(node.outputs)
        node.options |= {"in_data_type": x.dtype, "out_data_type": node.out.dtype}

    def _warn(self, dtype: DType) -> None:
        if dtype != F16:
            self.program.warn(
                f"LiteRT has no {dtype} arithmetic, so it is done in {_COMPUTED_IN[dtype]}."
            )


def _saturated(array: Array) -> Array:
    """In 32-bit floats, where a huge fill stays finite and a tiny epsilon stays above zero."""
    if array.dtype == F64:
        size = np.clip(np.abs(array), _FLOAT32.tiny, _FLOAT32.max)
        array = np.where(np.isfinite(array) & (array != 0), np.copysign(size, array), array)
    with np.errstate(over="ignore"):
        return array.astype(_COMPUTED_IN[array.dtype])
