"""Custom ops, and kernels for those that stock LiteRT has."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array
from converter.ir.graph import CUSTOM, SEALED
from converter.ir.types import F32
from converter.ops.facts import EVERY, Trait
from converter.ops.inference import stated
from converter.ops.spec import define
from converter.ops.suppression import overlaps


def _decoded(encodings: Array, anchors: Array, scales: Sequence[float]) -> Array:
    """Offsets from anchors, which are (y, x, height, width), as boxes with two corners."""
    offsets = encodings[:, :4].astype(np.float64) / np.array(scales, F32)
    centers = (offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(F32)
    halves = (0.5 * np.exp(offsets[:, 2:]) * anchors[:, 2:]).astype(F32)
    return np.hstack([centers - halves, centers + halves])


def _best_first(scores: Array) -> Array:
    return np.argsort(-scores, kind="stable")


def _survivors(boxes: Array, scores: Array, most: int, least: float, overlap: float) -> Array:
    candidates = np.flatnonzero(scores >= least)
    candidates, chosen = candidates[_best_first(scores[candidates])], list[int]()
    while candidates.size and len(chosen) < most:
        best, rest = candidates[0], candidates[1:]
        chosen.append(best)
        candidates = rest[overlaps(boxes[best], boxes[rest]) <= overlap]
    return np.array(chosen, np.intp)


def _padded(rows: Array, length: int) -> Array:
    result = np.zeros((1, length, *rows.shape[1:]), F32)
    result[0, : len(rows)] = rows
    return result


def _detection_postprocess(
    encodings: Array,
    predictions: Array,
    anchors: Array,
    *,
    num_classes: int,
    max_detections: int,
    max_classes_per_detection: int,
    nms_score_threshold: float,
    nms_iou_threshold: float,
    y_scale: float,
    x_scale: float,
    h_scale: float,
    w_scale: float,
    detections_per_class: int = 100,
    use_regular_nms: bool = False,
    **unread: object,
) -> list[Array]:
    """The boxes, classes, scores and count of an SSD's detections in one image.

    Regular suppression treats each class alone. The fast kind goes by each box's best class.
    """
    if len(encodings) != 1:
        raise ValueError(f"the batch must hold one image, not {len(encodings)}")
    boxes = _decoded(encodings[0], anchors, (y_scale, x_scale, h_scale, w_scale))
    scores = predictions[0, :, -num_classes:]
    survivors = functools.partial(
        _survivors, boxes, least=nms_score_threshold, overlap=nms_iou_threshold
    )
    if use_regular_nms:
        by_class = [survivors(column, detections_per_class) for column in scores.T]
        rows = np.concatenate(by_class)
        classes = np.repeat(np.arange(num_classes), list(map(len, by_class)))
        best = _best_first(scores[rows, classes])[:max_detections]
        rows, classes, count = rows[best], classes[best], len(best)
    else:
        kept = survivors(scores.max(1), max_detections)
        ranking = _best_first(scores[kept])[:, :max_classes_per_detection]
        rows, classes, count = kept.repeat(ranking.shape[1]), ranking.ravel(), len(kept)
    length = max_detections * max_classes_per_detection
    found = [_padded(part, length) for part in (boxes[rows], classes, scores[rows, classes])]
    return [*found, np.array([count], F32)]


DETECTION = "TFLite_Detection_PostProcess"
# Each is called as `function(*inputs, **attributes)`.
CUSTOM_KERNELS: dict[str, Callable[..., list[Array]]] = {
    DETECTION: _detection_postprocess,
}


def _unavailable(*inputs: Array | None, custom_code: str) -> Array:
    raise ConverterError(f"only an interpreter can choose the kernel for {custom_code}")


define(CUSTOM, stated, _unavailable, data=EVERY, traits=Trait.IMPURE)
define(SEALED, stated, _unavailable, data=EVERY, traits=Trait.IMPURE | Trait.EFFECT)
