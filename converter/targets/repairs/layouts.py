"""Ops that move data, in terms of more basic ones, for runtimes that lack them."""

from __future__ import annotations

import functools
import math

import numpy as np

from converter.compose.layout import in_rank
from converter.ir import Node, Value
from converter.ir.dims import normalize_axis
from converter.ir.types import I32, STRING
from converter.ops import SPECS
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Rewrite
from converter.targets.repairs.formulas import Spelling
from converter.targets.repairs.slices import elements
from converter.targets.repairs.views import shaped_like


def _reshape(b: Builder, node: Node) -> Value:
    return shaped_like(b, node.operands[0], node.out)


def _select(b: Builder, node: Node) -> Value:
    """SELECT matches a vector of conditions with the first axis, and SELECT_V2 with the last."""
    condition, x, y = node.operands
    if condition.rank == 1 and x.rank > 1:
        condition = b.reshape(condition, [-1, *[1] * (x.rank - 1)])
    return b.where(condition, x, y)


def _zeros_like(b: Builder, node: Node) -> Value:
    return b.fill_like(node.operands[0], b"" if node.out.dtype == STRING else 0)


def _fill(b: Builder, node: Node) -> Rewrite:
    sizes, element = node.operands
    if element.constant and node.out.type.is_static:
        return b.const(np.full(node.out.type.sizes or (), element.array()))
    return b.broadcast_to(element, sizes)


def _broadcast_to(b: Builder, node: Node) -> Rewrite:
    x, sizes = node.operands
    x = in_rank(b, x, node.out.rank)
    return b.TILE(x, b.FLOOR_DIV(b.vector(sizes), b.MAXIMUM(b.shape(x), 1))) if x.rank else x


def _tile(b: Builder, node: Node) -> Rewrite:
    """Doubling, which takes few ops of few operands however many copies there are."""
    x, multiples = node.operands
    if not multiples.constant or 0 in multiples.ints():
        return None
    for axis, count in enumerate(multiples.ints()):
        once = x
        for bit in f"{count:b}"[1:]:
            x = b.concat([x, x, once] if bit == "1" else [x, x], axis)
    return x


def _reverse(b: Builder, node: Node) -> Value:
    x, axes = node.operands
    for axis in axes.ints("the list of axes"):
        x = b.slice(x, axis, None, None, -1)
    return x


def _pack(b: Builder, node: Node) -> Value:
    axis = normalize_axis(node.options["axis"], node.out.rank)
    return b.concat([b.expand(x, axis) for x in node.operands], axis)


def _unpack(b: Builder, node: Node) -> list[Value]:
    return [b.index(node.operands[0], node.options["axis"], at) for at in range(len(node.outputs))]


def _by_positions(b: Builder, node: Node) -> Rewrite:
    """Where the shapes and all other operands are known, any movement of data is a GATHER."""
    x, *rest = node.operands
    if not (x.type.is_static and node.out.type.is_static and all(each.constant for each in rest)):
        return None
    positions = np.arange(x.type.size or 0, dtype=I32).reshape(x.type.sizes or ())
    (moved,) = SPECS[node.op].kernel(node)(positions, *(each.array() for each in rest))
    return shaped_like(b, b.GATHER(b.reshape(x, [-1]), moved.ravel()), node.out)


def _mirror_pad(b: Builder, node: Node) -> Rewrite:
    x, paddings = node.operands
    if not paddings.constant:
        return None
    edge = int(node.options["mode"] == "REFLECT")
    for axis, (before, after) in enumerate(paddings.array().tolist()):
        head = [b.slice(x, axis, before - 1 + edge, 0 if edge else None, -1)] if before else []
        tail = [b.slice(x, axis, -1 - edge, -1 - edge - after, -1)] if after else []
        x = b.concat([*head, x, *tail], axis)
    return x


def _product(b: Builder, node: Node) -> Rewrite:
    """Multiply the halves of each axis until one element is left."""
    x, axes = node.operands
    if not x.type.is_static or not x.type.size:
        return None
    for axis in axes.ints("the list of axes"):
        leftovers = []
        while (size := (x.type.sizes or ())[axis]) > 1:
            half = size // 2
            leftovers += [b.slice(x, axis, size - 1, None)] if size % 2 else []
            x = b.MUL(b.slice(x, axis, 0, half), b.slice(x, axis, half, 2 * half))
        x = functools.reduce(b.MUL, leftovers, x)
    return shaped_like(b, x, node.out)


def _pad_with_value(b: Builder, node: Node) -> Value:
    x, paddings, *rest = node.operands
    element = rest[0] if rest else b.const(b"" if x.dtype == STRING else 0, x.dtype)
    amounts = elements(b, b.reshape(paddings, [-1]))
    for axis in range(x.rank):
        sizes = b.dims(x)
        before, after = (
            b.fill([*sizes[:axis], amount, *sizes[axis + 1 :]], element, x.dtype)
            for amount in amounts[2 * axis : 2 * axis + 2]
        )
        x = b.concat([before, x, after], axis)
    return x


def _update_slice(b: Builder, node: Node) -> Value:
    """Spread the update over the whole tensor, and select it where it belongs."""
    x, update, start = node.operands
    masks = []
    for axis, wanted in enumerate(elements(b, start)):
        if x.shape[axis] == update.shape[axis]:
            continue
        whole, part = (b.const(b.dim(each, axis)) for each in (x, update))
        offsets = b.SUB(b.iota(whole), b.MAXIMUM(b.MINIMUM(wanted, b.SUB(whole, part)), 0))
        nearest = b.MAXIMUM(b.MINIMUM(offsets, b.SUB(part, 1)), 0)
        update = b.GATHER(update, nearest, axis=axis)
        masks.append(b.reshape(b.EQUAL(offsets, nearest), [-1, *[1] * (x.rank - axis - 1)]))
    return b.where(functools.reduce(b.LOGICAL_AND, masks), update, x) if masks else update


def _space_to_batch(b: Builder, node: Node) -> Rewrite:
    x, block, paddings = node.operands
    if not (block.constant and paddings.constant and x.type.is_static):
        return None
    counts = block.ints()
    rest = x.rank - 1 - len(counts)
    x = b.PAD(x, [[0, 0], *paddings.array().tolist(), *[[0, 0]] * rest])
    batch, *sizes = x.type.sizes or ()
    pairs = [n for size, count in zip(sizes, counts, strict=False) for n in (size // count, count)]
    order = [*range(2, len(pairs) + 1, 2), 0, *range(1, len(pairs) + 2, 2)]
    return shaped_like(b, b.transpose(b.reshape(x, [batch, *pairs, -1]), order), node.out)


def _batch_to_space(b: Builder, node: Node) -> Rewrite:
    x, block, crops = node.operands
    if not (block.constant and crops.constant and x.type.is_static):
        return None
    counts, sizes = block.ints(), (x.type.sizes or ())[1:]
    axes = len(counts)
    parts = b.reshape(x, [*counts, -1, *sizes[:axes], math.prod(sizes[axes:])])
    order = [axes, *(n for axis in range(axes) for n in (axes + 1 + axis, axis)), 2 * axes + 1]
    spread = [size * count for size, count in zip(sizes, counts, strict=False)]
    x = b.reshape(b.transpose(parts, order), [-1, *spread, *sizes[axes:]])
    for axis, (before, after) in enumerate(crops.array().tolist(), 1):
        x = b.slice(x, axis, before, -after or None)
    return x


LAYOUTS: dict[str, Spelling] = {
    "BATCH_TO_SPACE_ND": _batch_to_space,
    "BROADCAST_TO": _broadcast_to,
    "DYNAMIC_UPDATE_SLICE": _update_slice,
    "EXPAND_DIMS": _reshape,
    "FILL": _fill,
    "GATHER_ND": _by_positions,
    "MIRROR_PAD": _mirror_pad,
    "PACK": _pack,
    "PAD": _pad_with_value,
    "PADV2": _pad_with_value,
    "REDUCE_PROD": _product,
    "REVERSE_SEQUENCE": _by_positions,
    "REVERSE_V2": _reverse,
    "SELECT": _select,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "SQUEEZE": _reshape,
    "TILE": _tile,
    "UNPACK": _unpack,
    "ZEROS_LIKE": _zeros_like,
}
