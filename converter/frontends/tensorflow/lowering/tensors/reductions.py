"""Reductions and scans along axes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from converter.compose.axes import in_three_axes
from converter.compose.elementary import log_add_exp
from converter.compose.layout import flatten
from converter.compose.loops import running_product, scan
from converter.compose.sizes import axis_of
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import DType, Value
from converter.ir.dims import normalize_axis
from converter.ir.types import BOOL, I32, I64
from converter.rewrite.builder import Builder


def reduce(b: Builder, op: str, x: Value, axes: Value, keep_dims: bool) -> Value:
    if axes.type.size == 0:
        return x
    if axes.constant and x.type.dims is not None:
        axes = b.const(sorted({normalize_axis(axis, x.rank) for axis in axes.ints()}))
    return b.emit(op, x, b.cast(flatten(b, axes), I32), keep_dims=keep_dims)


def _reduction(op: str) -> Callable[..., Value]:
    def lower(b: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Value:
        return reduce(b, op, x, axes, keep_dims)

    return lower


lowers("Sum")(_reduction("SUM"))
lowers("Mean")(_reduction("MEAN"))
lowers("Prod")(_reduction("REDUCE_PROD"))
_FINITE = "Of no elements, LiteRT may give the extreme finite float rather than an infinity."
lowers("Max", limits=_FINITE)(_reduction("REDUCE_MAX"))
lowers("Min", limits=_FINITE)(_reduction("REDUCE_MIN"))
lowers("Any")(_reduction("REDUCE_ANY"))
lowers("All")(_reduction("REDUCE_ALL"))


@lowers("EuclideanNorm")
def euclidean_norm(b: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Value:
    size = b.COMPLEX_ABS(x) if x.dtype.kind == "c" else x
    total = reduce(b, "SUM", b.SQUARE(size), axes, keep_dims)
    return b.cast(b.SQRT(b.cast(total, np.result_type(total.dtype, np.float16))), x.dtype)


def _position_of(op: str) -> Callable[..., Value]:
    def lower(b: Builder, x: Value, axis: Value, *, output_type: DType) -> Value:
        x = b.cast(x, I32) if x.dtype == BOOL else x
        index_type = I64 if output_type == I64 else I32
        return b.cast(b.emit(op, x, b.cast(axis, I32), output_type=index_type), output_type)

    return lower


lowers("ArgMax")(_position_of("ARG_MAX"))
lowers("ArgMin")(_position_of("ARG_MIN"))


@lowers("Cumsum")
def cumsum(b: Builder, x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    return b.CUMSUM(x, b.cast(axis, I32), exclusive=exclusive, reverse=reverse)


@lowers("Cumprod", "CumulativeLogsumexp")
def cumulative(
    b: Builder, x: Value, axis: Value, *, node: TfNode, exclusive: bool, reverse: bool
) -> Value:
    rows, along = (x, axis_of(axis, x.rank)) if axis.constant else (in_three_axes(b, x, axis), 1)
    if node.op == "Cumprod":
        totals = running_product(b, rows, along, exclusive, reverse)
    else:
        totals = scan(b, rows, along, log_add_exp, -np.inf, exclusive, reverse)
    return totals if axis.constant else b.reshape(totals, b.shape(x))
