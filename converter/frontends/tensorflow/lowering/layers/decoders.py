"""The decoders for connectionist temporal classification."""

from __future__ import annotations

from converter.compose.layout import pad_axis
from converter.compose.rows import longest
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Value
from converter.ir.types import I32, I64
from converter.rewrite.builder import Builder


def _sparse(b: Builder, labels: Value, is_kept: Value, merge_repeated: bool) -> list[Value]:
    """The labels that are kept of each row, moved to its start."""
    if merge_repeated:
        previous = b.slice(pad_axis(b, b.ADD(labels, 1), 1, 1, 0), 1, 0, -1)
        is_kept = b.LOGICAL_AND(is_kept, b.NOT_EQUAL(b.ADD(labels, 1), previous))
    ones, cells = b.cast(is_kept, I32), b.WHERE(is_kept)
    columns = b.cast(b.SUB(b.GATHER_ND(b.CUMSUM(ones, 1), cells), 1), I64)
    return [
        b.stack([b.index(cells, 1, 0), columns], 1),
        b.cast(b.GATHER_ND(labels, cells), I64),
        b.cast(b.vector([b.dim(labels, 0), longest(b, b.SUM(ones, [1]))]), I64),
    ]


@lowers("CTCGreedyDecoder")
def greedy_decode(
    b: Builder, logits: Value, lengths: Value, *, merge_repeated: bool, blank_index: int
) -> list[Value]:
    """The labels as a sparse tensor, and each path's negated sum of logits."""
    steps, _, classes = b.dims(logits)
    logits = b.transpose(logits, [1, 0, 2])
    labels = b.ARG_MAX(logits, 2, output_type=I32)
    is_used = b.LESS(b.iota(steps), b.expand(lengths, 1))
    is_kept = b.LOGICAL_AND(is_used, b.NOT_EQUAL(labels, b.FLOOR_MOD(blank_index, classes)))
    total = b.SUM(b.where(is_used, b.REDUCE_MAX(logits, [2]), 0), [1], keep_dims=True)
    return [*_sparse(b, labels, is_kept, merge_repeated), b.NEG(total)]


@lowers("CTCBeamSearchDecoder", limits="Of equally likely paths, another may be chosen.")
def beam_decode(
    b: Builder,
    logits: Value,
    lengths: Value,
    *,
    beam_width: int,
    top_paths: int,
    merge_repeated: bool,
) -> list[Value]:
    """Every path's indices, then their values and their shapes, and last their scores."""
    from converter.compose.beam_search import search

    beam = search(b, logits, lengths, beam_width)
    paths = [b.index(beam.paths, 1, rank) for rank in range(top_paths)]
    decoded = [_sparse(b, b.SUB(path, 1), b.GREATER(path, 0), merge_repeated) for path in paths]
    scores = b.cast(b.slice(beam.scores, 1, 0, top_paths), logits.dtype)
    return [*(part for parts in zip(*decoded, strict=True) for part in parts), scores]
