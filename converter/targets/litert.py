"""Limits of single LiteRT kernels, beyond their types and ranks."""

from __future__ import annotations

import numpy as np

from converter.compose.sizes import saturate
from converter.ir import Node, Value
from converter.ir.dims import normalize_axis
from converter.ir.types import F16, F32, I8, I16, I32, I64, RESOURCE, STRING
from converter.ops import SPECS, Trait
from converter.ops.versions import rank_of
from converter.optimize.windows import drop_pool_of_one
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import ACTIVATION, Const, Op, Rewrite, is_activated, rule
from converter.targets.repairs.dtypes import carry_exactly, move_strings
from converter.targets.repairs.formulas import fake_quant
from converter.targets.repairs.kernels import LITERT
from converter.targets.repairs.missing_kernels import ANY_OP, avoid_missing_kernels, unfuse
from converter.targets.repairs.ranks import rerank, sliced_in_rank
from converter.targets.repairs.views import runs

# XNNPACK claims nodes of any rank, and then fails on those above this one.
_XNNPACK_RANK = 6
# These read int64 indices as they are, which saves a cast.
_TAKE_INT64_INDICES = {"GATHER", "GATHER_ND"}


@rule(Op("CAST", "x"))
def drop_idle_cast(b: Builder, node: Node, x: Value) -> Rewrite:
    return x if x.dtype == node.out.dtype else None


@rule(
    Op(("BROADCAST_TO", "FILL", "PAD", "PADV2", "REVERSE_V2", "STRIDED_SLICE", "TRANSPOSE")),
    Op(("MIRROR_PAD", "TILE")),
)
def leave_scalar_alone(b: Builder, node: Node) -> Rewrite:
    """These kernels assume an axis."""
    x = SPECS[node.op].data_operands(node)[0]
    return x if x.type.dims == node.out.type.dims == () else None


@rule(Op(Trait.REDUCTION, "x", "axes"))
def reduce_over_no_axes(b: Builder, node: Node, x: Value, axes: Value) -> Rewrite:
    """An empty list of axes makes the result a dynamic tensor, which delegates refuse."""
    return x if axes.type.size == 0 and x.type == node.out.type else None


@rule(Op("BATCH_MATMUL", "x"))
def multiply_nothing(b: Builder, node: Node, x: Value) -> Rewrite:
    """XNNPACK fails on a sum of no products."""
    is_known = x.type.size == 0 and node.out.type.is_static
    return b.fill(node.out.type.sizes or (), 0, node.out.dtype) if is_known else None


@rule(ANY_OP)
def fold_empty_tensors(b: Builder, node: Node) -> Rewrite:
    """Many kernels fail on them."""
    if not any(x.type.size == 0 for x in (*node.operands, *node.outputs)):
        return None
    if node.subgraphs or SPECS[node.op].has(Trait.IMPURE | Trait.EFFECT):
        return None
    if all(_is_empty(x) for x in node.outputs):
        return [_empty(b, x) for x in node.outputs]
    operands = [_empty(b, x) if x and _is_empty(x) else x for x in node.inputs]
    if operands == list(node.inputs):
        return None
    results = b.emit_all(node.op, *operands, out=[x.type for x in node.outputs], **node.options)
    # A folded WHERE gives int64, also for a target that has narrowed it.
    return [b.cast(new, old.dtype) for old, new in zip(node.outputs, results, strict=True)]


@rule(Op("SPLIT_V", "x", Const("sizes"), "axis"))
def split_off_nothing(b: Builder, node: Node, x: Value, sizes: Value, axis: Value) -> Rewrite:
    """An empty part crashes TFLite Micro."""
    kept = [n for n, part in zip(sizes.ints(), node.outputs, strict=True) if not _is_empty(part)]
    if len(kept) in (0, len(node.outputs)):
        return None
    parts = iter(b.emit_all("SPLIT_V", x, kept, axis, num_splits=len(kept)) if kept[1:] else [x])
    return [_empty(b, part) if _is_empty(part) else next(parts) for part in node.outputs]


def _is_empty(x: Value) -> bool:
    return x.type.is_static and not x.type.size


def _empty(b: Builder, x: Value) -> Value:
    return x if x.constant else b.const(np.empty(x.type.sizes or (), x.dtype))


@rule(Op("RESHAPE", Op(Trait.RESHAPES, "x"), "sizes"))
def skip_reshape(b: Builder, node: Node, x: Value, sizes: Value) -> Rewrite:
    """Lets neighbours that were both moved to a lower rank meet there."""
    return b.reshape(x, sizes)


@rule(ANY_OP)
def index_with_int32(b: Builder, node: Node) -> Rewrite:
    """Some kernels refuse other indices, sizes and axes, and some misread them."""
    odd = [
        position
        for position, x in enumerate(node.inputs)
        if x and x.dtype.kind in "iu" and x.dtype != I32 and _is_odd_index(node, position, x)
    ]
    if not odd:
        return None
    operands = [saturate(b, x) if x and at in odd else x for at, x in enumerate(node.inputs)]
    return b.emit_all(node.op, *operands, out=[x.type for x in node.outputs], **node.options)


def _is_odd_index(node: Node, position: int, x: Value) -> bool:
    if x.type.quantization or node.operands[0].dtype == RESOURCE:
        return False
    is_taken = x.dtype == I64 and node.op in _TAKE_INT64_INDICES and not x.constant
    return not is_taken and position not in SPECS[node.op].data_positions(node)


@rule(ANY_OP)
def unfuse_ignored_activation(b: Builder, node: Node) -> Rewrite:
    """The kernels only clamp, and reliably so only floats."""
    if not is_activated(node) or node.out.type.quantization:
        return None
    is_applied = node.options[ACTIVATION] != "TANH" and node.op != "CONCATENATION"
    return None if is_applied and node.out.dtype == F32 else unfuse(b, node)


@rule(ANY_OP)
def stay_within_xnnpack(b: Builder, node: Node) -> Rewrite:
    return rerank(b, node, _XNNPACK_RANK) if rank_of(node) > _XNNPACK_RANK else None


@rule(Op(("CONV_2D", "DEPTHWISE_CONV_2D"), "x", "weights", activated=True))
def add_bias(b: Builder, node: Node, x: Value, weights: Value) -> Rewrite:
    if len(node.operands) > 2:
        return None
    channels = b.dim(weights, SPECS[node.op].channel_axis or 0)
    return b.like(node, x, weights, b.fill([channels], 0, x.dtype))


@rule(Op(("CONV_2D", "CONV_3D"), "x", "weights"))
def convolve_without_filters(b: Builder, node: Node, x: Value, weights: Value) -> Rewrite:
    """The kernel needs one, even to give an empty result its dynamic sizes."""
    axis = SPECS[node.op].channel_axis or 0
    if not weights.type.dims or weights.shape[axis] != 0:
        return None
    sizes = [1 if at == axis else size for at, size in enumerate(b.dims(weights))]
    return b.slice(b.like(node, x, b.fill(sizes, 0, x.dtype)), -1, 0, 0)


@rule(Op("ATAN2", "y", "x"))
def broadcast_first(b: Builder, node: Node, y: Value, x: Value) -> Rewrite:
    is_stretched = all(each.producer and each.producer.op == "BROADCAST_TO" for each in (y, x))
    if x.type == y.type and (x.type.dims is not None or is_stretched):
        return None
    sizes = b.BROADCAST_ARGS(b.shape(y), b.shape(x))
    return b.ATAN2(*(b.BROADCAST_TO(each, sizes, out=node.out.type) for each in (y, x)))


@rule(Op("REVERSE_V2", "x", "axes"))
def reverse_neighbouring_axes(b: Builder, node: Node, x: Value, axes: Value) -> Rewrite:
    given = axes.ints("the list of axes")
    flipped = {normalize_axis(axis, x.rank) for axis in given}
    groups = [run for run in runs(axis in flipped for axis in range(x.rank)) if run[0] in flipped]
    if groups == [given]:
        return None
    for group in groups:
        x = b.REVERSE_V2(x, group)
    return x


@rule(Op("STRIDED_SLICE", "x"))
def slice_without_new_axes(b: Builder, node: Node, x: Value) -> Rewrite:
    """The kernel miscounts the axes of an ellipsis."""
    if not (node.options["ellipsis_mask"] or node.options["new_axis_mask"]):
        return None
    return sliced_in_rank(b, node, min(x.rank, LITERT.max_rank(node.op)))


@rule(Op("SEGMENT_SUM", "x", "ids"))
def allow_empty_segments(b: Builder, node: Node, x: Value, ids: Value) -> Rewrite:
    """SEGMENT_SUM fails where the ids skip a number."""
    if ids.constant and np.all(np.diff(ids.array(), prepend=-1) <= 1):
        return None
    count = b.ADD(b.MAXIMUM(b.REDUCE_MAX(ids, [0]), -1), 1)
    return b.UNSORTED_SEGMENT_SUM(x, ids, count)


@rule(Op("SPLIT", "axis", "x"))
def split_int64_by_sizes(b: Builder, node: Node, axis: Value, x: Value) -> Rewrite:
    """SPLIT gained int64 without a new version, so older runtimes would load it and then fail."""
    if x.dtype != I64 or x.type.dims is None:
        return None
    count = node.options["num_splits"]
    size = b.FLOOR_DIV(b.GATHER(b.shape(x), b.FLOOR_MOD(axis, x.rank)), count)
    return b.emit_all("SPLIT_V", x, b.broadcast_to(size, [count]), axis, num_splits=count)


@rule(Op("GATHER", "x"))
def gather_strings_from_list(b: Builder, node: Node, x: Value) -> Rewrite:
    return move_strings(b, node) if x.dtype == STRING and x.rank > 1 else None


@rule(Op("WHERE", "x"))
def find_in_scalar(b: Builder, node: Node, x: Value) -> Rewrite:
    if x.type.dims != ():
        return None
    return b.cast(b.slice(b.WHERE(b.expand(x, 0)), 1, 0, 0), node.out.dtype)


@rule(Op("STRIDED_SLICE", "x", "begin", Const("end"), Const("strides")))
def slice_up_to_zero(
    b: Builder, node: Node, x: Value, begin: Value, end: Value, strides: Value
) -> Rewrite:
    """XNNPACK reads `x[:0]` as `x[:]`. It leaves a slice with a step to the builtin kernel."""
    is_open = node.options["end_mask"] | node.options["shrink_axis_mask"]
    axes = [at for at, bound in enumerate(end.ints()) if bound == 0 and not is_open >> at & 1]
    if not axes or set(strides.ints()) != {1}:
        return None
    steps = [1 + (at == axes[0]) for at in range(len(end.ints()))]
    return b.like(node, x, begin, end, steps, out=node.out.type)


@rule(Op(("UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_MIN"), "x", "ids", "count"))
def fill_empty_segments(b: Builder, node: Node, x: Value, ids: Value, count: Value) -> Rewrite:
    """An empty segment holds the limit of the model's type, not of the one that stands in."""
    if x.dtype.kind not in "iu" or LITERT.takes(node.op, x.dtype):
        return None
    result = carry_exactly(b, node, x.dtype, LITERT)
    if not isinstance(result, list):
        return None
    members = b.UNSORTED_SEGMENT_SUM(b.fill(b.shape(x), 1, I32), ids, count)
    limits = np.iinfo(x.dtype)
    return b.where(b.GREATER(members, 0), result[0], limits.min if "MAX" in node.op else limits.max)


@rule(Op(("REDUCE_MAX", "REDUCE_MIN"), "x", "axes"))
def reduce_no_small_integers(b: Builder, node: Node, x: Value, axes: Value) -> Rewrite:
    """The extreme of nothing is the limit of the model's type, which int32's does not wrap to."""
    if x.dtype not in (I8, I16) or x.type.quantization or x.type.size:
        return None
    wide = b.like(node, b.cast(x, I32), axes)
    return b.cast(b.MINIMUM(b.MAXIMUM(wide, np.iinfo(x.dtype).min), np.iinfo(x.dtype).max), x.dtype)


@rule(Op("CAST", Op("CAST", "x", bind="first")))
def skip_rounding_to_half(b: Builder, node: Node, first: Node, x: Value) -> Rewrite:
    """For a runtime that does not cast to float16."""
    return b.cast(x, node.out.dtype) if first.out.dtype == F16 else None


@rule(Op("FAKE_QUANT"))
def round_arithmetically(b: Builder, node: Node) -> Rewrite:
    """For a runtime without the op, once the quantizer has read its range."""
    return fake_quant(b, node)


RULES = [
    drop_idle_cast,
    leave_scalar_alone,
    reduce_over_no_axes,
    multiply_nothing,
    fold_empty_tensors,
    split_off_nothing,
    index_with_int32,
    skip_reshape,
    unfuse_ignored_activation,
    add_bias,
    convolve_without_filters,
    # XNNPACK elides such pools, and may then leave an output unwritten.
    drop_pool_of_one,
    broadcast_first,
    reverse_neighbouring_axes,
    slice_without_new_axes,
    allow_empty_segments,
    split_int64_by_sizes,
    gather_strings_from_list,
    find_in_scalar,
    slice_up_to_zero,
    fill_empty_segments,
    reduce_no_small_integers,
    avoid_missing_kernels(LITERT),
    stay_within_xnnpack,
]
