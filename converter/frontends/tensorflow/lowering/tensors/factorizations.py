"""Factorizations of real matrices, and what rests on them."""

from __future__ import annotations

import numpy as np

from converter.compose import factorizations, linalg
from converter.compose.eigenvalues import eigenvalues
from converter.compose.elementwise import zero_where_zero
from converter.compose.loops import repeat
from converter.compose.matmul import matmul
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import DType, Value
from converter.ir.types import F32, F64, I32
from converter.rewrite.builder import Builder

_REAL = "Real operands."
_SIGNS = f"{_REAL} Each vector may have the other sign, and a warning says so."
_SINGULAR = f"{_REAL} A singular matrix gives arbitrary numbers rather than an error."


@lowers("Svd", limits=_SIGNS)
def svd(b: Builder, x: Value, *, compute_uv: bool, full_matrices: bool) -> list[Value]:
    if compute_uv:
        factorizations.warn_of_signs(b, "TensorFlow")
    values, *vectors = factorizations.singular_values(b, x, is_full=full_matrices)
    # A model in float64 would take the rounding errors of float32 for a higher rank.
    return [_without_noise(b, values) if x.dtype == F64 else values, *vectors]


def _without_noise(b: Builder, values: Value) -> Value:
    """Singular values, with 0 for those that are lost in the rounding of the largest."""
    count = b.cast(b.const(b.dim(values, -1)), values.dtype)
    noise = b.MUL(b.slice(values, -1, 0, 1), b.MUL(count, float(np.finfo(F32).eps)))
    return b.where(b.GREATER(values, noise), values, 0)


@lowers("SelfAdjointEigV2", limits=_SIGNS)
def self_adjoint_eigen(b: Builder, x: Value, *, compute_v: bool) -> list[Value]:
    if not compute_v:
        return [eigenvalues(b, x), b.const([], x.dtype)]
    factorizations.warn_of_signs(b, "TensorFlow")
    return factorizations.symmetric_eigen(b, x)


@lowers("Qr", limits=_REAL)
def qr(b: Builder, x: Value, *, full_matrices: bool) -> list[Value]:
    packed, scales = factorizations.householder_qr(b, x)
    width = b.dim(x, -2) if full_matrices else b.dim(scales, -1)
    upper = linalg.band_part(b, packed, b.const(0), b.const(-1))
    q = factorizations.householder_product(b, packed, scales, width)
    return [q, b.slice(upper, -2, 0, width)]


@lowers("Lu", limits=_SINGULAR)
def lu(b: Builder, x: Value, *, output_idx_type: DType) -> list[Value]:
    packed, swaps = factorizations.lu(b, x)
    size, last = b.dim(x, -1), swaps.rank - 1
    rows = b.iota(size)

    def swap(b: Builder, step: Value, order: Value) -> list[Value]:
        other = b.GATHER(swaps, b.expand(step, 0), axis=last)
        sources = b.where(b.EQUAL(rows, step), other, b.where(b.EQUAL(rows, other), step, rows))
        return [b.GATHER(order, sources, axis=last, batch_dims=last)]

    (order,) = repeat(b, size, swap, [b.ADD(b.fill(b.dims(swaps), 0, I32), rows)])
    return [packed, b.cast(order, output_idx_type)]


@lowers("MatrixSolveLs", limits=_SINGULAR)
def least_squares(b: Builder, x: Value, right: Value, regularizer: Value, *, fast: bool) -> Value:
    if fast:
        return linalg.least_squares(b, x, right, regularizer)
    # The shortest of the best solutions.
    values, u, v = factorizations.singular_values(b, x, is_full=False)
    inverses = b.expand(zero_where_zero(b, _without_noise(b, values), b.DIV(1, values)), -1)
    return matmul(b, v, b.MUL(inverses, matmul(b, u, right, True)))


lowers(
    "MatrixSquareRoot",
    limits=f"{_REAL} A negative eigenvalue gives arbitrary numbers rather than NaN. "
    "The root of a singular matrix has two or three right digits.",
)(linalg.square_root)


@lowers("TridiagonalSolve", limits=_SINGULAR, ignores="partial_pivoting")
def tridiagonal_solve(b: Builder, diagonals: Value, right: Value) -> Value:
    above, main, below = (b.index(diagonals, -2, at) for at in range(3))
    return linalg.solve(b, linalg.tridiagonal(b, below, main, above), right)
