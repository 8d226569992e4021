"""Enlarging an image as late as possible, so that layers run on fewer pixels."""

from __future__ import annotations

import functools
import itertools
import math

from converter.ir import Node, Value
from converter.optimize.activations import activated
from converter.optimize.costs import LEAST_SAVING, NO_SAVING, PASS, elements
from converter.optimize.layers import bias_of
from converter.optimize.pointwise import LAYERS, channels_of, is_pointwise, refusal_to_regroup
from converter.optimize.queries import float_rule
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Const, Decline, Op, Rewrite

_RESIZES = ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")

_ROWS = Op("TILE", Op("RESHAPE", "x", bind="rows"), Const("down"), sole_use=True)
_COLUMNS = Op("TILE", Op("RESHAPE", _ROWS, bind="columns"), Const("across"), sole_use=True)


@float_rule(Op("RESHAPE", _COLUMNS))
def recognize_upsampling(
    b: Builder, node: Node, x: Value, rows: Node, down: Value, columns: Node, across: Value
) -> Rewrite:
    """Keras 3 repeats the rows and then the columns, each by tiling a new axis."""
    sizes = x.type.sizes or ()
    if len(sizes) != 4 or min(sizes[1:]) < 1:
        return None
    batch, height, width, depth = sizes
    tall, wide = math.prod(down.ints()), math.prod(across.ints())
    steps = [
        (rows.out.type.sizes, (batch, height, 1, width, depth)),
        (down.ints(), [1, 1, tall, 1, 1]),
        (columns.out.type.sizes, (batch, height * tall, width, 1, depth)),
        (across.ints(), [1, 1, 1, wide, 1]),
        (node.out.type.sizes, (batch, height * tall, width * wide, depth)),
    ]
    if any(found != wanted for found, wanted in steps):
        return Decline("it does not repeat each row and each column")
    if (tall * wide).bit_count() != 1:
        return Decline("the kernel finds its pixels exactly only for a power of two")
    return b.RESIZE_NEAREST_NEIGHBOR(x, [height * tall, width * wide], out=node.out.type)


@float_rule(
    Op(LAYERS, Op("CONCATENATION", bind="joined"), activated=True),
    Op(LAYERS, Op(_RESIZES), activated=True),
)
def upsample_after_layer(b: Builder, layer: Node, joined: Node | None = None) -> Rewrite:
    """A layer on joined parts is a sum of layers, each of which can run at its part's own size."""
    x, weights = layer.operands[:2]
    if not (is_pointwise(layer) and x.rank == 4) or (joined and joined.options["axis"] % 4 != 3):
        return None
    parts = joined.operands if joined else [x]
    if not all(part.type.dims and channels_of(part) > 0 for part in parts):
        return None
    savings = {part: _saving(part, layer) for part in parts}
    if sum(max(saving, 0) for saving in savings.values()) < LEAST_SAVING:
        return NO_SAVING if any(savings.values()) else None
    if refusal := refusal_to_regroup(layer):
        return refusal
    terms: list[Value] = []
    start = 0
    for is_moved, neighbours in itertools.groupby(parts, lambda part: savings[part] > 0):
        for part in neighbours if is_moved else [b.concat(list(neighbours), 3)]:
            resize, stop = part.producer if is_moved else None, start + channels_of(part)
            term = b.like(
                layer,
                resize.operands[0] if resize else part,
                b.slice(weights, -1, start, stop),
                None if terms else bias_of(layer),
                fused_activation_function="NONE",
            )
            terms.append(b.like(resize, term, resize.inputs[1]) if resize else term)
            start = stop
    return activated(b, functools.reduce(b.ADD, terms), layer)


def _saving(part: Value, layer: Node) -> int:
    """From running the layer ahead of the resize that makes this part of its input."""
    resize = part.producer
    if not (resize and resize.op in _RESIZES and resize.operands[1].constant):
        return 0
    small, readers = resize.operands[0], layer.operands[0].users
    if not small.type.sizes or -1 in small.type.sizes[1:]:
        return 0
    saved = (elements(part) - elements(small)) * channels_of(layer.out)
    if all(map(is_pointwise, readers)):
        # The part is no longer resized and joined.
        saved += 2 * PASS * elements(part) // len(readers)
    # Its term is resized, added and clamped.
    return saved - 3 * PASS * elements(layer.out)


RULES = [recognize_upsampling, upsample_after_layer]
