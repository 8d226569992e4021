"""Ragged tensors as the elements of lists, which is how `tf.map_fn` goes over their rows.

TensorFlow wraps each in a variant. A vector of variants is held as a list, and one variant as a
list of one. The list holds the flat values, and its `row_lengths` those of each ragged axis.
"""

from __future__ import annotations

from converter.compose.rows import splits_of, starts_and_lengths
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.edges import TensorList
from converter.frontends.tensorflow.lowering.flow import lists, storage
from converter.frontends.tensorflow.lowering.registry import lowers, lowers_on_lists
from converter.ir import DType, Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder

_LIMITS = "As `tf.map_fn` uses it: for one ragged tensor, or a vector of them."


@lowers("RaggedTensorToVariant", limits=_LIMITS)
def to_variant(b: Builder, *operands: Value, batched_input: bool) -> TensorList:
    *nested, values = operands
    levels = [*(starts_and_lengths(b, splits)[1] for splits in nested), values]
    if not batched_input:
        return TensorList.of_ragged([storage.single(level) for level in levels])
    bounds = [b.cast(nested[0], I32)]
    for splits in nested[1:]:
        bounds.append(b.GATHER(b.cast(splits, I32), bounds[-1]))
    pairs = zip(levels[1:], bounds, strict=True)
    return TensorList.of_ragged(
        [lists.split(b, level, None, starts_and_lengths(b, each)[1]) for level, each in pairs]
    )


@lowers("RaggedTensorFromVariant", limits=_LIMITS, ignores="input_ragged_rank", takes_handles=True)
def from_variant(
    b: Builder, source: TensorList, *, output_ragged_rank: int, Tsplits: DType
) -> list[Value]:
    added = output_ragged_rank - len(source.row_lengths or ())
    if source.row_lengths is None or added not in (0, 1):
        raise ConverterError("its ragged tensors are neither a single one nor a vector of them")
    if added:
        joined = [lists.concat(b, level) for level in source.levels]
        levels = [b.cast(joined[0][1], I32), *(level for level, _ in joined)]
    else:
        levels = [storage.get(b, level, b.const(0)) for level in source.levels]
    return [*(b.cast(splits_of(b, lengths), Tsplits) for lengths in levels[:-1]), levels[-1]]


@lowers_on_lists("TensorListFromTensor")
def from_variants(b: Builder, source: TensorList, element: Value) -> TensorList:
    if source.row_lengths is None:
        raise lists.nested()
    return source


@lowers_on_lists("Shape")
def count_variants(b: Builder, source: TensorList, *, out_type: DType) -> Value:
    if source.row_lengths is None:
        raise lists.nested()
    return b.cast(b.vector([source.length]), out_type)
