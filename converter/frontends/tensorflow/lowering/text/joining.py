"""Joining strings."""

from __future__ import annotations

from converter.compose.indexing import true_positions
from converter.compose.layout import broadcast_together, flatten
from converter.compose.rows import splits_of
from converter.compose.segments import segment_sizes
from converter.compose.sizes import as_size
from converter.compose.sorting import ascending_order
from converter.compose.text.joining import concatenated, joined, ngrams
from converter.compose.text.spans import picked
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.text.operands import as_bytes, returned, taken
from converter.ir import Value
from converter.ir.dims import normalize_axis
from converter.ir.types import I32
from converter.rewrite.builder import Size


@lowers("StringJoin")
def join(b: Scope, *parts: Value, separator: str = "") -> Value:
    widest = parts[0]
    for part in parts[1:]:
        widest = broadcast_together(b, widest, part)[0]
    texts = [taken(b, broadcast_together(b, part, widest)[0]) for part in parts]
    return returned(b, concatenated(b, texts, as_bytes(separator)), widest)


@lowers("ReduceJoin", limits="The axes must be constant.")
def join_along(b: Scope, x: Value, axes: Value, *, keep_dims: bool, separator: str) -> Value:
    """The first of the axes runs fastest."""
    reduced = [normalize_axis(axis, x.rank) for axis in axes.ints("the list of axes")]
    others, dims = [axis for axis in range(x.rank) if axis not in reduced], b.dims(x)
    count, size = (b.product([dims[axis] for axis in group]) for group in (others, reduced))
    splits = b.MUL(b.iota(b.ADD(count, 1)), size)
    text = joined(
        b, taken(b, b.transpose(x, [*others, *reversed(reduced)])), splits, as_bytes(separator)
    )
    sizes: list[Size] = [
        dim if axis in others else 1 for axis, dim in enumerate(dims) if keep_dims or axis in others
    ]
    return b.reshape(returned(b, text), sizes)


@lowers("UnsortedSegmentJoin")
def join_segments(b: Scope, x: Value, ids: Value, count: Value, *, separator: str) -> Value:
    inner, segments = b.dims(x)[ids.rank :], as_size(b, count)
    width = b.product(inner)
    firsts = b.MUL(b.cast(flatten(b, ids), I32), width)
    cells = flatten(b, b.ADD(b.expand(firsts, 1), b.iota(width)))
    count_of_cells, pieces = b.product([segments, width]), taken(b, x)
    # TensorFlow writes no separator until a segment has a byte.
    positions, filled = b.iota(b.dim(cells, 0)), b.where(b.GREATER(pieces.lengths, 0), cells, -1)
    first_filled = b.GATHER(b.UNSORTED_SEGMENT_MIN(positions, filled, count_of_cells), cells)
    kept = true_positions(b, b.GREATER_EQUAL(positions, first_filled))
    cells = b.GATHER(cells, kept)
    splits = splits_of(b, segment_sizes(b, cells, count_of_cells))
    pieces = picked(b, pieces, b.GATHER(kept, ascending_order(b, cells)))
    text = joined(b, pieces, splits, as_bytes(separator))
    return b.reshape(returned(b, text), [segments, *inner])


@lowers("StringNGrams")
def word_runs(
    b: Scope,
    words: Value,
    splits: Value,
    *,
    separator: str,
    ngram_widths: list[int],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> list[Value]:
    text, run_splits = ngrams(
        b,
        taken(b, words),
        splits,
        ngram_widths,
        separator=as_bytes(separator),
        fillers=(as_bytes(left_pad), as_bytes(right_pad)),
        margin=max(ngram_widths, default=0) if pad_width < 0 else pad_width,
        keeps_short=preserve_short_sequences,
    )
    return [returned(b, text), b.cast(run_splits, splits.dtype)]
