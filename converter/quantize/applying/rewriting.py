"""Building the quantized copy of a graph. The float graph stays, to be compared with."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from converter._schema.tflite import option_defaults
from converter.ir import Graph, Node, Program, Signature, Value
from converter.ir.types import F32, I16, I32, U8
from converter.ops import SPECS, Trait, has_effect, is_op
from converter.quantize.applying.treatments import ChannelMap, Treatment
from converter.quantize.modes import FLOAT32
from converter.quantize.schemes import weights
from converter.quantize.schemes.bias import integer_bias, stored_bias
from converter.quantize.schemes.encodings import FLOAT, Encoding
from converter.quantize.schemes.overflow import can_requantize
from converter.quantize.schemes.weights import is_lookup
from converter.rewrite.builder import Builder
from converter.rewrite.driver import apply_rules
from converter.rewrite.patterns import ACTIVATION, Rule
from converter.targets import Target


class Plan(NamedTuple):
    # A node that is absent stays as it is.
    treatments: Mapping[Node, Treatment]
    # The signatures' inputs and outputs that are integers.
    boundary: Mapping[Value, Encoding] = {}
    # Applied to the quantized graphs.
    rules: Sequence[Rule] = ()


def rewrite(program: Program, plan: Plan) -> list[Signature]:
    """The program's signatures, on new graphs that share its constants."""
    copies = {graph: Graph(graph.name) for graph in program.graphs}
    for old, new in copies.items():
        _Rewriter(program, plan, new, copies).copy(old.inputs, old.nodes, old.outputs)
    for new in reversed(copies.values()):
        new.prune(has_effect)
    quantized = copy.copy(program)
    quantized.signatures = [each._replace(graph=copies[each.graph]) for each in program.signatures]
    if plan.rules:
        apply_rules(quantized, plan.rules)
    return quantized.signatures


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


def refusal(program: Program, target: Target, node: Node, treatment: Treatment) -> str | None:
    """Why the target would not take what the treatment makes of the node."""
    if not target.refusals:
        return None
    with alone(program, node, treatment) as graph:
        causes = (refuse(each) for each in graph.nodes for refuse in target.refusals)
        return next(filter(None, causes), None)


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
                self._gather(node, treatment)
            else:
                self._float(node, treatment or Treatment(FLOAT32))
        self._b.graph.outputs = [self._read(value, boundary.get(value)) for value in outputs]

    def _float(self, node: Node, treatment: Treatment) -> None:
        options = dict(node.options)
        if treatment.is_hybrid and "asymmetric_quantize_inputs" in options:
            options["asymmetric_quantize_inputs"] = True
        replaced = {
            at: small if treatment.is_hybrid else self._convert(small, FLOAT)
            for at, small in self._stored(node, treatment).items()
        }
        if treatment.before:
            at = SPECS[node.op].input
            replaced[at] = self._mapped(self._read(node.operands[at]), treatment.before)
        for at, epsilon in treatment.epsilons.items():
            replaced[at] = self._b.ADD(self._read(node.operands[at]), epsilon)
        if treatment.bias is not None:
            replaced[SPECS[node.op].bias or 0] = self._b.const(treatment.bias.astype(F32))
        read = self._as_is if is_op(node, Trait.READS_NO_DATA) else self._read
        operands = _operands(node, replaced, lambda _, value: read(value))
        options |= {name: self._copies[graph] for name, graph in _subgraph_options(node)}
        self._add(node.op, operands, [self._define(value) for value in node.outputs], options)

    def _gather(self, node: Node, treatment: Treatment) -> None:
        """Only the rows that are picked are turned into floats."""
        if (quantization := treatment.weights[0]) is None:
            self._float(node, treatment)
            return
        b, table, ids = self._b, self._stored(node, treatment)[0], self._read(node.operands[1])
        if len(quantization.scales) > 1 and is_lookup(node):
            rows = b.EMBEDDING_LOOKUP(b.reshape(b.cast(ids, I32), [-1]), table)
            rows = self._mapped(rows, treatment.after or ChannelMap())
            self._native[node.out] = b.reshape(rows, [*b.dims(ids), b.dim(table, 1)])
            self._native[node.out].type = node.out.type
        else:
            result = self._define(node.out, Encoding.of(table))
            self._add(node.op, [table, ids], [result], node.options)

    def _integer(self, node: Node, treatment: Treatment) -> None:
        assert treatment.scales
        inputs, outputs = treatment.scales
        if node.op == "FAKE_QUANT":
            self._native[node.out] = self._read(node.operands[0], outputs[0])
            return
        spec, replaced = SPECS[node.op], self._stored(node, treatment)
        if treatment.before:
            x = self._mapped(self._read(node.operands[spec.input]), treatment.before)
            replaced[spec.input] = self._convert(x, inputs[spec.input])
        if spec.bias and (bias := self._integer_bias(node, treatment, inputs)):
            replaced[spec.bias] = bias
        operands = _operands(node, replaced, lambda at, value: self._read(value, inputs.get(at)))
        options = dict(node.options)
        if "pot_scale_int16" in options and outputs[0].dtype == I16:
            options["pot_scale_int16"] = False
        results = [self._define(value, outputs.get(at)) for at, value in enumerate(node.outputs)]
        self._add(
            node.op, operands, results, options | ({ACTIVATION: "NONE"} if treatment.after else {})
        )
        if treatment.after:
            result = self._convert(results[0], FLOAT)
            self._native[node.out] = self._mapped(result, treatment.after, options[ACTIVATION])

    def _integer_bias(
        self, node: Node, treatment: Treatment, inputs: Mapping[int, Encoding]
    ) -> Value | None:
        """An int16 layer always has one, since only then do its kernels add up in 64 bits."""
        layer, x = weights.LayerOperands.of(node), inputs[SPECS[node.op].input]
        if not (layer and (layer.bias or treatment.bias is not None or x.dtype == I16)):
            return None
        kernel = treatment.weights.get(1) or inputs[1].quantization
        assert kernel
        bias = stored_bias(layer) if treatment.bias is None else treatment.bias
        return self._b.program.constant(*integer_bias(bias, x, kernel))

    def _mapped(self, x: Value, by: ChannelMap, activation: str = "NONE") -> Value:
        x = x if by.factors is None else self._b.MUL(x, by.factors)
        return x if by.offsets is None else self._b.ADD(x, by.offsets, **{ACTIVATION: activation})

    def _stored(self, node: Node, treatment: Treatment) -> dict[int, Value]:
        """The node's weights in their smaller form, by position."""
        stored = {}
        for position, quantization in treatment.weights.items():
            value = node.inputs[position]
            assert value and value.constant
            if treatment.rounded:
                data = treatment.rounded.integers
            elif quantization:
                data = weights.rounded(value.constant, quantization)
            else:
                data = weights.halved(value.constant)
            stored[position] = self._b.program.constant(data, quantization)
        return stored

    def _define(self, old: Value, encoding: Encoding | None = None) -> Value:
        new = self._native[old] = Value((encoding or Encoding.of(old)).type_for(old), old.name)
        new.contents, new.is_variable = old.contents, old.is_variable
        return new

    def _as_is(self, old: Value) -> Value:
        return old if old.constant else self._native.get(old) or self._define(old)

    def _read(self, old: Value, encoding: Encoding | None = None) -> Value:
        if old.constant and encoding and (quantization := encoding.quantization):
            data = weights.rounded(old.constant, quantization, encoding.dtype)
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
            result = Value(encoding.type_for(value))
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


def _operands(
    node: Node, replaced: Mapping[int, Value], read: Callable[[int, Value], Value]
) -> list[Value | None]:
    """A bias that the node lacked may be among those that are replaced."""
    inputs = dict(enumerate(node.inputs))
    return [
        replaced.get(at) or (read(at, value) if (value := inputs.get(at)) else None)
        for at in sorted({*inputs, *replaced})
    ]


def _subgraph_options(node: Node) -> list[tuple[str, Graph]]:
    return [(name, option) for name, option in node.options.items() if isinstance(option, Graph)]
