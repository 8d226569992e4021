"""Losses."""

from __future__ import annotations

import math

from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder


@lowers("L2Loss")
def l2_loss(b: Builder, x: Value) -> Value:
    return b.MUL(b.SUM(b.SQUARE(b.reshape(x, [-1])), [0]), 0.5)


@lowers("SoftmaxCrossEntropyWithLogits")
def softmax_cross_entropy(b: Builder, logits: Value, labels: Value) -> list[Value]:
    """The loss, and its gradient with respect to the logits."""
    if logits.shape != labels.shape:
        logits = b.ADD(logits, b.fill_like(labels, 0))
    loss = b.NEG(b.SUM(b.MUL(labels, b.LOG_SOFTMAX(logits)), [1]))
    return [loss, b.SUB(b.SOFTMAX(logits, beta=1.0), labels)]


@lowers(
    "SparseSoftmaxCrossEntropyWithLogits",
    limits="A label that is out of range gives a loss of NaN, as on a GPU.",
)
def sparse_softmax_cross_entropy(b: Builder, logits: Value, labels: Value) -> list[Value]:
    is_label = b.EQUAL(b.expand(b.cast(labels, I32), 1), b.iota(b.dim(logits, 1)))
    # Selecting, unlike multiplying, keeps the other classes' infinite logits out of the loss.
    loss = b.NEG(b.SUM(b.where(is_label, b.LOG_SOFTMAX(logits), 0), [1]))
    gradient = b.SUB(b.SOFTMAX(logits, beta=1.0), b.cast(is_label, logits.dtype))
    return [b.where(b.REDUCE_ANY(is_label, [1]), loss, math.nan), gradient]
