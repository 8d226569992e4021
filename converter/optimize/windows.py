"""Convolutions and pools: taking in the padding and dilation that were spelled around them."""

from __future__ import annotations

import numpy as np

from converter.ir import Array, Dim, Node, Value
from converter.optimize.layers import has_constant_parameters
from converter.optimize.queries import is_float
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


@rule(Op((*CONVOLUTIONS, "MAX_POOL_2D"), _PADDED, padding="VALID", activated=True))
def fold_padding(
    b: Builder, node: Node, x: Value, paddings: Value, filler: Value | None = None
) -> Rewrite:
    """An average pool is left out: its SAME padding does not count towards the mean."""
    batch, *spatial, channels = paddings.array().tolist()
    if not is_float(x) or any(batch + channels):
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


def _undilated(source: Op) -> Op:
    ones = dict.fromkeys(("stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor"), 1)
    return Op(
        CONVOLUTIONS, source, bind="conv", sole_use=True, activated=True, padding="VALID", **ones
    )


_BATCHED = Op("SPACE_TO_BATCH_ND", "x", Const("block"), Const("paddings"))


@rule(
    Op("BATCH_TO_SPACE_ND", _undilated(_BATCHED), Const("block"), Const("crops")),
    Op(
        "BATCH_TO_SPACE_ND",
        Op("RESHAPE", _undilated(Op("RESHAPE", _BATCHED, bind="expand")), sole_use=True),
        Const("block"),
        Const("crops"),
    ),
)
def fold_dilation(
    b: Builder,
    node: Node,
    x: Value,
    block: Value,
    paddings: Value,
    crops: Value,
    conv: Node,
    expand: Node | None = None,
) -> Rewrite:
    """TensorFlow spells dilation by moving the skipped positions into the batch and back."""
    margins: Array = paddings.array() - crops.array()
    rates = block.ints()
    if not is_float(x) or len(rates) != x.rank - 2 or (margins < 0).any():
        return Decline("the blocks or crops are not those of a dilated convolution")
    if expand is None:
        return _dilated(b, conv, _padded(b, x, margins), rates) if x.rank == 4 else None
    if x.rank != 3 or not _is_one_row(expand, conv, node.operands[0]):
        return Decline("the reshapes do more than add and remove a row axis")
    rows = _padded(b, b.expand(x, 1), np.concatenate([[[0, 0]], margins]))
    return b.squeeze(_dilated(b, conv, rows, [1, *rates]), 1)


def _is_one_row(expand: Node, conv: Node, squeezed: Value) -> bool:
    pairs = ((expand.operands[0], expand.out), (squeezed, conv.out))
    return all(flat.shape[1:] == rows.shape[2:] and rows.shape[1] == 1 for flat, rows in pairs)


def _padded(b: Builder, x: Value, spatial: Array) -> Value:
    return b.PAD(x, [[0, 0], *spatial.tolist(), [0, 0]])


def _dilated(b: Builder, conv: Node, x: Value, rates: list[int]) -> Value:
    return b.like(conv, x, *conv.inputs[1:], dilation_h_factor=rates[0], dilation_w_factor=rates[1])


@rule(Op("AVERAGE_POOL_2D", Op("CONV_2D", "x", bind="conv", sole_use=True, stride_h=1, stride_w=1)))
def pool_before_pointwise(b: Builder, node: Node, x: Value, conv: Node) -> Rewrite:
    """Both are linear and act on different axes, so the convolution can run on fewer pixels."""
    if not (is_float(x) and has_constant_parameters(conv)) or window_of(conv) != (1, 1):
        return None
    if strides_of(node) == (1, 1):
        return Decline("the pool leaves as many pixels")
    return b.like(conv, b.like(node, x), *conv.inputs[1:])


@rule(Op(("MAX_POOL_2D", "AVERAGE_POOL_2D"), "x"))
def drop_pool_of_one(b: Builder, node: Node, x: Value) -> Rewrite:
    return x if window_of(node) == strides_of(node) == (1, 1) else None


RULES = [drop_pool_of_one, fold_padding, fold_dilation]
