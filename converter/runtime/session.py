"""The tensors of one loaded model between calls, with LiteRT's rules for using them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Graph, Node, Type, Value
from converter.ir.graph import CUSTOM
from converter.ir.types import STRING, dtype_name
from converter.runtime.executor import Executor
from converter.runtime.kernels import CustomOps
from converter.tflite.elements import as_strings
from converter.tflite.reader import read


class BadValueError(ConverterError, ValueError):
    """Where LiteRT raises a ValueError, so that code written for it catches ours."""


class RunError(ConverterError, RuntimeError):
    """Likewise, where it raises a RuntimeError."""


class Session:
    def __init__(self, model: Path | bytes, custom_ops: CustomOps | None, preserve: bool) -> None:
        with _raising(BadValueError):
            self.file = read(model)
        keep = (lambda node, _, arrays: self._keep(node.outputs, arrays)) if preserve else None
        self.executor = Executor(self.file.program, custom_ops=custom_ops, observe=keep)
        self._arrays: dict[Value, Array] = {}
        self._shapes = dict(self.file.shapes)
        self._allocated: set[Graph] = set()
        # Graphs whose inputs were resized since the shapes of their other tensors were noted.
        self._stale: set[Graph] = set()

    def graph(self, index: int) -> Graph:
        if not 0 <= index < len(self.file.graphs):
            raise BadValueError(f"the model has no subgraph {index}")
        return self.file.graphs[index]

    def value(self, graph: Graph, index: int) -> Value:
        tensors = self.file.tensors[graph]
        if not 0 <= index < len(tensors):
            raise BadValueError(f"tensor index {index} is invalid, as there are {len(tensors)}")
        return tensors[index]

    def shape(self, graph: Graph, value: Value) -> tuple[int, ...]:
        if value.producer and graph in self._stale and graph in self._allocated:
            self._propagate_shapes(graph)
        return self._shapes[value]

    def resize(self, graph: Graph, value: Value, shape: tuple[int, ...], *, strict: bool) -> None:
        if min(shape, default=0) < 0 or value.constant:
            raise BadValueError(f"{_named(value)} cannot be resized to {list(shape)}")
        if strict and not value.type.admits(Type(value.dtype, shape)):
            raise RunError(
                f"{_named(value)} cannot be resized to {list(shape)}",
                "With strict=True, only the dimensions that are -1 in shape_signature can change.",
            )
        if shape != self._shapes[value]:
            self._shapes[value] = shape
            self._allocated.discard(graph)
            self._stale.add(graph)

    def allocate(self, graph: Graph) -> None:
        if graph in self._allocated:
            return
        with _raising(RunError, self.file.name):
            self.executor.prepare(graph)
            self.executor.reset_variables(self.file.tensors[graph])
        for value in self.file.tensors[graph]:
            self._arrays.pop(value, None)
        self._allocated.add(graph)

    def view(self, graph: Graph, value: Value) -> Array:
        """The tensor's own array."""
        if value.constant:
            return value.array()
        if value in self._arrays:
            return self._arrays[value]
        if graph not in self._allocated:
            raise BadValueError(f"{_named(value)} is unallocated", "Call allocate_tensors() first.")
        if value.is_variable:
            return self.executor.variable(value)
        if value not in graph.inputs and value not in graph.outputs:
            raise BadValueError(
                f"{_named(value)} is not kept",
                "Pass experimental_preserve_all_tensors=True, and read it after invoke().",
            )
        self._arrays[value] = self._zeros(value, self.shape(graph, value))
        return self._arrays[value]

    def set(self, graph: Graph, value: Value, data: object) -> None:
        array = np.asarray(data)
        with _raising(BadValueError, self.file.name):
            array = as_strings(array) if array.dtype.kind in "OSU" else array
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        if array.dtype != value.dtype or array.shape != self._shapes[value]:
            raise _mismatch(value, array, self._shapes[value])
        if value.constant:
            raise BadValueError(f"cannot set {_named(value)}, which is a constant")
        self.view(graph, value)[...] = array

    def invoke(self, graph: Graph) -> None:
        if graph not in self._allocated:
            raise RunError("the model is not ready to be invoked", "Call allocate_tensors() first.")
        inputs = [self.view(graph, value) for value in graph.inputs]
        with _raising(RunError, self.file.name):
            self._keep(graph.outputs, self.executor.run(graph, inputs))
        self._stale.discard(graph)

    def _keep(self, values: Sequence[Value], arrays: Sequence[Array]) -> None:
        for value, array in zip(values, arrays, strict=True):
            self._arrays[value] = array.copy()
            self._shapes[value] = array.shape

    def _propagate_shapes(self, graph: Graph) -> None:
        """Learn the shapes from a run on zeros, unless that may not end or runs a user's code."""
        self._stale.discard(graph)
        if any(node.op in ("WHILE", CUSTOM) for node in self.file.program.nodes):
            return

        def note(node: Node, _: object, arrays: Sequence[Array]) -> None:
            self._shapes.update(zip(node.outputs, (array.shape for array in arrays), strict=True))

        with suppress(ConverterError):
            zeros = [self._zeros(value, self._shapes[value]) for value in graph.inputs]
            Executor(self.file.program, observe=note).run(graph, zeros)

    def _zeros(self, value: Value, shape: tuple[int, ...]) -> Array:
        try:
            if value.dtype == STRING:
                return np.full(shape, b"", STRING)
            return np.zeros(shape, value.dtype)
        except (MemoryError, ValueError):
            raise RunError(f"{_named(value)} is too large to allocate at {list(shape)}") from None


@contextmanager
def _raising(kind: type[ConverterError], model: str | None = None) -> Iterator[None]:
    try:
        yield
    except ConverterError as error:
        place = {"model": error.model or model, "node": error.node, "op": error.op}
        raise kind(error.cause, error.remedy, **place) from error.__cause__


def _named(value: Value) -> str:
    return f"the tensor {value.name!r} ({value.type})"


def _mismatch(value: Value, array: Array, shape: tuple[int, ...]) -> BadValueError:
    if array.dtype != value.dtype:
        what, remedy = "type", f"Convert the array to {dtype_name(value.dtype)}."
    else:
        what, remedy = "dimension", "Call resize_tensor_input() and allocate_tensors() first."
    given, expected = Type(array.dtype, array.shape), Type(value.dtype, shape)
    cause = f"cannot set {_named(value)}: {what} mismatch, got {given} but expected {expected}"
    return BadValueError(cause, remedy)
