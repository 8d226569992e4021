"""Running a program's graphs on NumPy arrays."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from converter.errors import ConverterError, listing
from converter.ir import Array, Graph, Node, Program, Value
from converter.ir.graph import SEALED
from converter.ir.types import I8
from converter.memory import reuse_freed_blocks
from converter.ops.inference import least_sizes
from converter.ops.runs import BUFFER
from converter.ops.spec import Kernel, Prepared
from converter.runtime.kernels import CustomOps, fused_kernels, kernel_for, spare_operand

# Called after each node with its inputs and outputs. An input that the kernel packed is None.
Observer: TypeAlias = "Callable[[Node, Sequence[Array | None], Sequence[Array]], object]"


class Executor:
    """Plans each graph on its first run. State lasts from one run to the next."""

    def __init__(
        self,
        program: Program,
        *,
        custom_ops: CustomOps | None = None,
        observe: Observer | None = None,
    ) -> None:
        reuse_freed_blocks()
        self._program = program
        self._custom_ops = custom_ops or {}
        self._observe = observe
        self._state: dict[Hashable, object] = {}
        self._plans: dict[Graph, _Plan] = {}
        self._constants: dict[Hashable, Array] = {}
        self._variables: dict[Value, Array] = {}

    def run(self, graph: Graph, arrays: Sequence[Array]) -> list[Array]:
        """The results may be views of inputs, constants or state, and must not be changed."""
        with np.errstate(all="ignore"):
            np.setbufsize(BUFFER)
            return self._plan(graph)(*arrays)

    def prepare(self, graph: Graph | None = None) -> None:
        """Load weights and find missing kernels now, for one graph or for every signature."""
        with np.errstate(all="ignore"):
            for each in [graph] if graph else self._program.graphs:
                self._plan(each)

    def variable(self, value: Value) -> Array:
        """The array that a fused recurrent op updates in place."""
        if value not in self._variables:
            self._variables[value] = np.full(least_sizes(value), _initial_state(value), value.dtype)
        return self._variables[value]

    def reset_variables(self, among: Iterable[Value]) -> None:
        for value in self._variables.keys() & among:
            self._variables[value][...] = _initial_state(value)

    def _plan(self, graph: Graph) -> _Plan:
        if graph not in self._plans:
            plan = _Plan(graph, self._held, self._observe)
            # An observer must see every node's own result.
            fused = {} if self._observe else fused_kernels(graph)
            for node in graph.nodes:
                try:
                    plan.add(node, fused.get(node) or self._kernel(node))
                except Exception as error:
                    raise _located(error, node) from error
            plan.finish()
            self._plans[graph] = plan
        return self._plans[graph]

    def _kernel(self, node: Node) -> Prepared:
        node = _unsealed(node)
        called = {name: self._plan(x) for name, x in node.options.items() if isinstance(x, Graph)}
        spare = None if self._observe else spare_operand(node)
        return kernel_for(node, self._custom_ops, {"state": self._state, "spare": spare, **called})

    def _held(self, value: Value) -> Array:
        """The array of a value that nothing computes."""
        if value.constant is None:
            return self.variable(value)
        if value.constant.key not in self._constants:
            self._constants[value.constant.key] = value.constant.load()
        return self._constants[value.constant.key]


class _Step(NamedTuple):
    node: Node
    kernel: Kernel
    # Registers: those that it reads, those that it writes, and those that no later step reads.
    reads: list[int]
    writes: list[int]
    frees: list[int]


class _Plan:
    """A graph as steps over numbered registers. Register 0 holds None, for absent operands."""

    def __init__(
        self, graph: Graph, held: Callable[[Value], Array], observe: Observer | None
    ) -> None:
        self._graph = graph
        self._held = held
        self._observe = observe
        self._initial: list[Array | None] = [None]
        self._registers: dict[Value | None, int] = {None: 0}
        self._steps: list[_Step] = []
        self._inputs = [self._allot(value) for value in graph.inputs]
        self._outputs: list[int] = []

    def add(self, node: Node, kernel: Prepared) -> None:
        run, packed = kernel
        reads = [0 if at in packed else self._find(value) for at, value in enumerate(node.inputs)]
        writes = [self._allot(value) for value in node.outputs]
        self._steps.append(_Step(node, run, reads, writes, []))

    def finish(self) -> None:
        self._outputs = [self._find(value) for value in self._graph.outputs]
        # It refers back to the executor, and the cycle would keep the weights in memory.
        del self._held
        last_uses = {at: step for step in self._steps for at in (*step.reads, *step.writes)}
        for register in last_uses.keys() - self._outputs:
            if register and self._initial[register] is None:
                last_uses[register].frees.append(register)

    def _allot(self, value: Value, array: Array | None = None) -> int:
        self._registers[value] = len(self._initial)
        self._initial.append(array)
        return self._registers[value]

    def _find(self, value: Value | None) -> int:
        if value is None or value in self._registers:
            return self._registers[value]
        return self._allot(value, self._held(value))

    def __call__(self, *arrays: Array) -> list[Array]:
        if len(arrays) != len(self._inputs):
            raise ConverterError(f"a graph with {len(self._inputs)} inputs is given {len(arrays)}")
        registers: list[Any] = self._initial.copy()
        for register, array in zip(self._inputs, arrays, strict=True):
            registers[register] = array
        for node, kernel, reads, writes, frees in self._steps:
            inputs = [registers[register] for register in reads]
            try:
                outputs = kernel(*inputs)
                for register, array in zip(writes, outputs, strict=True):
                    registers[register] = array
            except Exception as error:
                raise _located(error, node, inputs) from error
            if self._observe:
                self._observe(node, inputs, outputs)
            for register in frees:
                registers[register] = None
        return [registers[register] for register in self._outputs]


def _initial_state(value: Value) -> int:
    quantization = value.type.quantization
    return quantization.zero_points[0] if quantization and value.dtype == I8 else 0


def _unsealed(node: Node) -> Node:
    if node.op == SEALED:
        node = copy.copy(node)
        node.unseal()
    return node


def _located(
    error: Exception, node: Node, inputs: Sequence[Array | None] | None = None
) -> ConverterError:
    """Kernels check little themselves: NumPy's complaint is the cause."""
    node = _unsealed(node)
    if isinstance(error, ConverterError):
        cause, remedy = error.cause, error.remedy
        placed = ConverterError(cause, remedy, node=error.node, op=error.op)
    elif inputs is None:
        placed = ConverterError(f"its operands or options are invalid: {error}")
    else:
        pairs = zip(node.inputs, inputs, strict=True)
        shapes = listing(list((value if x is None else x).shape) for value, x in pairs if value)
        placed = ConverterError(
            f"it failed on operands of the shapes {shapes}: {error}",
            "Check the shapes and values of the model's inputs.",
        )
    return placed.locate(node=node.source, op=node.op)
