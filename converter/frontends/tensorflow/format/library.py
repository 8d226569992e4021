"""Builds the top-level graph and the library's functions from their messages."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping

from converter.errors import ConverterError
from converter.frontends.tensorflow.format.attrs import Attrs
from converter.frontends.tensorflow.format.graph import Function, Ref, TfNode
from converter.frontends.tensorflow.format.opdefs import OpDef, tensorflow_op
from converter.frontends.tensorflow.format.protos import COPY_AGAIN, Proto, damaged, parse
from converter.frontends.tensorflow.format.tensors import element_type

Nodes = Mapping[str, TfNode]
# A node, and the names of its inputs.
_Unwired = tuple[TfNode, list[str]]

# Up to this graph version, a placeholder's empty shape meant any shape.
_LAST_VERSION_WITHOUT_SCALARS = 21
# A longer function holds weights, which comparing its nodes would copy.
_MOST_COMPARED_BYTES = 2**22
_TENSOR_NAME = re.compile(r"([^:]+)(?::([^:]+))??(?::([0-9]{1,9}))?")


class Library:
    """The functions and op declarations of a meta graph. Most are never needed, or parsed."""

    def __init__(self, meta_graph: Proto) -> None:
        self._graph_def = meta_graph.graph_def
        self._declared = {op.name: op for op in meta_graph.meta_info_def.stripped_op_list.op}
        self._serialized = self._graph_def.library.function
        self._positions = {_function_name(data): at for at, data in enumerate(self._serialized)}
        self._functions: dict[str, Function] = {}
        self._first_alike: dict[bytes, TfNode] = {}

    @property
    def names(self) -> Collection[str]:
        return self._positions.keys()

    def top_level(self) -> Function:
        nodes = _wired([], [self._unwired(proto) for proto in self._graph_def.node[:]])
        if self._graph_def.versions.producer <= _LAST_VERSION_WITHOUT_SCALARS:
            for proto in self._graph_def.node:
                if proto.op == "Placeholder" and not proto.attr["shape"].shape.dim:
                    proto.attr["shape"].shape.unknown_rank = True
        return Function("", nodes=nodes)

    def function(self, name: str) -> Function:
        if name not in self._functions:
            self._functions[name] = self._build(name)
        return self._functions[name]

    def _parse(self, name: str) -> tuple[Proto, int]:
        """The function's message, and its length."""
        if name not in self._positions:
            raise ConverterError(f"the function {name} is missing from the model", COPY_AGAIN)
        data = self._serialized[self._positions[name]]
        return parse("FunctionDef", data, f"the function {name}"), len(data)

    def _build(self, name: str) -> Function:
        proto, length = self._parse(name)
        unwired = self._unwired_sharing if length <= _MOST_COMPARED_BYTES else self._unwired
        signature = proto.signature
        params = _params(proto)
        nodes = _wired(params, [unwired(node) for node in proto.node_def[:]])
        names = [output.name for output in signature.output_arg]
        return Function(
            signature.name,
            [param.name for param in params],
            nodes,
            [resolve(proto.ret.get(name, name), nodes) for name in names],
            names,
            [element_type(output.type).dtype for output in signature.output_arg],
            sorted(find_node(name, nodes).name for name in proto.control_ret.values()),
            Attrs(proto.attr),
        )

    def _definition(self, op: str) -> OpDef | None:
        if op in self._positions:
            return OpDef(self._parse(op)[0].signature)
        return tensorflow_op(op) or (OpDef(self._declared[op]) if op in self._declared else None)

    def _unwired(self, proto: Proto) -> _Unwired:
        if (op := proto.op) == "_Arg":
            raise damaged("the graph", f"{proto.name} poses as a parameter")
        definition = self._definition(op)
        attrs = Attrs(proto.attr, definition.attrs if definition else None)
        return TfNode(proto.name, op, (), (), attrs, definition), proto.input[:]

    def _unwired_sharing(self, proto: Proto) -> _Unwired:
        """Most nodes repeat another's attributes, which are then decoded once. Edits `proto`."""
        name, inputs = proto.name, proto.input[:]
        proto.ClearField("name")
        proto.ClearField("input")
        rest = proto.SerializeToString()
        if like := self._first_alike.get(rest):
            return TfNode(name, like.op, (), (), like.attrs, like.definition), inputs
        proto.name = name
        node, _ = self._unwired(proto)
        self._first_alike[rest] = node
        return node, inputs


def _wired(params: list[TfNode], body: list[_Unwired]) -> dict[str, TfNode]:
    nodes: dict[str, TfNode] = {}
    for node in params + [node for node, _ in body]:
        if nodes.setdefault(node.name, node) is not node:
            raise damaged("the graph", f"two nodes are named {node.name}")
    for node, inputs in body:
        _wire(node, inputs, nodes)
    return nodes


def _function_name(serialized: bytes) -> str:
    return str(parse("FunctionDef", serialized, "a function").signature.name)


def _params(proto: Proto) -> list[TfNode]:
    params = []
    for index, arg in enumerate(proto.signature.input_arg[:]):
        stored = proto.arg_attr[index].attr
        stored["T"].type, stored["index"].i = arg.type, index
        params.append(TfNode(arg.name, "_Arg", (), (), Attrs(stored)))
    return params


def _wire(node: TfNode, inputs: Iterable[str], nodes: Nodes) -> None:
    refs, controls = [], []
    try:
        for name in inputs:
            if name.startswith("^"):
                controls.append(find_node(name[1:], nodes).name)
            else:
                refs.append(resolve(name, nodes))
    except ConverterError as error:
        raise error.locate(node=node.name, op=node.op) from None
    node.inputs, node.controls = tuple(refs), tuple(controls)


def find_node(name: str, nodes: Nodes) -> TfNode:
    if name not in nodes:
        raise damaged("the graph", f"it refers to a node {name}, which is missing")
    return nodes[name]


def resolve(tensor: str, nodes: Nodes) -> Ref:
    """The output that is named `node`, `node:1` or, inside a function, `node:output:1`."""
    if tensor in nodes:
        return Ref(tensor, 0)
    match = _TENSOR_NAME.fullmatch(tensor)
    if match is None:
        raise damaged("the graph", f"{tensor!r} is not the name of a tensor")
    node, output, index = find_node(match[1], nodes), match[2], int(match[3] or 0)
    # An undeclared op has no known outputs, and is refused if it turns out to be needed.
    if node.definition is None:
        return Ref(node.name, index)
    ranges = node.definition.output_ranges(node.attrs)
    positions = ranges.get(output, ()) if output else range(sum(map(len, ranges.values())))
    if index >= len(positions):
        raise damaged("the graph", f"it refers to an output {tensor}, which is missing")
    return Ref(node.name, positions[index])
