"""Biases, batch normalization and local response normalization, with their gradients."""

from __future__ import annotations

import functools

from converter.compose.layout import pad_axis
from converter.compose.sizes import plus
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.data_format import (
    bias_add,
    normalize,
    other_axes,
    per_channel,
)
from converter.frontends.tensorflow.lowering.registry import lowers, lowers_to
from converter.ir import Value
from converter.rewrite.builder import Builder

lowers("BiasAdd", "BiasAddV1")(bias_add)


@lowers("BiasAddGrad")
def bias_add_grad(b: Builder, dy: Value, *, data_format: str) -> Value:
    return b.SUM(dy, other_axes(dy, data_format))


@lowers("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def fused_batch_norm(
    b: Builder,
    *inputs: Value,
    node: TfNode,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> list[Value]:
    """The result, the new moving statistics, and the statistics that the gradient needs."""
    x, scale, offset, mean, variance = inputs
    gpu_workspace = [b.const(0, scale.dtype)] if node.op == "FusedBatchNormV3" else []
    if not is_training:
        y = normalize(b, x, scale, offset, mean, variance, epsilon, data_format)
        return [y, mean, variance, mean, variance, *gpu_workspace]

    def moved(old: Value, new: Value) -> Value:
        if exponential_avg_factor == 1:
            return new
        return b.ADD(b.MUL(old, 1 - exponential_avg_factor), b.MUL(new, exponential_avg_factor))

    wide, axes = b.cast(x, scale.dtype), other_axes(x, data_format)
    center = b.MEAN(wide, axes, keep_dims=True)
    centered = b.SUB(wide, center)
    spread = b.MEAN(b.SQUARE(centered), axes, keep_dims=True)
    y = b.MUL(centered, b.RSQRT(b.ADD(spread, epsilon)))
    y = bias_add(
        b, b.MUL(y, per_channel(b, scale, x, data_format)), offset, data_format=data_format
    )
    batch_mean, batch_variance = b.reshape(center, [-1]), b.reshape(spread, [-1])
    count = b.cast(b.const(b.product([b.dim(x, axis) for axis in axes])), scale.dtype)
    unbiased = b.MUL(batch_variance, b.DIV(count, b.MAXIMUM(b.SUB(count, 1), 1)))
    moving = moved(mean, batch_mean), moved(variance, unbiased)
    return [b.cast(y, x.dtype), *moving, batch_mean, batch_variance, *gpu_workspace]


@lowers("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def fused_batch_norm_grad(
    b: Builder,
    dy: Value,
    x: Value,
    scale: Value,
    mean: Value,
    variance: Value,
    *_gpu_workspace: Value,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> list[Value]:
    spread = functools.partial(per_channel, b, x=x, data_format=data_format)
    dy, axes = b.cast(dy, scale.dtype), other_axes(x, data_format)
    inverse_deviation = b.RSQRT(b.ADD(variance, epsilon))
    normal = b.MUL(b.SUB(b.cast(x, scale.dtype), spread(mean)), spread(inverse_deviation))
    weighted = b.MUL(dy, normal)
    dx = dy
    if is_training:
        dx = b.SUB(dx, spread(b.MEAN(dy, axes)))
        dx = b.SUB(dx, b.MUL(normal, spread(b.MEAN(weighted, axes))))
    dx = b.cast(b.MUL(dx, spread(b.MUL(scale, inverse_deviation))), x.dtype)
    unused = b.const([], scale.dtype)
    return [dx, b.SUM(weighted, axes), b.SUM(dy, axes), unused, unused]


@lowers("BatchNormWithGlobalNormalization")
def batch_norm_with_global_normalization(
    b: Builder,
    x: Value,
    mean: Value,
    variance: Value,
    offset: Value,
    scale: Value,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Value:
    scale = scale if scale_after_normalization else b.const(1, x.dtype)
    return normalize(b, x, scale, offset, mean, variance, variance_epsilon)


lowers_to(
    "LOCAL_RESPONSE_NORMALIZATION",
    "LRN",
    radius="depth_radius",
    bias="bias",
    alpha="alpha",
    beta="beta",
)


@lowers("LRNGrad")
def lrn_grad(
    b: Builder,
    dy: Value,
    x: Value,
    y: Value,
    *,
    depth_radius: int,
    bias: float,
    alpha: float,
    beta: float,
) -> Value:
    def nearby_sum(terms: Value) -> Value:
        padded, depth = pad_axis(b, terms, -1, depth_radius, depth_radius), b.dim(x, -1)
        starts = range(2 * depth_radius + 1)
        shifted = (b.slice(padded, -1, start, plus(b, depth, start)) for start in starts)
        return functools.reduce(b.ADD, shifted)

    norm = b.ADD(b.MUL(nearby_sum(b.SQUARE(x)), alpha), bias)
    through_norm = b.MUL(b.MUL(x, 2 * alpha * beta), nearby_sum(b.DIV(b.MUL(dy, y), norm)))
    return b.SUB(b.MUL(dy, b.POW(norm, -beta)), through_norm)
