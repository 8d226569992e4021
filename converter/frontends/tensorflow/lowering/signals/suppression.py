"""Non-max suppression in all of its forms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from converter.compose.elementwise import clip
from converter.compose.layout import merge_leading, pad_axis
from converter.compose.loops import repeat
from converter.compose.sizes import as_float, as_size
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.ir import Value
from converter.ir.types import F32, I32
from converter.rewrite.builder import Builder, Size
from converter.rewrite.control import while_loop

# A float32 grows by exactly one step when this share of it is added.
_ONE_STEP = 0.6 * 2**-23
_TINY = 1e-30
_MOST_UNROLLED_ROWS = 2048


class _Selection(NamedTuple):
    """Vectors of which the first `valid` elements count."""

    indices: Value
    scores: Value
    valid: Value

    def finish(self, b: Builder, padded_to: Value | None) -> _Selection:
        """Cut the vectors to their valid part, or fill the rest with zeros up to a length."""

        def fit(vector: Value) -> Value:
            if padded_to is None:
                # LiteRT's Python binding cannot return an empty slice, but can an empty gather.
                return b.GATHER(vector, b.iota(self.valid))
            vector = b.where(b.LESS(b.iota(b.dim(vector, 0)), self.valid), vector, 0)
            return _lengthen(b, vector, 0, as_size(b, padded_to))

        return _Selection(fit(self.indices), fit(self.scores), self.valid)


def _lengthen(b: Builder, x: Value, axis: int, length: Size) -> Value:
    padded = pad_axis(b, x, axis, 0, as_size(b, b.SUB(length, b.dim(x, axis))))
    return b.reshape(padded, [*b.dims(x)[:axis], length, *b.dims(x)[axis + 1 :]])


def _corners(b: Builder, boxes: Value) -> tuple[Value, Value]:
    first, second = b.slice(boxes, -1, 0, 2), b.slice(boxes, -1, 2, 4)
    return b.MINIMUM(first, second), b.MAXIMUM(first, second)


def _area(b: Builder, low: Value, high: Value) -> Value:
    sides = b.MAXIMUM(b.SUB(high, low), 0)
    return b.MUL(b.index(sides, -1, 0), b.index(sides, -1, 1))


def _for_litert(b: Builder, boxes: Value, threshold: Value) -> tuple[Value, Value]:
    """Boxes [..., box, 4] and a threshold with which LiteRT's kernel selects as TensorFlow's does.

    LiteRT's also suppresses at an overlap equal to the threshold, and selects a box without area
    again and again. So each box that can suppress nothing is swapped for one that stands alone.
    """
    unit = b.ADD(b.REDUCE_MAX(b.ABS(boxes), list(range(boxes.rank))), 1)
    offsets = b.MUL(b.expand(as_float(b, b.iota(b.dim(boxes, -2))), 1), [2, 0, 2, 0])
    alone = b.MUL(b.ADD(offsets, [2, 0, 3, 1]), b.MINIMUM(unit, 1e15))
    can_suppress = b.LOGICAL_AND(b.GREATER(_area(b, *_corners(b, boxes)), 0), b.LESS(threshold, 1))
    just_above = b.ADD(threshold, b.MAXIMUM(b.MUL(threshold, _ONE_STEP), _TINY))
    return b.where(b.expand(can_suppress, -1), boxes, alone), b.MINIMUM(just_above, 1)


def _most(b: Builder, limit: Value, scores: Value, axis: int = 0) -> Size:
    return as_size(b, b.MINIMUM(limit, b.dim(scores, axis)))


def _hard(
    b: Builder, boxes: Value, scores: Value, limit: Value, overlap: Value, least: Value
) -> _Selection:
    """The kernel is given ranks for scores, since it breaks ties in no particular order."""
    scores = b.where(b.GREATER(scores, least), scores, -math.inf)
    # One more box that is never selected, since the kernels take no empty list.
    count, most = b.ADD(b.dim(scores, 0), 1), _most(b, limit, scores)
    ranked, order = b.emit_all("TOPK_V2", b.concat([scores, b.const([-math.inf])], 0), count)
    ranks = b.where(
        b.GREATER(ranked, least), b.SUB(as_float(b, count), as_float(b, b.iota(count))), 0
    )
    boxes, overlap = _for_litert(b, b.GATHER(pad_axis(b, boxes, 0, 0, 1), order), overlap)
    chosen, valid = b.emit_all("NON_MAX_SUPPRESSION_V4", boxes, ranks, most, overlap, b.const(0.0))
    return _Selection(b.GATHER(order, chosen), b.GATHER(ranked, chosen), valid)


# From the index of a selected box and all scores: the new scores, -inf for a suppressed box.
_Decay = Callable[[Builder, Value, Value], Value]


def _greedy(b: Builder, scores: Value, limit: Value, least: Value, decay: _Decay) -> _Selection:
    """Select one box at a time. As in TensorFlow, decay never raises a box in the queue."""
    most = _most(b, limit, scores)
    if scores.type.size == 0:
        return _Selection(b.const([], I32), b.const([], F32), b.const(0))
    boxes, slots = b.iota(b.dim(scores, 0)), b.iota(most)

    def has_more(b: Builder, count: Value, queue: Value, *_: Value) -> Value:
        return b.LOGICAL_AND(b.LESS(count, most), b.GREATER(b.REDUCE_MAX(queue, [0]), least))

    def select(b: Builder, *state: Value) -> list[Value]:
        count, queue, current, indices, kept = state
        # LiteRT prepares this body also for no boxes, and ARG_MAX takes no empty list.
        best = b.ARG_MAX(b.concat([queue, b.const([-math.inf])], 0), 0, output_type=I32)
        is_next = b.EQUAL(slots, count)
        decayed = decay(b, best, current)
        return [
            b.ADD(count, 1),
            b.where(b.EQUAL(boxes, best), -math.inf, b.MINIMUM(queue, decayed)),
            decayed,
            b.where(is_next, best, indices),
            b.where(is_next, b.GATHER(current, best), kept),
        ]

    scores = b.where(b.GREATER(scores, least), scores, -math.inf)
    start = [b.const(0), scores, scores, b.fill([most], 0, I32), b.fill([most], 0, F32)]
    count, _, _, indices, kept = while_loop(b, has_more, select, start)
    return _Selection(indices, kept, count)


def _soft_decay(b: Builder, boxes: Value, overlap: Value, sigma: Value) -> _Decay:
    """LiteRT's soft kernel also applies the overlap threshold, which TensorFlow's does not."""
    low, high = _corners(b, boxes)
    areas, is_hard = _area(b, low, high), b.LESS_EQUAL(sigma, 0)
    rate = b.where(is_hard, 0, b.DIV(-0.5, sigma))
    # A vector for each coordinate, since LiteRT is slow on rows of two.
    axes = [(b.index(low, 1, axis), b.index(high, 1, axis)) for axis in (0, 1)]

    def shared_side(b: Builder, best: Value, starts: Value, stops: Value) -> Value:
        start, stop = b.GATHER(starts, best), b.GATHER(stops, best)
        return b.MAXIMUM(b.SUB(b.MINIMUM(stops, stop), b.MAXIMUM(starts, start)), 0)

    def decay(b: Builder, best: Value, scores: Value) -> Value:
        shared = b.MUL(*(shared_side(b, best, *ends) for ends in axes))
        iou = b.DIV(shared, b.MAXIMUM(b.SUB(b.ADD(areas, b.GATHER(areas, best)), shared), _TINY))
        is_gone = b.EQUAL(scores, -math.inf)
        if not is_hard.constant or is_hard.array():
            is_gone = b.LOGICAL_OR(is_gone, b.LOGICAL_AND(is_hard, b.GREATER(iou, overlap)))
        return b.where(is_gone, -math.inf, b.MUL(scores, b.EXP(b.MUL(b.MUL(rate, iou), iou))))

    return decay


@lowers("NonMaxSuppression", *(f"NonMaxSuppressionV{n}" for n in range(2, 6)))
def suppress(
    b: Builder,
    boxes: Value,
    scores: Value,
    limit: Value,
    *thresholds: Value,
    node: TfNode,
    iou_threshold: float = 0,
    pad_to_max_output_size: bool = False,
) -> list[Value]:
    """Each version makes an operand of one more threshold, or has one more result."""
    dtype, defaults = scores.dtype, (iou_threshold, np.finfo(F32).min, 0)
    operands = boxes, scores, *thresholds, *defaults[len(thresholds) :]
    boxes, scores, overlap, least, sigma = (b.cast(b.const(x, F32), F32) for x in operands)
    if sigma.constant and sigma.array() == 0:
        selection = _hard(b, boxes, scores, limit, overlap, least)
    else:
        selection = _greedy(b, scores, limit, least, _soft_decay(b, boxes, overlap, sigma))
    indices, scores, valid = selection.finish(b, limit if pad_to_max_output_size else None)
    more = {"V4": [valid], "V5": [b.cast(scores, dtype), valid]}
    return [indices, *more.get(node.op[-2:], [])]


@lowers("NonMaxSuppressionWithOverlaps")
def suppress_with_overlaps(
    b: Builder, overlaps: Value, scores: Value, limit: Value, overlap: Value, least: Value
) -> Value:
    def decay(b: Builder, best: Value, scores: Value) -> Value:
        return b.where(b.GREATER(b.GATHER(overlaps, best, axis=1), overlap), -math.inf, scores)

    return _greedy(b, scores, limit, least, decay).finish(b, None).indices


def _each_class(
    b: Scope, boxes: Value, scores: Value, most: Size, overlap: Value, least: Value
) -> list[Value]:
    """Suppress within each row of scores. Gives [row, most] of boxes' numbers, and their scores.

    Consecutive rows may share a row of boxes. Numbers count through all rows of boxes.
    """
    rows, count = b.dims(scores)
    sharing = b.FLOOR_DIV(rows, b.MAXIMUM(b.dim(boxes, 0), 1))
    boxes, overlap = _for_litert(b, boxes, overlap)

    def one_row(b: Builder, row: Value, numbers: Value, kept: Value) -> list[Value]:
        source, candidates = b.FLOOR_DIV(row, sharing), b.GATHER(scores, row)
        operands = b.GATHER(boxes, source), candidates, most, overlap, least
        chosen, valid = b.emit_all("NON_MAX_SUPPRESSION_V4", *operands)
        found = b.where(b.LESS(b.iota(most), valid), b.GATHER(candidates, chosen), -math.inf)
        return [
            b.DYNAMIC_UPDATE_SLICE(table, b.expand(line, 0), b.vector([row, 0]))
            for table, line in ((numbers, b.ADD(chosen, b.MUL(source, count))), (kept, found))
        ]

    tables = [b.fill([rows, most], 0, dtype) for dtype in (I32, F32)]
    if b.options.rnn == "unroll":
        return repeat(b, rows, one_row, tables, most_unrolled=_MOST_UNROLLED_ROWS)
    return repeat(b, rows, one_row, tables)


@lowers(
    "CombinedNonMaxSuppression",
    limits="Equal scores may be ordered differently. A box that scores below -1 is returned, "
    "where TensorFlow may return its placeholder for an empty slot.",
)
def combined_suppression(
    b: Scope, *inputs: Value, pad_per_class: bool, clip_boxes: bool
) -> list[Value]:
    boxes, scores, class_limit, limit, overlap, least = inputs
    batch, _, classes = b.dims(scores)
    boxes, scores = (merge_leading(b, b.move_axis(x, 2, 1), 2) for x in (boxes, scores))
    most = _most(b, class_limit, scores, 1)
    numbers, kept = (
        b.reshape(table, [batch, b.product([classes, most])])
        for table in _each_class(b, boxes, scores, most, overlap, least)
    )
    if pad_per_class:
        limit = b.MINIMUM(limit, b.MUL(class_limit, classes))
    best, order = b.emit_all("TOPK_V2", kept, _most(b, limit, kept, 1))
    is_valid = b.GREATER(best, -math.inf)
    chosen = b.GATHER(merge_leading(b, boxes, 2), b.GATHER(numbers, order, axis=1, batch_dims=1))
    results = [
        b.where(b.expand(is_valid, 2), clip(b, chosen, 0, 1) if clip_boxes else chosen, 0),
        b.where(is_valid, best, 0),
        b.where(is_valid, as_float(b, b.FLOOR_DIV(order, b.MAXIMUM(most, 1))), 0),
    ]
    padded = [_lengthen(b, result, 1, as_size(b, limit)) for result in results]
    return [*padded, b.SUM(b.cast(is_valid, I32), [1])]
