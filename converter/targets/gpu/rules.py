"""Spelling float ops in the forms that the GPU delegate parses."""

from __future__ import annotations

import numpy as np

from converter.compose.layout import in_rank
from converter.compose.slices import MASKS, positions_taken
from converter.ir import Node
from converter.ir.dims import broadcast
from converter.ir.types import F32, I32
from converter.ops import Trait
from converter.ops.versions import rank_of
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Op, Rewrite, rule
from converter.targets.gpu import masks
from converter.targets.gpu.support import MOST_AXES, OPS, is_static
from converter.targets.repairs.formulas import Spelling
from converter.targets.repairs.missing_kernels import ANY_OP, spell, unfuse
from converter.targets.repairs.ranks import flat_gather, rerank
from converter.targets.repairs.views import shaped_like


def _is_static_float(node: Node) -> bool:
    """Anything else stays on the CPU, whatever its spelling."""
    is_float = any(value.dtype == F32 for value in (*node.operands, *node.outputs))
    return is_float and is_static(node)


@rule(ANY_OP)
def fit_delegate(b: Builder, node: Node) -> Rewrite:
    if not _is_static_float(node):
        return None
    if node.op not in OPS:
        return spell(b, node) if node.outputs and node.out.dtype == F32 else None
    is_low = node.op in ("PAD", "PADV2", "MIRROR_PAD", "SLICE") and rank_of(node) < MOST_AXES
    if is_low or rank_of(node) > MOST_AXES:
        return rerank(b, node, MOST_AXES)
    return _REPAIRS[node.op](b, node) if node.op in _REPAIRS else None


@rule(Op(Trait.ELEMENTWISE, activated=True))
def broadcast_in_one_rank(b: Builder, node: Node) -> Rewrite:
    """The delegate lines ranks up at the first axis. Constant scalars and vectors are exempt."""
    if node.op not in OPS or node.op in ("PRELU", "SELECT_V2") or not _is_static_float(node):
        return None
    rank = node.out.rank
    operands = [x if x.constant and x.rank < 2 else in_rank(b, x, rank) for x in node.operands]
    return None if operands == node.operands else b.like(node, *operands)


def _strided_slice(b: Builder, node: Node) -> Rewrite:
    """Rank 4, without masks, with bounds inside the axes. Only GATHER can go backward."""
    x, *bounds = node.operands
    if not all(bound.constant for bound in bounds):
        return None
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
    if not y.constant:
        batch = broadcast(x.shape[:-2], y.shape[:-2])
        x, y = (b.broadcast_to(each, b.const([*batch, *each.shape[-2:]])) for each in (x, y))
    elif set(y.shape[:-2]) == {1}:
        y = b.reshape(y, b.dims(y)[-2:])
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


_REPAIRS: dict[str, Spelling] = {
    "BATCH_MATMUL": _matmul,
    "FULLY_CONNECTED": _dense,
    "GATHER": _gather,
    "MIRROR_PAD": lambda b, node: None if node.options["mode"] == "REFLECT" else spell(b, node),
    "PRELU": _prelu,
    "SOFTMAX": _softmax,
    "STRIDED_SLICE": _strided_slice,
    "TRANSPOSE_CONV": unfuse,
}

RULES = [*masks.RULES, fit_delegate, broadcast_in_one_rank]
