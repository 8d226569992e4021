"""Adding nodes to a graph, with their types inferred and their constants folded on the way."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from converter._schema.tflite import option_defaults
from converter.ir import Array, Constant, DType, Graph, Node, Origin, Program, Type, Value
from converter.ir.types import F32, I32, STRING
from converter.ops import SPECS, OpSpec, spec_of
from converter.rewrite.folding import fold, follow_contents

# A plain number or list takes the type of the op's data, or else int32 or float32.
Operand: TypeAlias = "Value | Array | np.generic | float | complex | bytes | Sequence[Any]"


@dataclass(eq=False)
class Emitter:
    """Emits ops in any dtype and rank: `b.ADD(x, 1)` is `b.emit("ADD", x, 1)`."""

    program: Program
    graph: Graph
    # New nodes go ahead of this one, or at the end.
    before: Node | None = None
    source: str = ""
    origins: frozenset[Origin] = frozenset()

    @classmethod
    def at(cls, program: Program, node: Node) -> Self:
        """For code that replaces `node`."""
        assert node.graph is not None
        return cls(program, node.graph, node, node.source, node.origins)

    def inside(self, graph: Graph) -> Self:
        """For the code of a subgraph."""
        inner = copy.copy(self)
        inner.graph, inner.before = graph, None
        return inner

    if TYPE_CHECKING:

        def __getattr__(self, op: str) -> Callable[..., Value]: ...

    def const(self, data: Operand | Constant, dtype: DType | None = None) -> Value:
        if isinstance(data, Value):
            return data
        if isinstance(data, Constant):
            return self.program.constant(data)
        with np.errstate(over="ignore"):
            array = np.asarray(data, dtype)
        if dtype is None and not isinstance(data, np.ndarray | np.generic):
            plain = {"i": I32, "f": F32 if array.size else I32, "S": STRING}
            array = np.asarray(data, plain.get(array.dtype.kind))
        return self.program.constant(Constant.of(array))

    def emit(
        self, op: str, *inputs: Operand | None, out: Type | None = None, **options: Any
    ) -> Value:
        """The op's first result. `out` states its type where the operands do not imply it."""
        return self.emit_all(op, *inputs, out=out and [out], **options)[0]

    def emit_all(
        self, op: str, *inputs: Operand | None, out: Sequence[Type] | None = None, **options: Any
    ) -> list[Value]:
        spec = spec_of(op)
        operands = self._operands(spec, inputs)
        node = Node(op, operands, (), _complete(op, options), self.source, self.origins)
        types = spec.output_types(node) if out is None else out
        results = [Value(type) for type in types]
        node.set_outputs(results)
        if constants := fold(spec, node):
            return [self.program.constant(constant) for constant in constants]
        for index, contents in enumerate(follow_contents(spec, node) or ()):
            results[index].contents = contents
            if all(isinstance(element, int) for element in contents.flat):
                results[index] = self.const(contents, results[index].dtype)
        if not results or any(result.producer for result in results):
            self.graph.insert(node, self.before)
        return results

    def like(self, node: Node, *inputs: Operand | None, **changes: Any) -> Value:
        """The same op on other operands, with some options changed."""
        return self.emit(node.op, *inputs, **(node.options | changes))

    def _operands(self, spec: OpSpec, inputs: Sequence[Operand | None]) -> list[Value | None]:
        if len(values := [x for x in inputs if x is None or isinstance(x, Value)]) == len(inputs):
            return values
        positions = range(len(inputs))[spec.data]
        dtype = next((x.dtype for x in inputs[spec.data] if isinstance(x, Value)), None)
        return [
            None if x is None else self.const(x, dtype if position in positions else None)
            for position, x in enumerate(inputs)
        ]


def _method(op: str) -> Callable[..., Value]:
    return lambda b, *inputs, **options: b.emit(op, *inputs, **options)


# A real `__getattr__` would slow every access to a builder.
for _op in SPECS:
    setattr(Emitter, _op, _method(_op))


def _complete(op: str, options: dict[str, Any]) -> dict[str, Any]:
    defaults = option_defaults(op)
    complete = {**defaults, **options}
    if len(complete) > len(defaults):
        raise TypeError(f"{op} has no option {', '.join(options.keys() - defaults.keys())}")
    return complete
