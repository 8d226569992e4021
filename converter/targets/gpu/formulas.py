"""Spellings for ops that the accelerator lacks or gets wrong, which no other target needs."""

from __future__ import annotations

import itertools
import math

import numpy as np

from converter.compose.layout import pad_axis
from converter.compose.sizes import axis_of
from converter.ir import Node, Value
from converter.ir.types import F32, I32
from converter.ops import SPECS
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Rewrite
from converter.targets.gpu.searches import first_position
from converter.targets.repairs.formulas import Spelling, of_operands
from converter.targets.repairs.missing_kernels import spell
from converter.targets.repairs.views import around, shaped_like

# The remainders of more terms could add up to more than int32 holds.
_MOST_AVERAGED = 46_340


def _running_sum(b: Builder, node: Node) -> Rewrite:
    """The kernel ignores both options, and is right only along the middle of three axes."""
    x, axis = node.operands
    is_reversed, is_exclusive = node.options["reverse"], node.options["exclusive"]
    if x.dtype != F32 or (x.rank, axis.ints(), is_reversed, is_exclusive) == (3, [1], False, False):
        return None
    x = around(b, x, axis_of(axis, x.rank))
    x = b.REVERSE_V2(x, [1]) if is_reversed else x
    x = b.slice(pad_axis(b, x, 1, 1, 0), 1, 0, -1) if is_exclusive else x
    sums = b.CUMSUM(x, 1)
    return shaped_like(b, b.REVERSE_V2(sums, [1]) if is_reversed else sums, node.out)


def _position_of_extreme(b: Builder, node: Node) -> Rewrite:
    """The kernel finds only a float's maximum, and misplaces it along the last of four axes."""
    x, axis = node.operands
    is_plain = (node.op, x.rank, axis.ints(), node.out.dtype) == ("ARG_MAX", 3, [1], I32)
    if x.dtype not in (F32, I32) or (is_plain and x.dtype == F32):
        return None
    x = around(b, x, axis_of(axis, x.rank))
    if x.dtype == F32:
        found = b.ARG_MAX(x if node.op == "ARG_MAX" else b.NEG(x), 1, output_type=I32)
    else:
        best = b.emit(node.op.replace("ARG", "REDUCE"), x, [1], keep_dims=True)
        found = first_position(b, b.EQUAL(x, best), 1)
    return b.cast(b.reshape(found, node.out.type.sizes or ()), node.out.dtype)


def _power(b: Builder, node: Node) -> Rewrite:
    """The kernel gives NaN for any negative base."""
    x, y = node.operands
    is_safe = (x.constant and np.all(x.array() > 0)) or (y.constant and np.all(y.array() % 1))
    return None if is_safe else spell(b, node)


def _integer_mean(b: Builder, node: Node) -> Rewrite:
    """Quotients and remainders are added apart, since the plain sum may not fit."""
    x, axes = node.operands
    count = math.prod(x.type.sizes or ()) // math.prod(node.out.type.sizes or ())
    if x.dtype != I32 or count > _MOST_AVERAGED:
        return None
    whole, rest = (b.SUM(op(x, count), axes, **node.options) for op in (b.FLOOR_DIV, b.FLOOR_MOD))
    mean = b.ADD(whole, b.FLOOR_DIV(rest, count))
    rounds_up = b.LOGICAL_AND(b.LESS(mean, 0), b.GREATER(b.FLOOR_MOD(rest, count), 0))
    return b.ADD(mean, b.cast(rounds_up, I32))


def _xor(b: Builder, x: Value, y: Value) -> Rewrite:
    """Bit by bit, along one more axis."""
    if x.dtype != I32:
        return None
    places = np.arange(32, dtype=I32)
    bits = [b.FLOOR_MOD(b.RIGHT_SHIFT(b.expand(each, -1), places), 2) for each in (x, y)]
    return b.SUM(b.MUL(b.ABS(b.SUB(*bits)), np.int32(1) << places), [-1])


def _local_response(b: Builder, node: Node) -> Value:
    (x,), options = node.operands, node.options
    channels = np.arange((x.type.sizes or ())[-1])
    band = (abs(channels - channels[:, None]) <= options["radius"]) * options["alpha"]
    bias = np.full(len(channels), options["bias"])
    totals = b.FULLY_CONNECTED(b.SQUARE(x), band, bias, keep_num_dims=True)
    return b.MUL(x, b.POW(totals, -options["beta"]))


def _split(b: Builder, node: Node) -> Rewrite:
    """The kernel takes only floats, and gets the channels of a batch wrong."""
    (x,), axis = SPECS[node.op].data_operands(node), node.operands[-1 if "V" in node.op else 0]
    if not axis.constant or (x.dtype == F32 and x.shape[0] == 1):
        return None
    along = axis_of(axis, x.rank)
    ends = itertools.accumulate((part.type.sizes or ())[along] for part in node.outputs)
    return [b.slice(x, along, *bounds) for bounds in itertools.pairwise([0, *ends])]


FORMULAS: dict[str, Spelling] = {
    "ARG_MAX": _position_of_extreme,
    "ARG_MIN": _position_of_extreme,
    "BITWISE_XOR": of_operands(_xor),
    "CUMSUM": _running_sum,
    "LEAKY_RELU": lambda b, node: None if 0 <= node.options["alpha"] <= 1 else spell(b, node),
    "LOCAL_RESPONSE_NORMALIZATION": _local_response,
    "MEAN": _integer_mean,
    "POW": _power,
    "SPLIT": _split,
    "SPLIT_V": _split,
}
