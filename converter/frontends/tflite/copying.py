"""Building a file's graphs anew, in the form that lowering would have given them."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from converter.errors import ConverterError, located
from converter.ir import Graph, Node, Type, Value
from converter.ir.graph import CUSTOM, SEALED
from converter.ir.types import F16, F32, I8, I32, U8
from converter.ops import SPECS, Trait, has_trait
from converter.rewrite.builder import Builder
from converter.rewrite.control import close_condition, while_loop
from converter.rewrite.patterns import ACTIVATION, is_activated
from converter.runtime.quantized.affine import to_real, to_stored
from converter.tflite.options import INTERMEDIATES

# No rule reads these options, since no lowering sets them.
_UNREAD_OPTIONS = ("ellipsis_mask", "new_axis_mask", "offset")


class Copier:
    """Types are inferred again, so sizes follow the inputs and not what the file states."""

    def __init__(self, *, for_quantizer: bool) -> None:
        # Whether float16 weights become ordinary ones, and roundings become trained ranges.
        self._for_quantizer = for_quantizer
        self._initializers: dict[Graph, Graph] = {}

    def results(self, b: Builder, graph: Graph, arguments: Sequence[Value]) -> list[Value]:
        """Emit what the graph computes of these arguments."""
        copies = dict(zip(graph.inputs, arguments, strict=True))

        def copy_of(value: Value) -> Value:
            if value not in copies:
                copies[value] = _held(b, value)
            return copies[value]

        b = copy.copy(b)
        for node in graph.nodes:
            b.source = node.source
            with located(node=node.source, op=node.op):
                results = self._node(b, node, [x and copy_of(x) for x in node.inputs])
            for old, new in zip(node.outputs, results, strict=True):
                new.name = new.name or old.name
                copies[old] = new
        return [copy_of(value) for value in graph.outputs]

    def _node(self, b: Builder, node: Node, inputs: list[Value | None]) -> list[Value]:
        operands = [x for x in inputs if x]
        if self._for_quantizer and _only_rounds(node):
            return [_rounded(b, operands[0], node.out.type)]
        if self._for_quantizer and node.op == "DEQUANTIZE" and operands[0].dtype in (F16, F32):
            return [b.cast(operands[0], F32)]
        if node.subgraphs and node.op in SPECS and not _must_stay(node):
            return self._call(b, node, operands)
        types = _inferred(node, inputs)
        is_ranked = all(x.dims is not None for x in (*(x.type for x in operands), *(types or ())))
        if types is None or not is_ranked or _must_stay(node):
            types = types or [_fresh(value.type) for value in node.outputs]
            return b.emit_all(SEALED, *inputs, out=types, original=node)
        return _plainly(b, node, inputs, types)

    def _call(self, b: Builder, node: Node, operands: list[Value]) -> list[Value]:
        def traced(graph: Graph, arguments: Sequence[Value]) -> Graph:
            traced = Graph(graph.name)
            traced.outputs = self.results(b.inside(traced), graph, arguments)
            return traced

        if node.op == "IF":
            then, otherwise = (traced(branch, operands[1:]) for branch in node.subgraphs)
            return close_condition(b, operands[0], then, otherwise)
        if node.op == "WHILE":
            test, step = node.subgraphs
            return while_loop(
                b,
                lambda inner, *state: self.results(inner, test, state)[0],
                lambda inner, *state: self.results(inner, step, state),
                operands,
            )
        [graph] = node.subgraphs
        if graph not in self._initializers:
            self._initializers[graph] = traced(graph, [])
        return b.emit_all(node.op, out=[], init_subgraph_index=self._initializers[graph])


def _only_rounds(node: Node) -> bool:
    """A QUANTIZE that is undone at once, as training leaves them in a file in float."""
    if node.op != "QUANTIZE" or node.operands[0].dtype != F32 or node.out.dtype not in (I8, U8):
        return False
    grid = node.out.type.quantization
    is_spelled = grid is not None and (len(grid.scales) == 1 or bool(node.operands[0].constant))
    return is_spelled and all(x.op == "DEQUANTIZE" and x.out.dtype == F32 for x in node.out.users)


def _rounded(b: Builder, x: Value, stored: Type) -> Value:
    if x.constant:
        return b.const(to_real(to_stored(x.array(), stored), stored))
    limits = np.iinfo(stored.dtype)
    low, high = to_real(np.array([limits.min, limits.max], stored.dtype), stored).tolist()
    return b.FAKE_QUANT(x, min=low, max=high, num_bits=8, narrow_range=False)


def _held(b: Builder, value: Value) -> Value:
    """A value that nothing computes."""
    if value.constant is None:
        return Value(_fresh(value.type), value.name, is_variable=True)
    held = b.program.constant(value.constant, value.type.quantization)
    held.name = held.name or value.name
    return held


def _fresh(type: Type) -> Type:
    return type.with_shape(Type.declared(type.dtype, type.sizes).dims)


def _is_quantized(node: Node) -> bool:
    return any(value.type.quantization for value in (*node.operands, *node.outputs))


def _must_stay(node: Node) -> bool:
    """Whether a rule would misread the node."""
    return (
        (_is_quantized(node) and node.op != "SHAPE")
        or node.unsupported is not None
        or node.op in ("DEQUANTIZE", CUSTOM)
        or (node.op == "REVERSE_V2" and not node.operands[-1].constant)
        or any(map(node.options.get, _UNREAD_OPTIONS))
        or any(x.is_variable and len(x.uses) > 1 for x in node.operands)
        or (
            node.options.get(ACTIVATION) in ("TANH", "SIGN_BIT")
            and not has_trait(node, Trait.RECURRENT)
        )
    )


def _inferred(node: Node, inputs: list[Value | None]) -> list[Type] | None:
    """None where no spec can tell. Element types and scales are the file's."""
    if node.op not in SPECS:
        return None
    stated = [Value(_fresh(value.type)) for value in node.outputs]
    try:
        inferred = SPECS[node.op].output_types(Node(node.op, inputs, stated, node.options))
        pairs = list(zip((value.type for value in stated), inferred, strict=True))
        if not _must_stay(node) and any(old.dtype != new.dtype for old, new in pairs):
            return None
        return [old if new.dims is None else old.with_shape(new.dims) for old, new in pairs]
    # A spec takes for granted what the builder ensures, such as the number of operands.
    except (ConverterError, TypeError, ValueError, LookupError, ArithmeticError, AttributeError):
        return None


def _plainly(b: Builder, node: Node, inputs: list[Value | None], types: list[Type]) -> list[Value]:
    """Without the shorthands that only the optimizer's last rules expect."""
    # Only a quantized op has a use for its intermediate tensors, which hold scales.
    options = {name: value for name, value in node.options.items() if name != INTERMEDIATES}
    activation = is_activated(node) and not has_trait(node, Trait.RECURRENT)
    if activation:
        options[ACTIVATION] = "NONE"
    inputs = _operands(b, node, inputs, options)
    results = b.emit_all(node.op, *inputs, out=types, **options)
    return [b.emit(node.options[ACTIVATION], *results)] if activation else results


def _operands(
    b: Builder, node: Node, inputs: list[Value | None], options: dict[str, Any]
) -> list[Value | None]:
    """Takes from the options what becomes an operand."""
    x, second = (*inputs, None, None)[:2]
    if node.op == "RESHAPE":
        # Old files give the target as an option, in which (0,) means a scalar.
        target, options["new_shape"] = list(options["new_shape"]), ()
        if not second or (target and len(second.type.dims or ()) != 1):
            return [x, b.const([] if target == [0] else target, I32)]
    if node.op == "FULLY_CONNECTED" and x and second and not options["keep_num_dims"]:
        inputs = [b.reshape(x, [-1, b.dims(second)[1]]), *inputs[1:]]
    return [*inputs, None][:3] if has_trait(node, Trait.AFFINE) else inputs
