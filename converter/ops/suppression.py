"""Non-maximum suppression: choosing the best of boxes that overlap."""

from __future__ import annotations

import numpy as np

from converter.ir import Array, Type, Value
from converter.ir.dims import unify
from converter.ir.types import I32
from converter.ops.facts import FIRST_TWO, FLOAT, Trait
from converter.ops.inference import as_dim, common_dtype, entries, ranked
from converter.ops.spec import define


def overlaps(box: Array, boxes: Array) -> Array:
    """Intersection over union, for boxes as (top, left, bottom, right). An empty box meets none."""
    area, areas = (box[2:] - box[:2]).prod(), (boxes[:, 2:] - boxes[:, :2]).prod(1)
    sides = np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])
    shared = np.maximum(sides, 0).prod(1)
    result: Array = np.zeros_like(shared)
    np.divide(shared, area + areas - shared, out=result, where=(areas > 0) & (area > 0))
    return result


def _scored_types(boxes: Value, scores: Value, most: Value, *thresholds: Value) -> list[Type]:
    count, corners = ranked(boxes, 2, "the boxes")
    unify(corners, 4)
    unify(count, *ranked(scores, 1, "the scores"))
    shape = (as_dim(entries(most)[0]),)
    return [Type(I32, shape), Type(common_dtype(boxes, scores), shape), Type(I32, ())]


def _suppress(
    boxes: Array, scores: Array, most: Array, overlap: Array, least: Array, sigma: Array | float
) -> list[Array]:
    """The chosen indices and their scores, padded with zeros, and how many there are.

    With a positive `sigma`, a box that overlaps a chosen one by less than `overlap` loses score.
    """
    first, second = boxes[:, :2], boxes[:, 2:]
    boxes = np.hstack([np.minimum(first, second), np.maximum(first, second)])
    chosen, chosen_scores = np.zeros(most.item(), I32), np.zeros(most.item(), scores.dtype)
    candidates = np.flatnonzero(scores > least)
    scores, count = scores[candidates], 0
    while candidates.size and count < len(chosen):
        best = scores.argmax()
        chosen[count], chosen_scores[count] = candidates[best], scores[best]
        count += 1
        shared = overlaps(boxes[candidates[best]], boxes[candidates])
        if sigma > 0:
            scores = scores * np.exp(-0.5 / sigma * shared * shared)
        stays = (shared < overlap) & (scores > least)
        stays[best] = False
        candidates, scores = candidates[stays], scores[stays]
    return [chosen, chosen_scores, np.array(count, I32)]


def _plain_types(*operands: Value) -> list[Type]:
    chosen, _, count = _scored_types(*operands)
    return [chosen, count]


def _suppress_plainly(
    boxes: Array, scores: Array, most: Array, overlap: Array, least: Array
) -> list[Array]:
    chosen, _, count = _suppress(boxes, scores, most, overlap, least, sigma=0)
    return [chosen, count]


_FACTS = {"data": FIRST_TWO, "dtypes": FLOAT, "traits": Trait.DECIDES}
define("NON_MAX_SUPPRESSION_V5", _scored_types, _suppress, **_FACTS)
define("NON_MAX_SUPPRESSION_V4", _plain_types, _suppress_plainly, **_FACTS)
