"""The fused layers that TensorFlow's graph optimizer leaves, taken apart for ours to fuse."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from converter.errors import ConverterError
from converter.ir import Value
from converter.legalize.layers.convolution import conv, depthwise_conv
from converter.legalize.layers.matmul import matmul
from converter.legalize.layers.normalization import bias_add, normalize
from converter.legalize.layers.resize import resize_bilinear
from converter.legalize.registry import lowers
from converter.rewrite.builder import Builder
from converter.savedmodel import TfNode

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


def _finish(b: Builder, y: Value, operands: Sequence[Value], node: TfNode) -> Value:
    """Apply the ops that the node lists after its product."""
    steps, data_format = node.attrs["fused_ops"], node.attrs.get("data_format", "NHWC")
    if sum(_OPERAND_COUNTS.get(step, 0) for step in steps) != len(operands):
        raise ConverterError(f"the fused ops {steps} do not take {len(operands)} operands")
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
            raise ConverterError(
                f"the fused op {step} is not supported", "Export the graph before it is optimized."
            )
    return y


@lowers("_FusedMatMul")
def fused_mat_mul(b: Builder, x: Value, y: Value, *operands: Value, node: TfNode) -> Value:
    product = matmul(b, x, y, node.attrs["transpose_a"], node.attrs["transpose_b"])
    return _finish(b, product, operands, node)


@lowers("_FusedConv2D", "_FusedDepthwiseConv2dNative", limits="float types")
def fused_conv(b: Builder, x: Value, filters: Value, *operands: Value, node: TfNode) -> Value:
    if x.dtype.kind != "f" or node.attrs.get("filter_format", "HWIO") != "HWIO":
        raise ConverterError(
            "only a float convolution with HWIO filters converts",
            "Export the graph before it is optimized for a GPU.",
        )
    names = "strides", "padding", "dilations", "explicit_paddings", "data_format"
    geometry = {name: node.attrs[name] for name in names if name in node.attrs}
    layer = conv if node.op == "_FusedConv2D" else depthwise_conv
    return _finish(b, layer(b, x, filters, **geometry), operands, node)


@lowers("FusedPadConv2D")
def fused_pad_conv(
    b: Builder,
    x: Value,
    paddings: Value,
    filters: Value,
    *,
    mode: str,
    strides: Sequence[int],
    padding: str,
) -> Value:
    return conv(b, b.MIRROR_PAD(x, paddings, mode=mode), filters, strides=strides, padding=padding)


@lowers("FusedResizeAndPadConv2D")
def fused_resize_and_pad_conv(
    b: Builder,
    x: Value,
    size: Value,
    *rest: Value,
    resize_align_corners: bool,
    mode: str,
    strides: Sequence[int],
    padding: str,
) -> Value:
    resized = b.cast(resize_bilinear(b, x, size, align_corners=resize_align_corners), x.dtype)
    return fused_pad_conv(b, resized, *rest, mode=mode, strides=strides, padding=padding)
