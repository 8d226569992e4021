"""Writing a program as a flatbuffer: the tables first, then the weights one at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, BinaryIO

import numpy as np

from converter._schema.tflite import ENUMS, OPTIONS, UNIONS
from converter.errors import ConverterError, located
from converter.ir import Constant, Graph, Node, Port, Program, Quantization, Signature, Type, Value
from converter.ir.graph import CUSTOM
from converter.ir.types import F16
from converter.tflite import options, text
from converter.tflite.buffers import ALIGNMENT, Buffers
from converter.tflite.elements import INT4, code_of
from converter.tflite.encoder import SCHEMA_VERSION, TASK_METADATA, Encoder, Ref
from converter.tflite.versions import newest_needed, release_text, version_of

# Runtimes verify a flatbuffer only up to this size. Larger files keep weights outside it.
MAX_FLATBUFFER_BYTES = 2**31 - 2

_OPCODES = {op: code for code, op in enumerate(ENUMS["BuiltinOperator"])}
_MAX_DEPRECATED_OPCODE = _OPCODES["PLACEHOLDER_FOR_GREATER_OP_CODES"]
_MAX_DIMENSION = 2**31 - 1


def write(program: Program, file: BinaryIO, *, strip_names: bool = False) -> None:
    """The same program always gives the same bytes. `strip_names` leaves tensors unnamed."""
    model = _Model(program, strip_names)
    tables = model.encode()
    if len(tables) + model.buffers.size > MAX_FLATBUFFER_BYTES:
        # Offsets count from the start of the file, and their values do not change its layout.
        length = len(_Model(program, strip_names).encode(weights_from=0))
        model = _Model(program, strip_names)
        tables = model.encode(weights_from=length)
    file.write(tables)
    model.buffers.stream(file)
    if program.packed_files:
        from converter.tflite.packed import write_packed

        write_packed(program.packed_files, file)


class _Model:
    """What the subgraphs of one file share."""

    def __init__(self, program: Program, strip_names: bool) -> None:
        self.program = program
        self.signatures = program.signatures
        self.strip_names = strip_names
        self.encoder = Encoder()
        # MediaPipe's verifier takes a tensor without a buffer for one that an op must produce.
        self.buffers = Buffers(stores_empty=TASK_METADATA in program.metadata)
        self.graph_numbers = {graph: number for number, graph in enumerate(program.graphs)}
        # By op, version and custom code.
        self._opcodes: dict[tuple[str, int, str | None], int] = {}
        self._options: dict[Hashable, Ref] = {}

    def encode(self, weights_from: int | None = None) -> bytes:
        subgraphs = {graph: _Subgraph(self, graph) for graph in self.graph_numbers}
        tables = [subgraph.encode() for subgraph in subgraphs.values()]
        runtime = newest_needed((op, version) for op, version, _ in self._opcodes)
        metadata = {"min_runtime_version": release_text(runtime).encode().ljust(16, b"\0")}
        metadata |= self.program.metadata | text.metadata_of(self.program.keyed_signatures)
        if weights_from is not None:
            metadata["buffer_location"] = b"outside flatbuffers"
        listed = self.program.keyed_signatures if self.program.has_signature_defs else []
        signatures = sorted(listed, key=lambda signature: signature.key)
        fields = {
            "version": SCHEMA_VERSION,
            "operator_codes": [self._operator_code(*key) for key in self._opcodes],
            "subgraphs": tables,
            "description": "Converted by liteconvert.",
            "metadata": [self._metadata(name, data) for name, data in metadata.items()],
            "buffers": self.buffers.tables(self.encoder, weights_from),
            "signature_defs": [subgraphs[each.graph].signature_def(each) for each in signatures],
        }
        return self.encoder.finish(self.encoder.table("Model", fields), ALIGNMENT)

    def opcode_and_options(self, node: Node) -> dict[str, Any]:
        key = (node.op, version_of(node), node.options.get("custom_code"))
        fields: dict[str, Any] = {"opcode_index": self._opcodes.setdefault(key, len(self._opcodes))}
        if node.op == CUSTOM:
            fields["custom_options"] = node.options["custom_options"]
        elif table := OPTIONS.get(node.op):
            field, tag = options.PLACES[table]
            fields[f"{field}_type"] = tag
            fields[field] = self._options_table(table, options.to_fields(node, self.graph_numbers))
        return fields

    def _options_table(self, table: str, fields: dict[str, Any]) -> Ref:
        key = (table, *fields.values())
        if key not in self._options:
            self._options[key] = self.encoder.table(table, fields)
        return self._options[key]

    def _operator_code(self, op: str, version: int, custom_code: str | None) -> Ref:
        fields = {
            "deprecated_builtin_code": min(_OPCODES[op], _MAX_DEPRECATED_OPCODE),
            "builtin_code": _OPCODES[op],
            "version": version,
            "custom_code": custom_code,
        }
        return self.encoder.table("OperatorCode", fields)

    def _metadata(self, name: str, data: bytes) -> Ref:
        fields = {"name": name, "buffer": self.buffers.add_bytes(data)}
        return self.encoder.table("Metadata", fields)


class _Subgraph:
    """Numbers and names one graph's tensors in the order of their first use."""

    def __init__(self, model: _Model, graph: Graph) -> None:
        self._model = model
        self._table = model.encoder.table
        self._graph = graph
        self._numbers: dict[Value, int] = {}
        self._tensors: list[Ref] = []
        self._name = graph.name
        self._port_names: dict[Value, str] = {}
        for signature in model.signatures:
            if signature.graph is graph:
                self._name = signature.key if len(model.signatures) > 1 else "main"
                ports = [*signature.inputs, *signature.outputs]
                for value, port in zip([*graph.inputs, *graph.outputs], ports, strict=True):
                    self._port_names.setdefault(value, port.tensor_name)
        self._taken = Counter(self._port_names.values())

    def encode(self) -> Ref:
        fields = {
            "inputs": self._indices(self._graph.inputs),
            "operators": [self._operator(node) for node in self._graph.nodes],
            "outputs": self._indices(self._graph.outputs),
            "tensors": self._tensors,
            "name": self._name,
        }
        return self._table("SubGraph", fields)

    def signature_def(self, signature: Signature) -> Ref:
        fields = {
            "inputs": self._tensor_maps(signature.inputs, self._graph.inputs),
            "outputs": self._tensor_maps(signature.outputs, self._graph.outputs),
            "signature_key": signature.key,
            "subgraph_index": self._model.graph_numbers[self._graph],
        }
        return self._table("SignatureDef", fields)

    def _tensor_maps(self, ports: list[Port], values: list[Value]) -> list[Ref]:
        entries = sorted(zip((port.key for port in ports), self._indices(values), strict=True))
        return [self._table("TensorMap", {"name": key, "tensor_index": at}) for key, at in entries]

    def _operator(self, node: Node) -> Ref:
        with located(node=node.source, op=node.op):
            fields = self._model.opcode_and_options(node)
            fields["inputs"] = self._indices(node.inputs)
            fields["outputs"] = self._indices(node.outputs)
        if types := node.options.get(options.INTERMEDIATES):
            fields["intermediates"] = self._indices(Value(type, "intermediate") for type in types)
        return self._table("Operator", fields)

    def _indices(self, values: Iterable[Value | None]) -> list[int]:
        return [-1 if value is None else self._index(value) for value in values]

    def _index(self, value: Value) -> int:
        if value not in self._numbers:
            tensor = self._tensor(value)
            self._numbers[value] = len(self._tensors)
            self._tensors.append(tensor)
        return self._numbers[value]

    def _tensor(self, value: Value) -> Ref:
        sizes, quantization = value.type.sizes, value.type.quantization
        if sizes and max(sizes) > _MAX_DIMENSION:
            raise ConverterError(f"{value.type} has a dimension that the format cannot hold")
        bits = quantization.bits if quantization else None
        is_dynamic = sizes is not None and -1 in sizes
        at_first = 0 if value.starts_empty else 1
        fields = {
            "shape": [at_first if size < 0 else size for size in sizes or ()],
            "shape_signature": sizes if is_dynamic else None,
            "has_rank": sizes is not None,
            "type": INT4 if bits == 4 else code_of(value.dtype),
            "buffer": self._model.buffers.add(value.constant, bits) if value.constant else 0,
            "name": None if self._model.strip_names else self._tensor_name(value),
            "quantization": quantization and self._quantization(value, quantization),
            "is_variable": value.is_variable,
        }
        return self._table("Tensor", fields)

    def _tensor_name(self, value: Value) -> str:
        if value in self._port_names:
            return self._port_names[value]
        stem = value.name or (value.producer and value.producer.source)
        name = stem = stem or ("constant" if value.constant else "tensor")
        while name in self._taken:
            name = f"{stem}#{self._taken[stem]}"
            self._taken[stem] += 1
        self._taken[name] = 1
        return name

    def _quantization(self, value: Value, quantization: Quantization) -> Ref:
        fields: dict[str, Any]
        if quantization.block_size:
            # LiteRT's blockwise kernels are symmetric, and read their scales as float16.
            assert not any(quantization.zero_points)
            scales = np.array(quantization.scales, F16).reshape(*(value.type.sizes or ())[:-1], -1)
            holder = Value(Type(F16, scales.shape), "scales", Constant.of(scales))
            blocks = {
                "scales": self._index(holder),
                "zero_points": -1,
                "block_size": quantization.block_size,
            }
            fields = {
                "details_type": UNIONS["QuantizationDetails"]["BlockwiseQuantization"],
                "details": self._table("BlockwiseQuantization", blocks),
            }
        else:
            fields = {
                "scale": quantization.scales,
                "zero_point": quantization.zero_points,
                "quantized_dimension": quantization.axis,
            }
        return self._table("QuantizationParameters", fields)
