"""Beam search over the labels of connectionist temporal classification, as TensorFlow does it.

Every tensor starts with the axes of the batch and of the beam, whose best prefix comes first.
Scores are logarithms. Labels count from 1, so that 0 can pad a path.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from converter.compose.layout import flatten, merge_axes, pad_axis
from converter.compose.loops import repeat
from converter.compose.segments import segment_sizes
from converter.compose.sorting import bisect
from converter.ir import Value
from converter.ir.types import F32, I32
from converter.rewrite.builder import Builder
from converter.rewrite.control import while_loop

# The score of what cannot be. Infinity would turn differences into NaN.
_NEVER = -1e30


class Beam(NamedTuple):
    paths: Value
    lengths: Value
    # Of all alignments of a prefix, and of those that end in a blank or in its last label.
    scores: Value
    blank_scores: Value
    label_scores: Value
    # For each pair of prefixes, how many labels they start with in common.
    shared: Value


class _Family(NamedTuple):
    """Each prefix's last label, and where the beam holds the prefix without that label."""

    last: Value
    has_parent: Value
    parents: Value


def search(b: Builder, logits: Value, lengths: Value, width: int) -> Beam:
    """`logits` is [frames, batch, classes], and the last class is the blank."""
    count, batch, classes = b.dims(logits)
    is_used = b.expand(b.LESS(b.expand(b.iota(count), 1), lengths), 2)
    only_blank = b.where(b.EQUAL(b.iota(classes), b.SUB(classes, 1)), b.const(0.0), _NEVER)
    frames = b.where(is_used, b.LOG_SOFTMAX(b.MAXIMUM(b.cast(logits, F32), _NEVER)), only_blank)
    never = b.fill([batch, width], _NEVER, F32)
    only_first = b.MAXIMUM(never, np.where(np.arange(width), _NEVER, 0).astype(F32))
    paths, sizes, shared = (
        b.fill([batch, width, *inner], 0, I32) for inner in ([b.ADD(count, 1)], [], [width])
    )

    def step(b: Builder, at: Value, *beam: Value) -> list[Value]:
        return list(_advanced(b, Beam(*beam), b.GATHER(frames, at), width))

    return Beam(*repeat(b, count, step, [paths, sizes, only_first, only_first, never, shared]))


def _of(b: Builder, x: Value, indices: Value, axis: int = 1) -> Value:
    return b.GATHER(x, indices, axis=axis, batch_dims=axis)


def _times(b: Builder, x: Value, y: Value) -> Value:
    return b.MAXIMUM(b.ADD(x, y), _NEVER)


def _either(b: Builder, x: Value, y: Value) -> Value:
    most = b.MAXIMUM(x, y)
    return b.ADD(most, b.LOG(b.ADD(b.EXP(b.SUB(b.MINIMUM(x, y), most)), 1)))


def _cells(b: Builder, x: Value, columns: Value) -> Value:
    """Where one element of each prefix's row is in the flat tensor."""
    batch, width, size = b.dims(x)
    rows = b.reshape(b.iota(b.product([batch, width])), [batch, width, *[1] * (columns.rank - 2)])
    return b.ADD(b.MUL(rows, size), columns)


def _added_at(b: Builder, x: Value, cells: Value, amounts: Value) -> Value:
    sums = b.UNSORTED_SEGMENT_SUM(flatten(b, amounts), flatten(b, cells), b.product(b.dims(x)))
    return b.ADD(x, b.reshape(sums, b.dims(x)))


def _family(b: Builder, beam: Beam) -> _Family:
    is_real = b.GREATER(beam.scores, _NEVER)
    own, others = b.expand(beam.lengths, 2), b.expand(b.where(is_real, beam.lengths, -2), 1)
    is_parent = b.cast(
        b.LOGICAL_AND(b.EQUAL(beam.shared, others), b.EQUAL(own, b.ADD(others, 1))), I32
    )
    last = b.squeeze(_of(b, beam.paths, b.MAXIMUM(b.SUB(own, 1), 0), 2), 2)
    has_parent = b.LOGICAL_AND(is_real, b.GREATER(b.SUM(is_parent, [2]), 0))
    return _Family(last, has_parent, b.ARG_MAX(is_parent, 2, output_type=I32))


def _advanced(b: Builder, beam: Beam, frame: Value, width: int) -> Beam:
    """Each prefix stays as it is, or grows by a label. The best of all those go on."""
    last, has_parent, parents = family = _family(b, beam)
    labels = pad_axis(b, b.slice(frame, 1, 0, -1), 1, 1, 0, _NEVER)
    classes = b.dim(labels, 1)
    # A label counts twice only with a blank in between.
    is_repeat = b.EQUAL(b.expand(last, 2), b.iota(classes))
    ahead = b.where(is_repeat, b.expand(beam.blank_scores, 2), b.expand(beam.scores, 2))
    grown = _times(b, ahead, b.expand(labels, 1))

    # What grows into a prefix that the beam holds already is added to that one.
    origins = b.ADD(_of(b, _cells(b, grown, b.const(0)), parents), last)
    from_parent = b.where(has_parent, b.GATHER(flatten(b, grown), origins), _NEVER)
    label_scores = _either(b, _times(b, beam.label_scores, _of(b, labels, last)), from_parent)
    blank_scores = _times(b, beam.scores, b.slice(frame, 1, -1, None))
    staying = _either(b, blank_scores, label_scores)
    struck = _added_at(b, grown, b.where(has_parent, origins, -1), b.fill_like(staying, _NEVER))
    grown = b.MAXIMUM(struck, _NEVER)
    grown = _times(
        b, grown, b.expand(b.MUL(b.cast(_pruned(b, family, staying, grown, width), F32), _NEVER), 2)
    )

    # Label 0 stands for staying.
    candidates = b.concat([b.expand(staying, 2), b.slice(grown, 2, 1, None)], 2)
    scores, chosen = b.emit_all("TOPK_V2", merge_axes(b, candidates, [[0], [1, 2]]), width)
    sources, added = b.FLOOR_DIV(chosen, classes), b.FLOOR_MOD(chosen, classes)
    grows, lengths, paths = (
        b.GREATER(added, 0),
        _of(b, beam.lengths, sources),
        _of(b, beam.paths, sources),
    )
    paths = _added_at(b, paths, _cells(b, paths, lengths), added)
    return Beam(
        paths,
        b.ADD(lengths, b.cast(grows, I32)),
        scores,
        b.where(grows, _NEVER, _of(b, blank_scores, sources)),
        b.where(grows, scores, _of(b, label_scores, sources)),
        _shared(b, beam.shared, sources, paths),
    )


def _shared(b: Builder, before: Value, sources: Value, paths: Value) -> Value:
    """Two prefixes can have gained one common label at most."""
    shared = _of(b, b.transpose(_of(b, before, sources), [0, 2, 1]), sources)
    following = _of(b, paths, shared, 2)
    agrees = b.EQUAL(following, b.transpose(following, [0, 2, 1]))
    return b.ADD(shared, b.MUL(b.cast(agrees, I32), b.MINIMUM(following, 1)))


def _pruned(b: Builder, family: _Family, staying: Value, grown: Value, width: int) -> Value:
    """1 for each prefix that TensorFlow does not let grow, although its children might be best.

    It offers the children to the beam one by one, and each that gets in pushes out the worst.
    A prefix is forgotten if it is out by the time that its parent, which must come first and not be
    forgotten itself, offers it again. That is a triangular system, solved by iterating.
    """
    last, has_parent, parents = family
    ascending = b.NEG(b.TOPK_V2(b.NEG(staying), width))
    worse = bisect(b, ascending, staying, past_equals=False)
    beaten = bisect(b, ascending, merge_axes(b, grown, [[0], [1, 2]]), past_equals=False)
    # [batch, a prefix, another]: how many children of the other are better than the prefix.
    sizes = [*b.dims(staying), width + 1]
    cells = _cells(b, b.fill(sizes, 0, I32), b.reshape(beaten, b.dims(grown)))
    counts = b.reshape(segment_sizes(b, flatten(b, cells), b.product(sizes)), sizes)
    better = _of(
        b, b.transpose(b.CUMSUM(counts, 2, exclusive=True, reverse=True), [0, 2, 1]), worse
    )
    better = b.MUL(better, b.cast(b.LESS(b.iota(width), b.expand(parents, 2)), I32))
    is_earlier = b.LESS(b.iota(b.dim(grown, 2)), b.expand(last, 2))
    is_better = b.GREATER(_of(b, grown, parents), b.expand(staying, 2))
    room = b.SUB(worse, b.SUM(b.cast(b.LOGICAL_AND(is_earlier, is_better), I32), [2]))
    is_at_risk = b.LOGICAL_AND(has_parent, b.LESS(parents, b.iota(width)))

    def refine(b: Builder, pruned: Value, _before: Value) -> list[Value]:
        alive = b.SUB(1, pruned)
        is_out = b.GREATER(b.SUM(b.MUL(better, b.expand(alive, 1)), [2]), room)
        return [
            b.MUL(b.cast(b.LOGICAL_AND(is_at_risk, is_out), I32), _of(b, alive, parents)),
            pruned,
        ]

    def changed(b: Builder, pruned: Value, before: Value) -> Value:
        return b.REDUCE_ANY(b.NOT_EQUAL(pruned, before), [0, 1])

    none = b.fill_like(parents, 0)
    return while_loop(b, changed, refine, refine(b, none, none))[0]
