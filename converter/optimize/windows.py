"""Convolutions and pools: taking in their padding, and doing less of them."""

from __future__ import annotations

import numpy as np

from converter.ir import Dim, Node, Value
from converter.optimize.layers import has_constant_parameters
from converter.optimize.queries import float_rule
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import (
    ACTIVATION,
    Const,
    Decline,
    Either,
    Op,
    Rewrite,
    rule,
    scalar_of,
)

CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
_NEVER_NEGATIVE = ("RELU", "RELU6", "RELU_0_TO_1")

_PADDED = Either(
    Op("PAD", "x", Const("paddings")), Op("PADV2", "x", Const("paddings"), Const("filler"))
)


def strides_of(node: Node) -> tuple[int, int]:
    return node.options["stride_h"], node.options["stride_w"]


def window_of(node: Node) -> tuple[Dim, Dim]:
    """The height and width that one output of a convolution or pool spans."""
    options = node.options
    if node.op not in CONVOLUTIONS:
        return options["filter_height"], options["filter_width"]
    _, height, width, _ = node.operands[1].shape
    return (
        (height - 1) * options["dilation_h_factor"] + 1,
        (width - 1) * options["dilation_w_factor"] + 1,
    )


@float_rule(Op((*CONVOLUTIONS, "MAX_POOL_2D"), _PADDED, padding="VALID", activated=True))
def fold_padding(
    b: Builder, node: Node, x: Value, paddings: Value, filler: Value | None = None
) -> Rewrite:
    """An average pool is left out: its SAME padding does not count towards the mean."""
    batch, *spatial, channels = paddings.array().tolist()
    if any(batch + channels):
        return None
    if not _ignores_padding(node, x, scalar_of(filler) if filler else 0):
        return Decline("the padding's value takes part in the result")
    axes = zip(x.shape[1:3], window_of(node), strides_of(node), spatial, strict=True)
    if not all(_is_same_padding(size, window, stride, *pad) for size, window, stride, pad in axes):
        return Decline("the amounts are not those of SAME padding")
    return b.like(node, x, *node.inputs[1:], padding="SAME")


def _ignores_padding(node: Node, x: Value, filler: float | None) -> bool:
    if node.op in CONVOLUTIONS or filler is None:
        return filler == 0
    source = x.producer
    if source and {source.op, source.options.get(ACTIVATION)}.intersection(_NEVER_NEGATIVE):
        return filler <= 0
    return filler == -np.inf


def _is_same_padding(size: Dim, window: Dim, stride: int, before: int, after: int) -> bool:
    """Whether the windows start at the same place as under SAME padding, and are as many."""
    if not isinstance(window, int):
        return False
    # How an unknown size pads depends only on its remainder.
    sizes = [size] if isinstance(size, int) else range(stride, 2 * stride)
    for each in sizes:
        count = -(-each // stride)
        total = max((count - 1) * stride + window - each, 0)
        if before != total // 2 or (each + before + after - window) // stride + 1 != count:
            return False
    return True


@float_rule(
    Op("AVERAGE_POOL_2D", Op("CONV_2D", "x", bind="conv", sole_use=True, stride_h=1, stride_w=1))
)
def pool_before_pointwise(b: Builder, node: Node, x: Value, conv: Node) -> Rewrite:
    """Both are linear and act on different axes, so the convolution can run on fewer pixels."""
    if not has_constant_parameters(conv) or window_of(conv) != (1, 1):
        return None
    if strides_of(node) == (1, 1):
        return Decline("the pool leaves as many pixels")
    return b.like(conv, b.like(node, x), *conv.inputs[1:])


@rule(Op(("MAX_POOL_2D", "AVERAGE_POOL_2D"), "x"))
def drop_pool_of_one(b: Builder, node: Node, x: Value) -> Rewrite:
    return x if window_of(node) == strides_of(node) == (1, 1) else None


@float_rule(Op("CONV_2D", "x", "filters", activated=True))
def convolve_depthwise(b: Builder, node: Node, x: Value, filters: Value) -> Rewrite:
    """Other tools write a group for each channel, which is far slower than the op for that."""
    channels, count = x.shape[-1], filters.shape[0]
    if not (
        isinstance(channels, int) and isinstance(count, int) and filters.shape[3] == 1 < channels
    ):
        return None
    options = {name: x for name, x in node.options.items() if name != "quantized_bias_type"}
    inputs = x, b.transpose(filters, [3, 1, 2, 0]), *node.inputs[2:]
    return b.DEPTHWISE_CONV_2D(*inputs, depth_multiplier=count // channels, **options)


RULES = [convolve_depthwise, drop_pool_of_one, fold_padding]
