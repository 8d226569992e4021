"""The fused layers that TensorFlow's graph optimizer leaves, taken apart for ours to fuse."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from converter.compose.convolution import convolve
from converter.compose.matmul import matmul
from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.data_format import (
    GEOMETRY,
    bias_add,
    channels_last,
    format_of,
    in_format,
    normalize,
    window_of,
)
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Value
from converter.ir.types import F32
from converter.rewrite.builder import Builder

_ACTIVATIONS: dict[str, Callable[[Builder, Value], Value]] = {
    "Relu": lambda b, x: b.RELU(x),
    "Relu6": lambda b, x: b.RELU6(x),
    "Elu": lambda b, x: b.ELU(x),
    "Tanh": lambda b, x: b.TANH(x),
    "Sigmoid": lambda b, x: b.LOGISTIC(x),
    "GeluExact": lambda b, x: b.GELU(x),
    "GeluApproximate": lambda b, x: b.GELU(x, approximate=True),
}
_OPERAND_COUNTS = {"BiasAdd": 1, "Add": 1, "FusedBatchNorm": 4}
# The attributes that `_finish` reads.
_STEPS = "fused_ops epsilon leakyrelu_alpha"
_REMEDY = "Export the graph before it is optimized."


def _finish(b: Builder, y: Value, operands: Sequence[Value], node: TfNode) -> Value:
    """Apply the ops that a fused layer lists after its product."""
    steps, data_format = node.attrs["fused_ops"], format_of(node)
    if sum(_OPERAND_COUNTS.get(step, 0) for step in steps) != len(operands):
        raise ConverterError(f"the fused ops {steps} do not take {len(operands)} operands", _REMEDY)
    rest = iter(operands)
    for step in steps:
        if step in _ACTIVATIONS:
            y = _ACTIVATIONS[step](b, y)
        elif step == "LeakyRelu":
            y = b.LEAKY_RELU(y, alpha=node.attrs["leakyrelu_alpha"])
        elif step == "BiasAdd":
            y = bias_add(b, y, next(rest), data_format=data_format)
        elif step == "Add":
            y = b.ADD(y, next(rest))
        elif step == "FusedBatchNorm":
            scale, offset, mean, variance = (next(rest) for _ in range(4))
            y = normalize(b, y, scale, offset, mean, variance, node.attrs["epsilon"], data_format)
        else:
            raise ConverterError(f"the fused op {step} is not supported", _REMEDY)
    return y


@lowers("_FusedMatMul", ignores=_STEPS)
def fused_mat_mul(
    b: Builder,
    x: Value,
    y: Value,
    *operands: Value,
    transpose_a: bool,
    transpose_b: bool,
    node: TfNode,
) -> Value:
    product = matmul(b, x, y, transpose_a, transpose_b)
    return _finish(b, product, operands, node)


@lowers("_FusedConv2D", limits="Float operands.", ignores=f"{GEOMETRY} {_STEPS}")
def fused_conv(
    b: Builder, x: Value, filters: Value, *operands: Value, node: TfNode, data_format: str
) -> Value:
    x, window = channels_last(b, x, data_format), window_of(node, b.dims(filters)[:2])
    y = in_format(b, convolve(b, x, filters, window), data_format)
    return _finish(b, y, operands, node)


@lowers("FusedPadConv2D", ignores=GEOMETRY)
def fused_pad_conv(
    b: Builder, x: Value, paddings: Value, filters: Value, *, node: TfNode, mode: str
) -> Value:
    x, window = b.MIRROR_PAD(x, paddings, mode=mode), window_of(node, b.dims(filters)[:2])
    return convolve(b, window.center(b, x), filters, window)


@lowers("FusedResizeAndPadConv2D", ignores=GEOMETRY)
def fused_resize_and_pad_conv(
    b: Builder,
    x: Value,
    size: Value,
    *rest: Value,
    node: TfNode,
    resize_align_corners: bool,
    mode: str,
) -> Value:
    resized = b.RESIZE_BILINEAR(b.cast(x, F32), size, align_corners=resize_align_corners)
    return fused_pad_conv(b, b.cast(resized, x.dtype), *rest, node=node, mode=mode)
