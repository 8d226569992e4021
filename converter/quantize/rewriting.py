"""Building the quantized copy of a graph. The float graph stays, to be compared with."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from converter._schema.tflite import option_defaults
from converter.ir import Constant, Graph, Node, Program, Quantization, Signature, Type, Value
from converter.ir.types import F32, I16, I32, U8
from converter.ops import SPECS, Trait, has_effect, is_op
from converter.quantize import weights
from converter.quantize.bias import integer_bias
from converter.quantize.encodings import FLOAT, Encoding
from converter.quantize.modes import DYNAMIC
from converter.quantize.overflow import can_requantize
from converter.quantize.treatments import Treatment, is_lookup
from converter.rewrite.builder import Builder
from converter.runtime.quantized.affine import quantize


class Plan(NamedTuple):
    # A node that is absent stays as it is.
    treatments: Mapping[Node, Treatment]
    # The signatures' inputs and outputs that are integers.
    boundary: Mapping[Value, Encoding] = {}


def rewrite(program: Program, plan: Plan) -> list[Signature]:
    """The program's signatures, on new graphs that share its constants."""
    copies: dict[Graph, Graph] = {}
    for graph in program.graphs:
        copies[graph] = Graph(graph.name)
    for graph, copy in copies.items():
        rewriter = _Rewriter(program, plan, copy, copies)
        rewriter.copy(graph.inputs, graph.nodes, graph.outputs)
    for copy in reversed(copies.values()):
        copy.prune(has_effect)
    return [signature._replace(graph=copies[signature.graph]) for signature in program.signatures]


@contextmanager
def alone(program: Program, node: Node, treatment: Treatment) -> Iterator[Graph]:
    """A graph of one node as chosen, from its distinct run-time operands to its float results."""
    graph = Graph(node.source)
    inputs = [value for value in dict.fromkeys(node.operands) if not value.constant]
    _Rewriter(program, Plan({node: treatment}), graph, {}).copy(inputs, [node], node.outputs)
    try:
        yield graph
    finally:
        graph.discard()


class _Rewriter:
    def __init__(
        self, program: Program, plan: Plan, graph: Graph, copies: Mapping[Graph, Graph]
    ) -> None:
        self._plan = plan
        self._copies = copies
        self._b = Builder(program, graph)
        # Each old value as its producer now yields it, and each new value's conversions.
        self._native: dict[Value, Value] = {}
        self._converted: dict[tuple[Value, Encoding], Value] = {}

    def copy(
        self, inputs: Sequence[Value], nodes: Sequence[Node], outputs: Sequence[Value]
    ) -> None:
        boundary = self._plan.boundary
        self._b.graph.inputs = [self._define(value, boundary.get(value)) for value in inputs]
        for node in nodes:
            self._b.source = node.source
            treatment = self._plan.treatments.get(node)
            if treatment and treatment.scales:
                self._integer(node, treatment)
            elif treatment and treatment.weights and node.op == "GATHER":
                self._gather(node, treatment.weights[0])
            else:
                self._float(node, treatment)
        self._b.graph.outputs = [self._read(value, boundary.get(value)) for value in outputs]

    def _float(self, node: Node, treatment: Treatment | None) -> None:
        stored, options = treatment.weights if treatment else {}, dict(node.options)
        is_hybrid = treatment is not None and treatment.mode == DYNAMIC
        is_hybrid |= any(each and each.block_size for each in stored.values())
        if is_hybrid and "asymmetric_quantize_inputs" in options:
            options["asymmetric_quantize_inputs"] = True
        operands: list[Value | None] = []
        for position, value in enumerate(node.inputs):
            if value is None or position not in stored:
                is_read = value and not is_op(node, Trait.READS_NO_DATA)
                operands.append(value and (self._read(value) if is_read else self._as_is(value)))
            else:
                small = self._stored(value, stored[position])
                operands.append(small if is_hybrid else self._convert(small, FLOAT))
        options |= {name: self._copies[graph] for name, graph in _subgraph_options(node)}
        self._add(node.op, operands, [self._define(value) for value in node.outputs], options)

    def _gather(self, node: Node, quantization: Quantization | None) -> None:
        """Only the rows that are picked are turned into floats."""
        if quantization is None:
            self._float(node, self._plan.treatments[node])
            return
        b, table, ids = self._b, self._stored(node.operands[0], quantization), node.operands[1]
        ids = self._read(ids)
        if len(quantization.scales) > 1 and is_lookup(node):
            rows = b.EMBEDDING_LOOKUP(b.reshape(b.cast(ids, I32), [-1]), table)
            self._native[node.out] = b.reshape(rows, [*b.dims(ids), b.dim(table, 1)])
            self._native[node.out].type = node.out.type
        else:
            self._add(
                node.op, [table, ids], [self._define(node.out, Encoding.of(table))], node.options
            )

    def _integer(self, node: Node, treatment: Treatment) -> None:
        assert treatment.scales
        inputs, outputs = treatment.scales
        if node.op == "FAKE_QUANT":
            self._native[node.out] = self._read(node.operands[0], outputs[0])
            return
        replaced = {
            at: self._stored(node.operands[at], each) for at, each in treatment.weights.items()
        }
        spec, layer = SPECS[node.op], weights.LayerOperands.of(node)
        if layer and not layer.bias and inputs[spec.input].dtype == I16:
            # Only with a bias of 64 bits do the kernels add up in 64 bits.
            layer = layer._replace(
                bias=self._b.const(np.zeros(layer.weights.shape[layer.axis], F32))
            )
        if layer and layer.bias and spec.bias:
            kernel = treatment.weights.get(1) or inputs[1].quantization
            assert kernel
            bias = integer_bias(layer, inputs[spec.input], kernel, treatment.input_means)
            replaced[spec.bias] = self._b.program.constant(*bias)
        operands = [
            value and (replaced.get(position) or self._read(value, inputs.get(position)))
            for position, value in enumerate(node.inputs)
        ]
        if spec.bias in replaced:
            operands[spec.bias :] = [replaced[spec.bias]]
        options = dict(node.options)
        if "pot_scale_int16" in options and outputs[0].dtype == I16:
            options["pot_scale_int16"] = False
        results = [self._define(value, outputs.get(at)) for at, value in enumerate(node.outputs)]
        self._add(node.op, operands, results, options)

    def _stored(self, value: Value, quantization: Quantization | None) -> Value:
        assert value.constant
        if quantization is None:
            return self._b.program.constant(weights.halved(value.constant))
        return self._b.program.constant(weights.rounded(value.constant, quantization), quantization)

    def _define(self, old: Value, encoding: Encoding | None = None) -> Value:
        dtype, quantization = encoding or Encoding.of(old)
        new = self._native[old] = Value(Type(dtype, old.type.dims, quantization), old.name)
        new.contents, new.is_variable = old.contents, old.is_variable
        return new

    def _as_is(self, old: Value) -> Value:
        return old if old.constant else self._native.get(old) or self._define(old)

    def _read(self, old: Value, encoding: Encoding | None = None) -> Value:
        if old.constant and encoding and (quantization := encoding.quantization):
            data = Constant.derived(
                ("encode", encoding),
                [old.constant],
                encoding.dtype,
                old.constant.shape,
                lambda array: quantize(array, quantization, encoding.dtype),
            )
            return self._b.program.constant(data, quantization)
        return self._convert(self._as_is(old), encoding or Encoding.of(old))

    def _convert(self, value: Value, encoding: Encoding) -> Value:
        if Encoding.of(value) == encoding:
            return value
        is_direct = FLOAT in (Encoding.of(value), encoding) or (
            {value.dtype, encoding.dtype} != {U8, I16}
            and can_requantize(Encoding.of(value), encoding)
        )
        if not is_direct:
            return self._convert(self._convert(value, FLOAT), encoding)
        if (value, encoding) not in self._converted:
            result = Value(Type(encoding.dtype, value.type.dims, encoding.quantization))
            self._add("DEQUANTIZE" if encoding == FLOAT else "QUANTIZE", [value], [result])
            self._converted[value, encoding] = result
        return self._converted[value, encoding]

    def _add(
        self,
        op: str,
        inputs: Sequence[Value | None],
        outputs: Sequence[Value],
        options: Mapping[str, object] | None = None,
    ) -> None:
        settings = dict(option_defaults(op) if options is None else options)
        self._b.graph.insert(Node(op, inputs, outputs, settings, self._b.source))


def _subgraph_options(node: Node) -> list[tuple[str, Graph]]:
    return [(name, option) for name, option in node.options.items() if isinstance(option, Graph)]
