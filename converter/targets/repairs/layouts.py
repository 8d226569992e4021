"""Ops that move data, in terms of more basic ones, for runtimes that lack them."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from converter.compose.elementwise import select_rows, zero
from converter.compose.layout import batch_to_space, in_rank, space_to_batch
from converter.compose.sizes import as_sizes
from converter.compose.slices import Range, parse_subscript, take
from converter.ir import Node, Value
from converter.ir.dims import normalize_axis
from converter.ir.types import I32
from converter.ops import SPECS
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Rewrite
from converter.targets.repairs.formulas import Spelling, of_operands
from converter.targets.repairs.views import shaped_like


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
    (moved,) = SPECS[node.op].kernel(node).run(positions, *(each.array() for each in rest))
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
    element = rest[0] if rest else b.const(zero(x.dtype), x.dtype)
    amounts = as_sizes(b, paddings)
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
    for axis, wanted in enumerate(as_sizes(b, start)):
        if x.shape[axis] == update.shape[axis]:
            continue
        whole, part = (b.const(b.dim(each, axis)) for each in (x, update))
        offsets = b.SUB(b.iota(whole), b.MAXIMUM(b.MINIMUM(wanted, b.SUB(whole, part)), 0))
        nearest = b.MAXIMUM(b.MINIMUM(offsets, b.SUB(part, 1)), 0)
        update = b.GATHER(update, nearest, axis=axis)
        masks.append(b.reshape(b.EQUAL(offsets, nearest), [-1, *[1] * (x.rank - axis - 1)]))
    return b.where(functools.reduce(b.LOGICAL_AND, masks), update, x) if masks else update


def slice_by_windows(
    b: Builder, node: Node, window: Callable[[Value, int, Value, int], Value]
) -> Rewrite:
    """A STRIDED_SLICE of a known shape that starts at a computed place, such as `x[i]`.

    `window` takes a tensor, an axis, a start that is not negative, and a length.
    """
    x, *bounds = node.operands
    if all(each.constant for each in bounds) or not (x.type.is_static and node.out.type.is_static):
        return None
    ranges, new_axes = parse_subscript(b, node.options, x.rank, *bounds)
    lengths = (n for axis, n in enumerate(node.out.type.sizes or ()) if axis not in new_axes)
    for axis, each in enumerate(ranges):
        length, start = 1 if each.is_index else next(lengths), b.const(each.start or 0)
        if not any(isinstance(bound, Value) for bound in each):
            x = take(
                b, x, [*[Range()] * axis, each.keeping_axis(b), *[Range()] * (x.rank - axis - 1)]
            )
        elif each.step == 1:
            wrapped = b.ADD(start, b.MUL(b.cast(b.LESS(start, 0), I32), b.dim(x, axis)))
            x = window(x, axis, b.MAXIMUM(wrapped, 0), length)
        else:
            return None
    return shaped_like(b, x, node.out)


LAYOUTS: dict[str, Spelling] = {
    "BATCH_TO_SPACE_ND": of_operands(batch_to_space),
    "BROADCAST_TO": _broadcast_to,
    "DYNAMIC_UPDATE_SLICE": _update_slice,
    "FILL": _fill,
    "GATHER_ND": _by_positions,
    "MIRROR_PAD": _mirror_pad,
    "PACK": _pack,
    "PAD": _pad_with_value,
    "PADV2": _pad_with_value,
    "REDUCE_PROD": _product,
    "REVERSE_SEQUENCE": _by_positions,
    "REVERSE_V2": _reverse,
    "SELECT": of_operands(select_rows),
    "SPACE_TO_BATCH_ND": of_operands(space_to_batch),
    "TILE": _tile,
    "UNPACK": _unpack,
    "ZEROS_LIKE": of_operands(lambda b, x: b.fill_like(x, zero(x.dtype))),
    **dict.fromkeys(
        ["EXPAND_DIMS", "SQUEEZE"], lambda b, node: shaped_like(b, node.operands[0], node.out)
    ),
}
