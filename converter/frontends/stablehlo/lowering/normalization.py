"""Batch normalization, in which PyTorch/XLA also writes its layer and group norms."""

from __future__ import annotations

from converter.compose.layout import align_leading
from converter.frontends.stablehlo.lowering.registry import lowers
from converter.ir import Value
from converter.rewrite.builder import Builder


@lowers("batch_norm_inference")
def with_statistics(
    b: Builder, x: Value, *vectors: Value, epsilon: float, feature_index: int
) -> Value:
    scale, offset, mean, variance = (align_leading(b, v, x.rank - feature_index) for v in vectors)
    return b.ADD(b.MUL(b.SUB(x, mean), b.MUL(b.RSQRT(b.ADD(variance, epsilon)), scale)), offset)


@lowers("batch_norm_training")
def of_the_batch(
    b: Builder, x: Value, scale: Value, offset: Value, *, epsilon: float, feature_index: int
) -> list[Value]:
    axes = [axis for axis in range(x.rank) if axis != feature_index]
    mean = b.MEAN(x, axes, keep_dims=True)
    variance = b.MEAN(b.SQUARED_DIFFERENCE(x, mean), axes, keep_dims=True)
    moments = [b.squeeze(each, *axes) for each in (mean, variance)]
    y = with_statistics(b, x, scale, offset, *moments, epsilon=epsilon, feature_index=feature_index)
    return [y, *moments]
