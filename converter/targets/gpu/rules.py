"""Spelling ops in the forms that the accelerator parses, and computes right."""

from __future__ import annotations

import numpy as np

from converter.compose.layout import in_rank
from converter.compose.slices import MASKS, positions_taken
from converter.ir import Node, Value
from converter.ir.dims import broadcast
from converter.ir.types import BOOL, F32, I32
from converter.ops import SPECS, Trait
from converter.ops.versions import rank_of
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Const, Op, Rewrite, is_activated, rule, scalar_of
from converter.targets.gpu import integers, masks
from converter.targets.gpu.formulas import FORMULAS
from converter.targets.gpu.searches import SEARCHES
from converter.targets.gpu.support import MOST_AXES, OPS, is_static, refused_dtype
from converter.targets.gpu.weights import add_bias_apart
from converter.targets.repairs.formulas import Spelling, convolve_each_group
from converter.targets.repairs.layouts import slice_by_windows
from converter.targets.repairs.missing_kernels import ANY_OP, spell, unfuse
from converter.targets.repairs.ranks import flat_gather, rerank
from converter.targets.repairs.views import shaped_like

# The accelerator has these, but gets some wrong, and the older GPU delegate lacks the others.
_AVOIDED = {
    *("CEIL", "DYNAMIC_UPDATE_SLICE", "RELU_0_TO_1", "REVERSE_V2", "ROUND", "SELECT", "UNPACK"),
}


def _may_run(node: Node) -> bool:
    """Anything else stays on the CPU, whatever its spelling."""
    values = (*SPECS[node.op].data_operands(node), *node.outputs)
    is_plain = any(x.dtype in (F32, I32, BOOL) and not x.type.quantization for x in values)
    return is_plain and is_static(node) and all(x.type.size for x in values)


@rule(ANY_OP)
def fit_accelerator(b: Builder, node: Node) -> Rewrite:
    if not _may_run(node):
        return None
    is_own = node.op in _OWN_SPELLINGS and _has_known_sizes(node)
    if is_own and (results := _OWN_SPELLINGS[node.op](b, node)):
        return results
    if node.op not in OPS or _is_avoided(node) or refused_dtype(node) in (I32, BOOL):
        return spell(b, node) if node.outputs and node.out.dtype in (F32, I32, BOOL) else None
    is_low = node.op in ("PAD", "PADV2", "MIRROR_PAD", "SLICE") and rank_of(node) < MOST_AXES
    if is_low or (rank_of(node) > MOST_AXES and node.op != "TOPK_V2"):
        return rerank(b, node, MOST_AXES)
    return _REPAIRS[node.op](b, node) if node.op in _REPAIRS else None


def _is_avoided(node: Node) -> bool:
    if node.op not in ("PAD", "PADV2"):
        return node.op in _AVOIDED
    # A batch of one would be repeated, and not padded.
    grows_batch = node.out.rank == MOST_AXES and node.operands[0].shape[0] == 1 != node.out.shape[0]
    return grows_batch or node.out.dtype != F32


def _has_known_sizes(node: Node) -> bool:
    """The last operand, unless it is data or indices, is an axis or a size."""
    spec = SPECS[node.op]
    is_data = len(node.inputs) - 1 in spec.data_positions(node)
    is_plain = all(x.dtype in (F32, I32, BOOL) for x in spec.data_operands(node))
    is_indexed = node.op in ("GATHER_ND", "REVERSE_SEQUENCE")
    return is_plain and (is_data or is_indexed or bool(node.operands[-1].constant))


@rule(Op(Trait.ELEMENTWISE, activated=True))
def broadcast_safely(b: Builder, node: Node) -> Rewrite:
    """The accelerator lines ranks up at the first axis, and takes that axis for a batch.

    It misreads a constant's batch below four axes, and stretches no batch to a constant's.
    """
    if node.op not in OPS or node.op in ("PRELU", "SELECT_V2") or not _may_run(node):
        return None
    rank = node.out.rank
    operands = [x if _is_read_right(x, rank) else in_rank(b, x, rank) for x in node.operands]
    if any(x.constant and x.type.size != 1 for x in operands):
        # A factor for each channel is folded into the next layer, as if it stretched nothing.
        channels = b.dim(node.out, -1)
        operands = [
            x if x.constant else b.broadcast_to(x, [*b.dims(x)[:-1], channels]) for x in operands
        ]
    if any(x.constant and x.rank == rank > 0 and x.shape[0] != 1 for x in operands):
        if rank < MOST_AXES:
            lifted = (in_rank(b, x, rank + 1) for x in operands)
            return shaped_like(b, b.like(node, *lifted), node.out)
        batch = b.dim(node.out, 0)
        operands = [
            x if x.constant else b.broadcast_to(x, [batch, *b.dims(x)[1:]]) for x in operands
        ]
    return None if operands == node.operands else b.like(node, *operands)


def _is_read_right(x: Value, rank: int) -> bool:
    """Whether it is a constant scalar, or a constant float for each channel."""
    return bool(x.constant) and (x.rank == 0 or (x.rank == 1 < rank and x.dtype == F32))


@rule(Op(Trait.ELEMENTWISE, Const("first"), "second", activated=True))
def compute_first_operand(b: Builder, node: Node, first: Value, second: Value) -> Rewrite:
    """The accelerator swaps the operands where the first is a constant tensor of integers."""
    is_ordered = len(node.inputs) == 2 and not SPECS[node.op].has(Trait.COMMUTATIVE)
    if not (is_ordered and first.dtype == I32 and first.rank and node.op in OPS and _may_run(node)):
        return None
    return b.like(node, b.ADD(b.MUL(second, 0), first), second)


@rule(Op(Trait.ELEMENTWISE, activated=True))
def compute_large_integer(b: Builder, node: Node) -> Rewrite:
    """A single constant passes through float32, which holds 24 of its bits."""
    if len(node.inputs) != 2 or node.op not in OPS or not _may_run(node):
        return None
    for at, x in enumerate(node.operands):
        number = int(scalar_of(x) or 0) if x.dtype == I32 else 0
        if int(np.float32(number)) != number:
            operands = node.operands
            zeros = b.MUL(operands[1 - at], 0)
            operands[at] = b.ADD(b.ADD(zeros, number & ~255), number & 255)
            return b.like(node, *operands)
    return None


def _reshape(b: Builder, node: Node) -> Rewrite:
    """The shape of a scalar is an empty tensor, which LiteRT does not take for a constant."""
    x = node.operands[0]
    if node.out.rank or x.dtype not in (F32, I32, BOOL):
        return None
    if x.dtype == BOOL:
        return b.GREATER(b.SUM(b.cast(b.reshape(x, [1]), F32), [0]), 0.5)
    return b.SUM(b.reshape(x, [1]), [0])


def _strided_slice(b: Builder, node: Node) -> Rewrite:
    """Rank 4, without masks, with bounds inside the axes. Only GATHER can go backward."""
    x, *bounds = node.operands
    if not all(bound.constant for bound in bounds):
        return slice_by_windows(
            b, node, lambda x, axis, start, n: b.GATHER(x, b.ADD(b.iota(n), start), axis=axis)
        )
    spans = [range(1)] * (MOST_AXES - x.rank) + positions_taken(b, node)
    forward = [span if span.step > 0 else span[::-1] for span in spans]
    plain = np.array([(span[0], span[-1] + 1, span.step) for span in forward]).T.tolist()
    if plain == [bound.ints() for bound in bounds] and not any(map(node.options.get, MASKS)):
        return None
    result = in_rank(b, x, MOST_AXES)
    if list(result.shape) != [len(span) for span in spans]:
        result = b.STRIDED_SLICE(result, *plain)
    for axis, span in enumerate(spans):
        if span.step < 0 and len(span) > 1:
            result = b.GATHER(result, np.arange(len(span), dtype=I32)[::-1], axis=axis)
    return shaped_like(b, result, node.out)


def _matmul(b: Builder, node: Node) -> Rewrite:
    """The delegate neither transposes nor broadcasts, and wants a constant matrix on the right."""
    x, y = node.operands
    x = b.move_axis(x, -1, -2) if node.options["adj_x"] else x
    y = b.move_axis(y, -1, -2) if node.options["adj_y"] else y
    if x.constant and not y.constant:
        return b.move_axis(b.BATCH_MATMUL(y, x, adj_x=True, adj_y=True), -1, -2)
    if y.constant and set(y.shape[:-2]) <= {1}:
        y = b.reshape(y, b.dims(y)[-2:])
    else:
        batch = broadcast(x.shape[:-2], y.shape[:-2])
        x, y = (b.broadcast_to(each, b.const([*batch, *each.shape[-2:]])) for each in (x, y))
    return None if [x, y] == node.operands else shaped_like(b, b.BATCH_MATMUL(x, y), node.out)


def _dense(b: Builder, node: Node) -> Rewrite:
    x, weights = node.operands[:2]
    if x.rank > 1 and x.shape[-1] == weights.shape[1]:
        return None
    rows = b.reshape(x, [-1, b.dim(weights, 1)])
    return shaped_like(b, b.like(node, rows, *node.inputs[1:]), node.out)


def _softmax(b: Builder, node: Node) -> Rewrite:
    (x,), beta = node.operands, node.options["beta"]
    if beta == 1 and x.rank > 1:
        return None
    scaled = x if beta == 1 else b.MUL(x, beta)
    return shaped_like(b, b.SOFTMAX(in_rank(b, scaled, 2), beta=1.0), node.out)


def _gather(b: Builder, node: Node) -> Rewrite:
    is_flat = node.operands[1].rank == 1 and not node.options["batch_dims"]
    return None if is_flat else flat_gather(b, node)


def _prelu(b: Builder, node: Node) -> Rewrite:
    x, alpha = node.operands
    is_per_channel = alpha.constant and alpha.shape == x.shape[-1:] and x.rank > 1
    return None if is_per_channel else spell(b, node)


def _transposed_convolution(b: Builder, node: Node) -> Rewrite:
    """The accelerator takes SAME padding from the size of the input, and not of the output."""
    _, weights, x, *bias = node.operands
    if is_activated(node) or node.options["padding"] != "SAME":
        return unfuse(b, node)
    batch, *wanted, channels = node.out.type.sizes or ()
    strides = np.array([node.options["stride_h"], node.options["stride_w"]])
    given, taps = (np.array(each.type.sizes)[1:3] for each in (x, weights))
    whole = np.maximum((given - 1) * strides + taps, wanted)
    cropped = (whole - wanted) // 2
    if np.array_equal(cropped, np.maximum(taps - 1 - (given - 1) % strides, 0) // 2):
        return None
    result = b.like(node, [batch, *whole.tolist(), channels], weights, x, *bias, padding="VALID")
    return b.SLICE(result, [0, *cropped.tolist(), 0], [batch, *wanted, channels])


_REPAIRS: dict[str, Spelling] = {
    "BATCH_MATMUL": _matmul,
    "CONV_2D": lambda b, node: None if node.operands[1].constant else convolve_each_group(b, node),
    "FULLY_CONNECTED": _dense,
    "GATHER": _gather,
    "MIRROR_PAD": lambda b, node: None if node.options["mode"] == "REFLECT" else spell(b, node),
    "PRELU": _prelu,
    "RESHAPE": _reshape,
    "SOFTMAX": _softmax,
    "STRIDED_SLICE": _strided_slice,
    "TRANSPOSE_CONV": _transposed_convolution,
}

_OWN_SPELLINGS = FORMULAS | SEARCHES

RULES = [
    *masks.RULES,
    *integers.RULES,
    # Ahead of the quantizer too, after which the bias would be integers.
    add_bias_apart,
    fit_accelerator,
    compute_first_operand,
    compute_large_integer,
    broadcast_safely,
]
