"""An integer op as its float kernel between dequantizing and rounding.

That is within one step of LiteRT's fixed-point arithmetic, and lets BLAS do the work.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from converter.ir import Array, Constant, DType, Node, Value
from converter.ir.types import F32, I8, U8
from converter.ops import Trait, spec_of
from converter.runtime.quantized.affine import dequantize, quantize, round_rows
from converter.runtime.quantized.fixed_point import fixed_point_kernel
from converter.runtime.quantized.recurrent import INTEGER_RECURRENT

Kernel: TypeAlias = Callable[..., list[Array]]

# These take the stored integers as they are.
_IGNORES_SCALES = frozenset(["BITCAST", "CAST", "RANK", "SHAPE", "ZEROS_LIKE"])


def quantized_kernel(node: Node) -> Kernel:
    """A function from the node's input arrays to its output arrays, both as they are stored."""
    if node.op in INTEGER_RECURRENT and node.operands[0].type.quantization:
        return INTEGER_RECURRENT[node.op](node)
    if node.op in _IGNORES_SCALES or _only_moves_integers(node):
        return spec_of(node.op).kernel(node)
    if exact := fixed_point_kernel(node):
        return lambda *arrays: [exact(*arrays)]
    if len(node.inputs) == 1 and node.operands[0].dtype in (I8, U8) and _is_elementwise(node):
        return _tabulated(_InFloat(node), node.operands[0].dtype)
    return _InFloat(node)


def _is_elementwise(node: Node) -> bool:
    quantization = node.operands[0].type.quantization
    is_per_tensor = quantization is not None and len(quantization.scales) == 1
    return is_per_tensor and spec_of(node.op).has(Trait.ELEMENTWISE)


def _tabulated(kernel: Kernel, dtype: DType) -> Kernel:
    """A function of one byte has only 256 results."""
    (table,) = kernel(np.arange(256, dtype=U8).view(dtype))
    return lambda x: [np.asarray(table.take(x.view(U8)))]


class _InFloat:
    def __init__(self, node: Node) -> None:
        twin = Node(node.op, [*map(_as_float, node.inputs)], _float_results(node), node.options)
        self._outputs = node.outputs
        self._compute = _float_kernel(twin)
        self._readers = [_reader(node, position) for position in range(len(node.inputs))]
        # Weights are dequantized once, so the executor need not hold them too.
        self.packed = {
            position: value.array()
            for position, value in enumerate(twin.inputs)
            if value and value.constant and value is not node.inputs[position]
        }

    def __call__(self, *arrays: Array | None) -> list[Array]:
        reals = [
            self.packed[at] if at in self.packed else read(array) if read else array
            for at, (read, array) in enumerate(zip(self._readers, arrays, strict=True))
        ]
        return list(map(_rounded, self._outputs, self._compute(*reals)))


def _only_moves_integers(node: Node) -> bool:
    spec = spec_of(node.op)
    values = (*spec.data_operands(node), *node.outputs)
    types = {(value.dtype, value.type.quantization) for value in values if value.type.quantization}
    is_hybrid = any(value.dtype == F32 for value in values)
    return spec.has(Trait.MOVES_DATA) and len(types) == 1 and not is_hybrid


def _float_kernel(twin: Node) -> Kernel:
    if twin.op in ("QUANTIZE", "DEQUANTIZE"):
        return lambda x: [x]
    return spec_of(twin.op).kernel(twin)


def _as_float(value: Value | None) -> Value | None:
    if value is None or (quantization := value.type.quantization) is None:
        return value
    data = value.constant and Constant.derived(
        ("dequantize", quantization),
        [value.constant],
        F32,
        value.constant.shape,
        lambda array: dequantize(array, quantization),
    )
    return Value(value.type.with_dtype(F32), constant=data)


def _float_results(node: Node) -> Sequence[Value]:
    types = (value.type for value in node.outputs)
    return [Value(type.with_dtype(F32) if type.quantization else type) for type in types]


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
    if node.op not in ("FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D", "BATCH_MATMUL"):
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


def _rounded(value: Value, real: Array) -> Array:
    quantization = value.type.quantization
    return quantize(real, quantization, value.dtype) if quantization else real
