"""An integer op as its float kernel between dequantizing and rounding.

That is within one step of LiteRT's fixed-point arithmetic, and lets BLAS do the work.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from converter.ir import Array, Constant, Node, Value
from converter.ir.types import F32, I8, U8
from converter.ops import Quant, Trait, is_op, spec_of
from converter.ops.spec import Prepared
from converter.runtime.quantized.affine import dequantize, round_rows, to_stored
from converter.runtime.quantized.fixed_point import fixed_point_kernel
from converter.runtime.quantized.recurrent import INTEGER_RECURRENT

# These take the stored integers as they are.
_IGNORES_SCALES = frozenset(["BITCAST", "CAST", "ZEROS_LIKE"])


def quantized_kernel(node: Node) -> Prepared:
    """It takes and returns arrays as they are stored."""
    if node.op in INTEGER_RECURRENT and node.operands[0].type.quantization:
        return Prepared(INTEGER_RECURRENT[node.op](node))
    if node.op in _IGNORES_SCALES or is_op(node, Trait.READS_NO_DATA) or _only_moves_integers(node):
        return spec_of(node.op).kernel(node)
    if exact := fixed_point_kernel(node):
        return Prepared(lambda *arrays: [exact(*arrays)])
    return _tabulated(node) if _is_function_of_byte(node) else _in_float(node)


def _is_function_of_byte(node: Node) -> bool:
    if len(node.inputs) != 1 or not is_op(node, Trait.ELEMENTWISE):
        return False
    dtype, _, quantization = node.operands[0].type
    return dtype in (I8, U8) and quantization is not None and len(quantization.scales) == 1


def _tabulated(node: Node) -> Prepared:
    """A function of one byte has only 256 results."""
    (table,) = _in_float(node).run(np.arange(256, dtype=U8).view(node.operands[0].dtype))
    return Prepared(lambda x: [np.asarray(table.take(x.view(U8)))])


def _in_float(node: Node) -> Prepared:
    inputs = [value and _as_float(value) for value in node.inputs]
    twin = Node(node.op, inputs, [Value(_as_float(x).type) for x in node.outputs], node.options)
    is_conversion = node.op in ("QUANTIZE", "DEQUANTIZE")
    compute, packed = Prepared(lambda x: [x]) if is_conversion else spec_of(node.op).kernel(twin)
    readers = [_reader(node, position) for position in range(len(inputs))]
    # Weights are dequantized once, so the executor need not hold them too.
    weights = {
        position: None if position in packed else value.array()
        for position, value in enumerate(inputs)
        if value and value.constant and value is not node.inputs[position]
    }

    def run(*arrays: Array | None) -> list[Array]:
        reals = [
            weights[at] if at in weights else read(array) if read else array
            for at, (read, array) in enumerate(zip(readers, arrays, strict=True))
        ]
        return list(map(to_stored, compute(*reals), (value.type for value in node.outputs)))

    return Prepared(run, packed=weights)


def _only_moves_integers(node: Node) -> bool:
    spec = spec_of(node.op)
    values = (*spec.data_operands(node), *node.outputs)
    types = {(value.dtype, value.type.quantization) for value in values if value.type.quantization}
    is_hybrid = any(value.dtype == F32 for value in values)
    return spec.has(Trait.MOVES_DATA) and len(types) == 1 and not is_hybrid


def _as_float(value: Value) -> Value:
    if (quantization := value.type.quantization) is None:
        return value
    data = value.constant and Constant.derived(
        ("dequantize", quantization),
        [value.constant],
        F32,
        value.constant.shape,
        lambda array: dequantize(array, quantization),
    )
    return Value(value.type.with_dtype(F32), constant=data)


def _reader(node: Node, position: int) -> Callable[..., Array] | None:
    """What turns an operand into the floats that the kernel computes with, if anything has to."""
    value = node.inputs[position]
    if value and (quantization := value.type.quantization):
        return lambda array: dequantize(array, quantization)
    return _hybrid_input(node) if position == 0 else None


def _hybrid_input(node: Node) -> Callable[[Array], Array] | None:
    """A layer with float input and integer weights rounds each row or image as it runs.

    Stock LiteRT gives these to XNNPACK, which rounds asymmetrically whatever the node asks for.
    """
    spec = spec_of(node.op)
    if not spec.weights or spec.quant is not Quant.RESCALES or spec.input:
        return None
    if node.operands[1].type.quantization is None or node.options.get("adj_x"):
        return None
    is_image = "CONV" in node.op
    depth = node.operands[1].shape[-1] if node.op == "FULLY_CONNECTED" else None

    def read(x: Array) -> Array:
        if not x.size:
            return x
        length = x[0].size if is_image else depth if isinstance(depth, int) else x.shape[-1]
        return round_rows(x.reshape(-1, length)).reshape(x.shape)

    return read
