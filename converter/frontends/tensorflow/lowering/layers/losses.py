"""Losses, and the decoder for connectionist temporal classification."""

from __future__ import annotations

import math

from converter.compose.layout import pad_axis
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Value
from converter.ir.types import I32, I64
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


@lowers("CTCGreedyDecoder")
def greedy_decode(
    b: Builder, logits: Value, lengths: Value, *, merge_repeated: bool, blank_index: int
) -> list[Value]:
    """The labels as a sparse tensor, and each path's negated sum of logits."""
    steps, batch, classes = b.dims(logits)
    logits = b.transpose(logits, [1, 0, 2])
    labels, is_used = (
        b.ARG_MAX(logits, 2, output_type=I32),
        b.LESS(b.iota(steps), b.expand(lengths, 1)),
    )
    is_kept = b.LOGICAL_AND(is_used, b.NOT_EQUAL(labels, b.FLOOR_MOD(blank_index, classes)))
    if merge_repeated:
        previous = b.slice(pad_axis(b, b.ADD(labels, 1), 1, 1, 0), 1, 0, steps)
        is_kept = b.LOGICAL_AND(is_kept, b.NOT_EQUAL(b.ADD(labels, 1), previous))
    counts, cells = b.CUMSUM(b.cast(is_kept, I32), 1), b.WHERE(is_kept)
    columns = b.cast(b.SUB(b.GATHER_ND(counts, cells), 1), I64)
    return [
        b.stack([b.index(cells, 1, 0), columns], 1),
        b.cast(b.GATHER_ND(labels, cells), I64),
        b.cast(b.vector([batch, b.REDUCE_MAX(counts, [0, 1])]), I64),
        b.NEG(b.SUM(b.where(is_used, b.REDUCE_MAX(logits, [2]), 0), [1], keep_dims=True)),
    ]
