"""Makes a function that was saved on an object callable from the top level, as a signature is."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from typing import Any

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import structure
from converter.frontends.tensorflow.format.attrs import FunctionRef
from converter.frontends.tensorflow.format.graph import Endpoint, Entry, Function, Ref, TfNode
from converter.frontends.tensorflow.format.library import Library, resolve
from converter.frontends.tensorflow.format.objects import ObjectGraph, Trace
from converter.frontends.tensorflow.format.protos import Proto, damaged
from converter.frontends.tensorflow.format.saver import Saver, Tracer, resource_identity
from converter.frontends.tensorflow.format.tensors import Sizes
from converter.ir.types import RESOURCE, VARIANT, DType


class Exporter:
    """Adds calls to the top-level graph, wired to the nodes that the signatures use."""

    def __init__(
        self,
        graph: Function,
        library: Library,
        objects: ObjectGraph,
        saver: Saver,
        asset_files: Sequence[Proto],
    ) -> None:
        self._graph = graph
        self._library = library
        self._objects = objects
        self._saver = saver
        self._asset_files = asset_files

    def entry(self, name: str, trace: Trace) -> Entry:
        function = self._library.function(trace.function)
        concrete = self._objects.concrete(trace.function)
        captures = [self._capture(position) for position in concrete.bound_inputs]
        keys = _distinct(structure.result_keys(concrete.output_signature))
        free = len(function.params) - len(captures)
        if free < 0 or len(keys) != len(function.results):
            raise damaged("the object graph", f"it disagrees with the function {function.name}")
        params = [function.nodes[param] for param in function.params[:free]]
        input_keys = trace.input_keys if len(trace.input_keys) == free else _input_keys(params)
        shapes = structure.tensor_shapes(concrete.canonicalized_input_signature)
        if len(shapes) != free:  # composite tensors were taken apart
            shapes = [_stated_shape(function, position) for position in range(free)]
        inputs = {
            key: self._placeholder(f"{name}_{key}", param.attrs["T"], shape)
            for key, param, shape in zip(input_keys, params, shapes, strict=True)
        }
        attrs = {
            "f": FunctionRef(function.name, {}),
            "Tin": [function.nodes[param].attrs["T"] for param in function.params],
            "Tout": function.result_dtypes,
        }
        arguments = [*(endpoint.ref for endpoint in inputs.values()), *captures]
        call = self._add("StatefulPartitionedCall", "StatefulPartitionedCall", arguments, attrs)
        outputs = {
            key: Endpoint(Ref(call, index), f"{call}:{index}", function.result_dtypes[index], None)
            for index, key in enumerate(keys)
        }
        return Entry(name, dict(sorted(inputs.items())), dict(sorted(outputs.items())))

    def _add(self, name: str, op: str, inputs: Iterable[Ref], attrs: dict[str, Any]) -> str:
        name = _fresh(name, self._graph.nodes)
        self._graph.nodes[name] = TfNode(name, op, inputs, (), attrs)
        return name

    def _placeholder(self, name: str, dtype: DType, shape: Sizes) -> Endpoint:
        if dtype in (RESOURCE, VARIANT):
            raise ConverterError(
                f"the argument {name} is a variable or another object, not a tensor",
                "Let the function capture it instead.",
            )
        name = self._add(name, "Placeholder", (), {"dtype": dtype, "shape": shape})
        return Endpoint(Ref(name, 0), f"{name}:0", dtype, shape)

    def _capture(self, position: int) -> Ref:
        saved = self._objects.at(position)
        if saved.HasField("constant"):
            return resolve(saved.constant.operation, self._graph.nodes)
        index = saved.asset.asset_file_def_index
        if saved.HasField("asset") and 0 <= index < len(self._asset_files):
            return resolve(self._asset_files[index].tensor_info.name, self._graph.nodes)
        ref = self._objects.wired.get(position) or self._created(saved) or self._restored(position)
        if ref is None:
            raise ConverterError(
                "the function captures an object that the model's graph does not hold",
                "Save the function as a signature, and convert that.",
            )
        return ref

    def _restored(self, position: int) -> Ref | None:
        """The variable or table that the saver restores this object's state into."""
        nodes = map(self._saver.targets.get, self._objects.checkpoint_keys(position))
        return next((Ref(node, 0) for node in nodes if node), None)

    def _created(self, saved: Proto) -> Ref | None:
        """The top-level node that opens the same resource as this object's creator does."""
        creators = [child for child in saved.children if child.local_name == "_create_resource"]
        traces = self._objects.traces(self._objects.at(creators[0].node_id)) if creators else []
        if not traces or not (creator := self._library.function(traces[0].function)).results:
            return None
        tracer = Tracer(creator, self._library)
        created = tracer.output(creator.results[0], tracer.top).node
        is_shared = bool(created.attrs.get("shared_name"))
        return self._resources.get(resource_identity(created)) if is_shared else None

    @cached_property
    def _resources(self) -> dict[tuple[str, ...], Ref]:
        tracer = Tracer(self._graph, self._library)
        handles = [
            Ref(node.name, 0)
            for node in self._graph.nodes.values()
            if not node.inputs and node.definition and node.output_dtypes == [RESOURCE]
        ]
        return {resource_identity(tracer.output(ref, tracer.top).node): ref for ref in handles}


def _stated_shape(function: Function, position: int) -> Sizes:
    of_all = function.attrs.get("_input_shapes", [])[position:]
    param = function.nodes[function.params[position]]
    return next(iter(param.attrs.get("_output_shapes", of_all)), None)


def _input_keys(params: list[TfNode]) -> list[str]:
    return _distinct(param.attrs.get("_user_specified_name", param.name) for param in params)


def _distinct(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        taken[_fresh(name, taken)] = None
    return list(taken)


def _fresh(name: str, taken: Container[str]) -> str:
    """As TensorFlow tells names apart: x, x_1, x_2."""
    candidate, count = name, 0
    while candidate in taken:
        count += 1
        candidate = f"{name}_{count}"
    return candidate
