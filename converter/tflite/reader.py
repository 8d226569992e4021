"""Reading a flatbuffer as a program, and checking its structure on the way."""

from __future__ import annotations

import graphlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from converter._schema.tflite import ENUMS
from converter.errors import ConverterError, located
from converter.ir import Constant, Graph, Node, Port, Program, Signature, Value
from converter.ir.graph import CUSTOM
from converter.ir.program import DEFAULT_KEY
from converter.limits import MAX_NESTING
from converter.reading import LFS_POINTER, refuse_lfs_pointer
from converter.tflite import options, text
from converter.tflite.decoder import Decoder, Table, damaged, pick
from converter.tflite.encoder import IDENTIFIER, SCHEMA_VERSION
from converter.tflite.mapping import Loader, mapped
from converter.tflite.tensors import TensorReader, has_odd_type

# The key of the one signature that stands for the first subgraph of a file that has none.
MAIN = "main"


class SignatureDef(NamedTuple):
    """A signature as the file states it: the index of each key's tensor."""

    graph: Graph
    inputs: dict[str, int]
    outputs: dict[str, int]


class ModelFile:
    """A file's program, and what else the file says."""

    def __init__(self, model: Path | bytes, size: int, description: str) -> None:
        self._model = model
        # Its path, unless it was read from memory.
        self.name = None if isinstance(model, bytes) else str(model)
        self.size = size
        self.description = description
        # It has a signature even where the file has none: MAIN, keyed by tensor names.
        self.program = Program()
        self.signature_defs: dict[str, SignatureDef] = {}
        # Both in the file's order.
        self.graphs: list[Graph] = []
        self.tensors: dict[Graph, list[Value]] = {}
        # Each tensor's shape until an input is resized, which has a size for dynamic dimensions.
        self.shapes: dict[Value, tuple[int, ...]] = {}
        # The nodes that lack something of what the file says, and so cannot be written again.
        self.partly_read: list[Node] = []
        self.metadata: dict[str, bytes] = {}

    @cached_property
    def packed_files(self) -> dict[str, bytes]:
        from converter.tflite.packed import read_packed

        with located(model=self.name):
            return read_packed(self._model, self.size)

    @property
    def aliases(self) -> dict[str, str]:
        """Each key whose signature only repeats another, with the key of that one."""
        stated = self.signature_defs
        keys = sorted(stated, key=lambda key: key != DEFAULT_KEY)
        firsts = {key: next(x for x in keys if stated[x] == stated[key]) for key in keys}
        return {key: first for key, first in firsts.items() if key != first}


def read(model: Path | bytes) -> ModelFile:
    """Weights are loaded only when they are asked for."""
    name = None if isinstance(model, bytes) else str(model)
    with located(model=name), mapped(model) as (data, load):
        if data[4:8] != IDENTIFIER:
            refuse_lfs_pointer(data[: len(LFS_POINTER)])
            raise ConverterError(
                f"this is not a TFLite file: it lacks the identifier {IDENTIFIER.decode()}",
                "Give a file that a converter wrote.",
            )
        return _Reader(Decoder(data), load, model, len(data)).read()


class _Reader:
    def __init__(self, decoder: Decoder, load: Loader, model: Path | bytes, size: int) -> None:
        self._decoder = decoder
        self._model = decoder.root("Model")
        self._tensors = TensorReader(decoder, self._model, load)
        self._file = ModelFile(model, size, self._model["description"])

    def read(self) -> ModelFile:
        file, model = self._file, self._model
        if model["version"] != SCHEMA_VERSION:
            raise ConverterError(f"its schema version is {model['version']}, not {SCHEMA_VERSION}")
        if not model["subgraphs"]:
            raise damaged("it has no subgraph")
        file.graphs = [Graph(subgraph["name"]) for subgraph in model["subgraphs"]]
        for graph, subgraph in zip(file.graphs, model["subgraphs"], strict=True):
            self._fill(graph, subgraph)
        _check_calls(file.graphs)
        for entry in model["metadata"]:
            span = pick(self._tensors.spans, entry["buffer"], "buffer")
            file.metadata[entry["name"]] = self._decoder.copy(span)
        for signature in model["signature_defs"]:
            file.signature_defs[signature["signature_key"]] = SignatureDef(
                pick(file.graphs, signature["subgraph_index"], "subgraph"),
                {entry["name"]: entry["tensor_index"] for entry in signature["inputs"]},
                {entry["name"]: entry["tensor_index"] for entry in signature["outputs"]},
            )
        stated = file.signature_defs or {MAIN: SignatureDef(file.graphs[0], {}, {})}
        file.program.signatures = [self._signature(*each) for each in stated.items()]
        return file

    def _fill(self, graph: Graph, subgraph: Table) -> None:
        values = self._file.tensors[graph] = self._tensors.values(subgraph)
        shapes = (tensor["shape"] for tensor in subgraph["tensors"])
        self._file.shapes.update(zip(values, shapes, strict=True))
        scope = _Scope(values)
        graph.inputs = [scope.write(index) for index in subgraph["inputs"]]
        for operator in subgraph["operators"]:
            graph.insert(self._node(operator, scope))
        graph.outputs = [scope.read(index) for index in subgraph["outputs"]]

    def _node(self, operator: Table, scope: _Scope) -> Node:
        code = pick(self._model["operator_codes"], operator["opcode_index"], "operator code")
        op = _op_name(code)
        source = scope.values_at(operator["outputs"][:1])[0].name if operator["outputs"] else ""
        with located(node=source, op=op):
            inputs = [None if index == -1 else scope.read(index) for index in operator["inputs"]]
            outputs = [scope.write(index) for index in operator["outputs"]]
            settings = options.from_fields(op, operator, self._file.graphs)
            settings |= {k: self._decoder.copy(x) for k, x in settings.items() if type(x) is range}
            options.fill_in_types(settings, inputs, outputs)
            if op == CUSTOM:
                settings["custom_code"] = code["custom_code"]
                settings["custom_options"] = self._custom_options(operator)
            if inner := scope.values_at(operator["intermediates"]):
                settings[options.INTERMEDIATES] = tuple(value.type for value in inner)
        node = Node(op, inputs, outputs, settings, source, version=code["version"])
        values = (*node.operands, *outputs)
        reasons = [
            *map(self._tensors.unreadable.get, values),
            options.why_unsupported(op, operator),
        ]
        if any(reasons):
            self._file.partly_read.append(node)
        reasons += (has_odd_type(value.name, value.dtype) for value in values)
        node.unsupported = next(filter(None, reasons), None)
        return node

    def _custom_options(self, operator: Table) -> bytes:
        span = operator["custom_options"] or range(0)
        if (offset := operator["large_custom_options_offset"]) > 1:
            span = self._decoder.span(offset, operator["large_custom_options_size"])
        return self._decoder.copy(span)

    def _signature(self, key: str, stated: SignatureDef) -> Signature:
        graph, tensors = stated.graph, self._file.tensors[stated.graph]
        self._decoder.spend(len(graph.inputs) + len(graph.outputs))
        inputs = _ports(graph.inputs, stated.inputs, tensors, "input")
        outputs = _ports(graph.outputs, stated.outputs, tensors, "output")
        listed = self._file.metadata.get(text.METADATA, b"")
        return text.marked(Signature(key, graph, inputs, outputs), listed)


class _Scope:
    """A subgraph's tensors by index. Each is written once, before it is read."""

    def __init__(self, values: list[Value]) -> None:
        self._values = values
        self._written = {value for value in values if value.constant}

    def values_at(self, indices: Sequence[int]) -> list[Value]:
        return [pick(self._values, index, "tensor") for index in indices]

    def write(self, index: int) -> Value:
        value = pick(self._values, index, "tensor")
        if value in self._written:
            raise damaged(f"tensor {index} {value.name!r} is written twice")
        self._written.add(value)
        return value

    def read(self, index: int) -> Value:
        value = pick(self._values, index, "tensor")
        if value not in self._written and not value.is_variable:
            sizes = value.type.sizes
            if not sizes or 0 not in sizes:
                raise damaged(f"tensor {index} {value.name!r} is read before it is written")
            # An empty constant looks like any tensor without data.
            value.constant = Constant.of(np.zeros([abs(size) for size in sizes], value.dtype))
            value.type = value.type.with_shape(value.constant.shape)
            self._written.add(value)
        return value


def _op_name(code: Table) -> str:
    # Old files have only the deprecated field, and new ones cap it.
    number: int = max(code["builtin_code"], code["deprecated_builtin_code"])
    if number < 0:
        raise damaged(f"the operator code {number} is negative")
    names = ENUMS["BuiltinOperator"]
    return names[number] if number < len(names) else f"OPCODE_{number}"


def _check_calls(graphs: list[Graph]) -> None:
    callees = {graph: [sub for node in graph.nodes for sub in node.subgraphs] for graph in graphs}
    depths: dict[Graph, int] = {}
    try:
        for graph in graphlib.TopologicalSorter(callees).static_order():
            depths[graph] = max((depths[callee] + 1 for callee in callees[graph]), default=0)
    except graphlib.CycleError as error:
        number = graphs.index(error.args[1][0])
        raise damaged(f"subgraph {number} is recursive: it calls itself") from None
    if max(depths.values()) > MAX_NESTING:
        raise ConverterError(f"its subgraphs are nested more than {MAX_NESTING} deep")


def _ports(
    values: list[Value], stated: Mapping[str, int], tensors: list[Value], role: str
) -> list[Port]:
    """A port for each value. One that the signature omits is keyed by its name or position."""
    keys: dict[Value, list[str]] = {value: [] for value in values}
    for key, index in reversed(list(stated.items())):
        if (value := pick(tensors, index, "tensor")) not in keys:
            raise damaged(f"the signature's {role} {key!r} is not an {role} of its subgraph")
        keys[value].append(key)
    ports, taken = [], {"", *stated}
    for position, value in enumerate(values):
        unstated = f"{role}_{position}" if value.name in taken else value.name
        ports.append(Port(keys[value].pop() if keys[value] else unstated, value.name))
        taken.add(ports[-1].key)
    return ports
