"""Dilated convolutions, which TensorFlow spells with space-to-batch."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from converter.ir import Array, Node, Value
from converter.ir.types import I32
from converter.optimize.queries import float_rule
from converter.optimize.windows import CONVOLUTIONS
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Const, Decline, Op, Rewrite, matches


def _undilated(source: Op) -> Op:
    ones = dict.fromkeys(("stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor"), 1)
    return Op(
        CONVOLUTIONS, source, bind="conv", sole_use=True, activated=True, padding="VALID", **ones
    )


_INDEXED = Op(
    "STRIDED_SLICE", "vector", Const("position"), shrink_axis_mask=1, begin_mask=0, new_axis_mask=0
)
_SHIFTED = Op("ADD", "x", Const("term"))
_BATCHED = Op("SPACE_TO_BATCH_ND", "x", Const("block"), "paddings")


@float_rule(
    Op("BATCH_TO_SPACE_ND", _undilated(_BATCHED), Const("block"), "crops"),
    Op(
        "BATCH_TO_SPACE_ND",
        Op("RESHAPE", _undilated(Op("RESHAPE", _BATCHED, bind="expand")), sole_use=True),
        Const("block"),
        "crops",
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
    rates = block.ints()
    margins = _margins(paddings, crops, len(rates))
    if len(rates) != x.rank - 2 or margins is None:
        return Decline("the blocks or crops are not those of a dilated convolution")
    if expand is None:
        return _dilated(b, conv, _padded(b, x, margins), rates) if x.rank == 4 else None
    if x.rank != 3 or not _is_one_row(expand, conv, node.operands[0]):
        return Decline("the reshapes do more than add and remove a row axis")
    rows = _padded(b, b.expand(x, 1), np.concatenate([[[0, 0]], margins]))
    return b.squeeze(_dilated(b, conv, rows, [1, *rates]), 1)


def _margins(paddings: Value, crops: Value, axes: int) -> Array | None:
    """The padding that is not cropped again, where that is known and not negative."""
    margins = np.zeros((axes, 2), I32)
    for index in np.ndindex(margins.shape):
        (unknown, padded), (other, cropped) = _element(paddings, index), _element(crops, index)
        if unknown != other or padded < cropped:
            return None
        margins[index] = padded - cropped
    return margins


def _element(value: Value, index: tuple[int, ...]) -> tuple[Hashable, int]:
    """An element of an integer tensor, as an element that is unknown plus a number.

    Under a dynamic image size, the same unknown amount is padded and cropped.
    """
    offset = 0
    while (node := value.producer) and value.type.is_static:
        if node.op == "PACK" and node.options["axis"] == 0:
            value, index = node.operands[index[0]], index[1:]
        elif not index and (found := next(matches(_INDEXED, value, {}), None)):
            value, index = found["vector"], tuple(found["position"].ints())
        elif (found := next(matches(_SHIFTED, value, {}), None)) and found["x"].type == value.type:
            offset += int(np.broadcast_to(found["term"].array(), value.type.sizes or ())[index])
            value = found["x"]
        else:
            break
    return (
        (None, offset + int(value.array()[index])) if value.constant else ((value, index), offset)
    )


def _is_one_row(expand: Node, conv: Node, squeezed: Value) -> bool:
    pairs = ((expand.operands[0], expand.out), (squeezed, conv.out))
    return all(flat.shape[1:] == rows.shape[2:] and rows.shape[1] == 1 for flat, rows in pairs)


def _padded(b: Builder, x: Value, spatial: Array) -> Value:
    return b.PAD(x, [[0, 0], *spatial.tolist(), [0, 0]])


def _dilated(b: Builder, conv: Node, x: Value, rates: list[int]) -> Value:
    return b.like(conv, x, *conv.inputs[1:], dilation_h_factor=rates[0], dilation_w_factor=rates[1])


RULES = [fold_dilation]
