"""Follows the model's saver to learn which checkpoint entry restores which resource."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from converter import limits
from converter.errors import ConverterError
from converter.frontends.tensorflow.format.graph import CALL_OPS, Function, Ref, TfNode
from converter.frontends.tensorflow.format.library import Library
from converter.frontends.tensorflow.format.protos import damaged
from converter.ir.constant import Constant
from converter.ir.types import STRING

# Each takes the resource, then the tensors that are restored into it.
_RESTORING_OPS = ("Assign", "AssignVariableOp", "LookupTableImport", "LookupTableImportV2")


class SavedPart(NamedTuple):
    """A checkpoint entry, and the slice of it where the variable is partitioned."""

    key: str
    slice_spec: str


class _Frame(NamedTuple):
    """A function as one call runs it. The top-level graph has no caller."""

    function: Function
    call: TfNode | None = None
    caller: _Frame | None = None
    depth: int = 0


class Output(NamedTuple):
    """The node that computes a tensor, behind any calls and identities."""

    node: TfNode
    output: int
    frame: _Frame


class Tracer:
    """Follows tensors through calls and identities, within the limits on nesting and size."""

    def __init__(self, graph: Function, library: Library) -> None:
        self.top = _Frame(graph)
        self._library = library
        self._steps = 0

    def output(self, ref: Ref, frame: _Frame) -> Output:
        while True:
            self._step()
            node = frame.function.nodes[ref.node]
            if node.op in ("Identity", "IdentityN") and ref.index < len(node.inputs):
                ref = node.inputs[ref.index]
            elif node.op == "_Arg" and frame.call and frame.caller:
                ref, frame = frame.call.inputs[node.attrs["index"]], frame.caller
            elif node.op in CALL_OPS:
                frame = self._enter(node, frame)
                if ref.index >= len(frame.function.results):
                    raise damaged("the graph", f"{node.name} has no output {ref.index}")
                ref = frame.function.results[ref.index]
            else:
                return Output(node, ref.index, frame)

    def executed(self, root: str) -> Iterator[tuple[TfNode, _Frame]]:
        """The nodes that a top-level node needs, and every node of the functions they call."""
        graph = self.top.function
        needed, pending = {root: graph.nodes[root]}, [graph.nodes[root]]
        while pending:
            node = pending.pop()
            for name in (*(ref.node for ref in node.inputs), *node.controls):
                if name not in needed:
                    needed[name] = graph.nodes[name]
                    pending.append(needed[name])
        frames = [(self.top, needed)]
        while frames:
            frame, nodes = frames.pop()
            for node in nodes.values():
                self._step()
                if node.op in CALL_OPS:
                    callee = self._enter(node, frame)
                    frames.append((callee, callee.function.nodes))
                yield node, frame

    def _enter(self, call: TfNode, frame: _Frame) -> _Frame:
        function = self._library.function(call.attrs["f"].name)
        if frame.depth >= limits.MAX_NESTING:
            raise damaged("the graph", f"{function.name} is recursive, or nested too deeply")
        if len(call.inputs) != len(function.params):
            raise damaged("the graph", f"{call.name} passes the wrong number of arguments")
        return _Frame(function, call, frame, frame.depth + 1)

    def _step(self) -> None:
        self._steps += 1
        if self._steps > 4 * limits.MAX_INLINED_NODES:
            raise damaged("the saver", "it has a cycle, or is too large")


class Saver:
    """What running the restore op would do."""

    def __init__(self, graph: Function, library: Library, restore_op: str | None) -> None:
        self._tracer = Tracer(graph, library)
        self._restores: list[tuple[Output, list[Output]]] = []
        for node, frame in self._tracer.executed(restore_op) if restore_op else ():
            if node.op in _RESTORING_OPS and len(node.inputs) > 1:
                resource, *values = (self._tracer.output(ref, frame) for ref in node.inputs)
                self._restores.append((resource, values))
        self._values = {resource_identity(to.node): values for to, values in self._restores}

    def stored(self, node: str) -> list[SavedPart]:
        """What is restored into a top-level node: a value, keys and values, or nothing."""
        resource = self._tracer.output(Ref(node, 0), self._tracer.top).node
        return [self._stored(value) for value in self._values.get(resource_identity(resource), ())]

    @cached_property
    def targets(self) -> dict[str, str]:
        """The top-level node that each checkpoint entry is restored into."""
        return {
            self._stored(value).key: resource.node.name
            for resource, values in self._restores
            for value in values
            if resource.frame is self._tracer.top and value.node.op == "RestoreV2"
        }

    def _stored(self, output: Output) -> SavedPart:
        node = output.node
        if node.op != "RestoreV2" or len(node.inputs) != 3:
            raise ConverterError(
                f"the saver restores this through {node.op}, not straight from a V2 checkpoint",
                "Load the model with TensorFlow 2 and save it again.",
            )
        key, spec = (self._string(ref, output) for ref in node.inputs[1:])
        return SavedPart(key, spec)

    def _string(self, ref: Ref, restore: Output) -> str:
        node = self._tracer.output(ref, restore.frame).node
        value = node.attrs["value"] if node.op == "Const" else None
        if not isinstance(value, Constant) or value.dtype != STRING or value.size <= restore.output:
            raise damaged("the saver", f"{restore.node.name} does not name what it restores")
        return str(value.load().flat[restore.output].decode(errors="replace"))


def resource_identity(node: TfNode) -> tuple[str, ...]:
    """Equal for nodes that open the same variable or table."""
    shared_name = node.attrs.get("shared_name")
    return (node.op, node.attrs.get("container", ""), shared_name) if shared_name else (node.name,)
