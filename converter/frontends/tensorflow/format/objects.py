"""TensorFlow 2's object graph: the functions saved on a model, and what they capture."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from converter.errors import ConverterError, listing
from converter.frontends.tensorflow.format import structure
from converter.frontends.tensorflow.format.checkpoint import Checkpoint, foreign
from converter.frontends.tensorflow.format.graph import CALL_OPS, Function, Ref
from converter.frontends.tensorflow.format.protos import Proto, damaged, parse

_CHECKPOINT_OBJECTS = "_CHECKPOINTABLE_OBJECT_GRAPH"


class Trace(NamedTuple):
    """One specialization of a saved function to its arguments."""

    function: str
    # Each argument's type, or its value if that was fixed while tracing.
    arguments: dict[str, str]
    # The keys of its tensor inputs, where they were saved.
    input_keys: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        return f"({', '.join(f'{name}={value}' for name, value in self.arguments.items())})"

    def __str__(self) -> str:
        return self.description


class ObjectGraph:
    """Objects are known by their position. The root is the first, and TensorFlow 1 has none."""

    def __init__(self, data: bytes, graph: Function, checkpoint: Callable[[], Checkpoint]) -> None:
        proto = parse("SavedObjectGraph", data, "the object graph")
        self.objects: list[Proto] = list(proto.nodes)
        self._concrete = proto.concrete_functions
        self._graph = graph
        self._checkpoint = checkpoint

    def at(self, position: int) -> Proto:
        if not 0 <= position < len(self.objects):
            raise damaged("the object graph", f"it has no object {position}")
        return self.objects[position]

    def concrete(self, function: str) -> Proto:
        if function not in self._concrete:
            raise damaged("the object graph", f"the trace {function} is missing")
        return self._concrete[function]

    @cached_property
    def functions(self) -> dict[str, list[Trace]]:
        """The traces of each function by its shortest dotted name, with the outermost first."""
        found = {}
        seen, pending = {0}, deque([("", 0)] if self.objects else [])
        while pending:
            prefix, parent = pending.popleft()
            for child in self.at(parent).children:
                name, saved = prefix + child.local_name, self.at(child.node_id)
                if traces := self.traces(saved):
                    found[name] = traces
                # Below these are only TensorFlow's own helpers, and other names for traces.
                is_internal = name == "signatures" or saved.WhichOneof("kind") is not None
                if child.node_id not in seen and not is_internal:
                    seen.add(child.node_id)
                    pending.append((f"{name}.", child.node_id))
        return found

    def traces(self, saved: Proto) -> list[Trace]:
        if saved.HasField("bare_concrete_function"):
            bare = saved.bare_concrete_function
            names, spec = [bare.concrete_function_name], bare.function_spec
            keys = tuple(bare.argument_keywords)
        else:
            names, spec, keys = saved.function.concrete_functions, saved.function.function_spec, ()
        inputs = (self.concrete(name).canonicalized_input_signature for name in names)
        return [
            Trace(name, structure.arguments(signature, spec), keys)
            for name, signature in zip(names, inputs, strict=True)
        ]

    def _follow(self, name: str) -> list[Trace]:
        """An object can be reached by several paths, of which `functions` lists one."""
        position = 0
        for part in name.split("."):
            children = self.objects[position].children if self.objects else ()
            matches = [child.node_id for child in children if child.local_name == part]
            if not matches:
                return []
            position = matches[0]
        return self.traces(self.at(position))

    def choose(self, request: str) -> tuple[str, Trace]:
        """The name and the trace that `NAME` or `NAME@N` asks for."""
        name, at, number = (
            (request, "", "") if request in self.functions else request.partition("@")
        )
        traces = self.functions.get(name) or self._follow(name)
        if not traces:
            raise ConverterError(
                f"there is no exported function {name!r}",
                f"Exported names: {listing(self.functions)}. "
                "A tf.function is saved only if it has an input signature or has been called.",
            )
        if at:
            chosen = [trace for index, trace in enumerate(traces) if str(index) == number]
        else:
            chosen = [t for t in traces if t.arguments.get("training") == "False"] or traces
        # Keras saves traces that differ only in the names of their tensors.
        if len({trace.description for trace in chosen}) == 1:
            return name, chosen[0]
        cause = f"{name} has no trace {number}" if at else f"{name} has {len(traces)} traces"
        choices = (f"\n  {name}@{index} {trace}" for index, trace in enumerate(traces))
        raise ConverterError(cause, f"Pick one with --exported-name:{''.join(choices)}")

    @cached_property
    def wired(self) -> dict[int, Ref]:
        """The top-level tensor that stands for each object that a signature captures."""
        wired: dict[int, Ref] = {}
        for call in self._graph.nodes.values():
            if call.op in CALL_OPS and (function := call.attrs["f"].name) in self._concrete:
                bound = self._concrete[function].bound_inputs
                wired.update(zip(reversed(bound), reversed(call.inputs), strict=False))
        return wired

    @cached_property
    def _checkpoint_objects(self) -> Proto:
        data = self._checkpoint().tensor(_CHECKPOINT_OBJECTS).load()
        if data.shape or data.dtype != object:
            raise damaged("the checkpoint", "its object graph is not a string")
        stored = parse("TrackableObjectGraph", data.item(), "the checkpoint's object graph").nodes
        if any(not _edges(a) <= _edges(b) for a, b in zip(stored, self.objects, strict=False)):
            raise foreign("it was saved from other objects")
        return stored

    def checkpoint_keys(self, position: int) -> list[str]:
        """The entries that hold an object's state. The checkpoint numbers objects alike."""
        stored = self._checkpoint_objects
        attributes = stored[position].attributes if position < len(stored) else ()
        return [attribute.checkpoint_key for attribute in attributes]

    @cached_property
    def captured_variables(self) -> dict[str, int]:
        """The object behind each top-level variable node that a signature uses."""
        return {ref.node: at for at, ref in self.wired.items() if self.at(at).HasField("variable")}


def _edges(parent: Proto) -> set[tuple[str, int]]:
    return {(child.local_name, child.node_id) for child in parent.children}
