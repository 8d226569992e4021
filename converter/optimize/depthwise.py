"""Making use of the small depthwise kernels that XNNPACK has fast code for."""

from __future__ import annotations

import functools
from typing import TypeAlias

from converter.ir import Node, Value
from converter.ops.windows import KernelWindow
from converter.optimize.costs import LEAST_SAVING, NO_SAVING, PASS, elements
from converter.optimize.layers import bias_of, has_constant_parameters
from converter.optimize.queries import (
    ROUNDED,
    float_rule,
    has_type_of,
    is_per_channel,
    is_rounded_soon,
    nearby,
)
from converter.optimize.windows import CONVOLUTIONS, strides_of
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import (
    ACTIVATION,
    Const,
    Decline,
    Either,
    Op,
    Rewrite,
    is_activated,
    rule,
)

# Rows and columns of a kernel, evenly spaced and symmetric about its centre. SAME padding
# therefore aligns a dilated convolution with these taps as it does the whole.
_Piece: TypeAlias = "tuple[range, range]"

# A kernel costs as much as the first of these that holds its taps. A larger one is far slower.
_FAST_TAPS = (9, 25)
# The cost of adding one more result, in taps.
_SUM_COST = 3
_MOST_TAPS = 256
# How many times its results a convolution may compute, and still beat the slow code.
_MOST_WASTE = 3
# The kernels work on this many channels at once.
_LEAST_CHANNELS = 16
# The builtin kernel keeps it in 16 bits.
_LARGEST_DILATION = 2**15 - 1


@rule(Op("DEPTHWISE_CONV_2D", "x", "weights", activated=True, depth_multiplier=1))
def split_large_depthwise(b: Builder, node: Node, x: Value, weights: Value) -> Rewrite:
    if not has_constant_parameters(node):
        return None
    _, height, width, _ = weights.type.sizes or ()
    options = node.options
    if not _FAST_TAPS[-1] < height * width <= _MOST_TAPS:
        return None
    *firsts, last = pieces = _cheapest_pieces((range(height), range(width)))
    if refusal := _refusal(node, pieces):
        return refusal

    def convolve(rows: range, columns: range, bias: Value | None = None) -> Value:
        taps = b.GATHER(b.GATHER(weights, list(rows), axis=1), list(columns), axis=2)
        return b.like(
            node,
            x,
            taps,
            bias,
            padding="SAME",
            dilation_h_factor=options["dilation_h_factor"] * rows.step,
            dilation_w_factor=options["dilation_w_factor"] * columns.step,
            fused_activation_function="NONE",
        )

    partial = functools.reduce(b.ADD, (convolve(*piece) for piece in firsts))
    final = convolve(*last, bias_of(node))
    result = b.ADD(partial, final, fused_activation_function=options[ACTIVATION])
    if options["padding"] == "VALID":
        for axis, extent in enumerate(KernelWindow.of(node, (height, width)).extents, 1):
            result = b.slice(result, axis, (extent - 1) // 2, -(extent // 2) or None)
    return result


def _refusal(node: Node, pieces: list[_Piece]) -> Decline | None:
    strides, dilations = strides_of(node), [node.options[f"dilation_{x}_factor"] for x in "hw"]
    if max(dilations) * max(taps.step for piece in pieces for taps in piece) > _LARGEST_DILATION:
        return Decline("a piece's taps would be too far apart")
    if node.options["padding"] == "SAME":
        # SAME padding is never negative, so a window below its stride would not be centred.
        spans = ((taps[-1] - taps[0] + 1 for taps in piece) for piece in pieces)
        is_centred = all(
            span >= step for each in spans for span, step in zip(each, strides, strict=True)
        )
        return None if is_centred else Decline("a piece is narrower than the stride")
    if strides != (1, 1):
        return Decline("the pieces would line up only under SAME padding or a stride of 1")
    x = node.operands[0]
    if not (x.type.sizes and min(x.type.sizes[1:]) > 0) or elements(x) > _MOST_WASTE * elements(
        node.out
    ):
        return Decline("SAME padding may compute much that is then cut off")
    return None


@functools.cache
def _cheapest_pieces(whole: _Piece) -> list[_Piece]:
    rows, columns = whole
    if len(rows) * len(columns) <= _FAST_TAPS[-1]:
        return [whole]
    splits = [[(half, columns) for half in halves] for halves in _halves(rows)]
    splits += [[(rows, half) for half in halves] for halves in _halves(columns)]
    return min(
        (_cheapest_pieces(one) + _cheapest_pieces(other) for one, other in splits), key=_cost
    )


def _halves(taps: range) -> list[tuple[range, range]]:
    """The ways to part taps into two symmetric sets: ends and middle, or alternating."""
    if len(taps) < 3:
        return []
    ends = (taps[:: len(taps) - 1], taps[1:-1])
    return [ends, (taps[::2], taps[1::2])] if len(taps) % 2 else [ends]


def _cost(pieces: list[_Piece]) -> int:
    counts = (len(rows) * len(columns) for rows, columns in pieces)
    return sum(_SUM_COST + next(fast for fast in _FAST_TAPS if fast >= count) for count in counts)


_SCALED = Either(Op("MUL", "x", Const("factor"), sole_use=True), "x")


@float_rule(Op("ADD", _SCALED, Const("shift"), activated=True))
def normalize_in_one_pass(
    b: Builder, node: Node, x: Value, shift: Value, factor: Value | None = None
) -> Rewrite:
    """A scale, a shift and a clamp are three passes, even when fused, but one as a single tap."""
    if not (is_activated(node) and x.rank == 4 and has_type_of(node.out, x)):
        return None
    if not all(is_per_channel(constant, x) for constant in (shift, factor or shift)):
        return None
    _, height, width, channels = x.type.sizes or ()
    if min(height, width) < 1 or channels < _LEAST_CHANNELS or PASS * elements(x) < LEAST_SAVING:
        return NO_SAVING
    if is_rounded_soon(node.out):
        return ROUNDED
    if not any(each.op in CONVOLUTIONS for each in nearby([node], _readers)):
        return Decline("unlike the rest of the graph, it would fail on an empty batch")
    weights = b.broadcast_to(factor or b.const(1.0), [1, 1, 1, channels])
    bias = b.broadcast_to(b.reshape(shift, [-1]), [channels])
    plain = {"padding": "VALID", "stride_h": 1, "stride_w": 1, "depth_multiplier": 1}
    activation = node.options[ACTIVATION]
    return b.DEPTHWISE_CONV_2D(x, weights, bias, fused_activation_function=activation, **plain)


def _readers(node: Node) -> list[Node]:
    return [user for out in node.outputs for user in out.users]


RULES = [split_large_depthwise, normalize_in_one_pass]
