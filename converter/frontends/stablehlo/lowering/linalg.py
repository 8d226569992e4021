"""Linear algebra on real matrices: StableHLO's two ops, and JAX's calls of LAPACK and of XLA."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from converter.compose import factorizations, linalg
from converter.compose.elementwise import is_finite
from converter.compose.matmul import flip
from converter.frontends.stablehlo.format.module import Op
from converter.frontends.stablehlo.lowering.edges import Edge, spread
from converter.frontends.stablehlo.lowering.registry import lowers
from converter.ir import Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder

# LAPACK's one-letter options by name, such as `uplo`.
Letters: TypeAlias = dict[str, str]
Routine: TypeAlias = Callable[..., Sequence[Value]]


@lowers("cholesky")
def cholesky(b: Builder, x: Value, *, lower: bool) -> Value:
    return flip(b, linalg.cholesky(b, flip(b, x, not lower)), not lower)


@lowers("triangular_solve")
def triangular_solve(
    b: Builder,
    x: Value,
    right: Value,
    *,
    left_side: bool,
    lower: bool,
    unit_diagonal: bool,
    transpose_a: str,
) -> Value:
    if unit_diagonal:
        x = b.where(b.EQUAL(_diagonals(b, x), 0), 1, x)
    is_flipped = (transpose_a != "NO_TRANSPOSE") == left_side
    right = flip(b, right, not left_side)
    solved = linalg.triangular_solve(b, x, right, lower=lower, adjoint=is_flipped)
    return flip(b, solved, not left_side)


def _diagonals(b: Builder, x: Value) -> Value:
    return linalg.diagonal_of_cells(b, b.dim(x, -2), b.dim(x, -1))


def _status(b: Builder, x: Value, axes: int) -> Value:
    """LAPACK's `info`, by which JAX turns a whole result into NaN: 1 where a part of it is so."""
    is_sound = b.REDUCE_ALL(is_finite(b, x), list(range(x.rank - axes, x.rank)))
    return b.cast(b.LOGICAL_NOT(is_sound), I32)


def _potrf(b: Builder, letters: Letters, x: Value) -> list[Value]:
    factor = cholesky(b, x, lower=letters["uplo"] == "L")
    return [factor, _status(b, factor, 2)]


def _getrf(b: Builder, letters: Letters, x: Value) -> list[Value]:
    packed, swaps = factorizations.lu(b, x)
    return [packed, b.ADD(swaps, 1), _status(b, packed, 2)]


def _trsm(b: Builder, letters: Letters, x: Value, right: Value, *factor: Value) -> list[Value]:
    solved = triangular_solve(
        b,
        x,
        b.MUL(right, factor[0]) if factor else right,
        left_side=letters["side"] == "L",
        lower=letters["uplo"] == "L",
        unit_diagonal=letters["diag"] == "U",
        transpose_a="NO_TRANSPOSE" if letters["trans_x"] == "N" else "TRANSPOSE",
    )
    return [solved]


def _geqrf(b: Builder, letters: Letters, x: Value) -> list[Value]:
    return factorizations.householder_qr(b, x)


def _orgqr(b: Builder, letters: Letters, normals: Value, scales: Value) -> list[Value]:
    return [factorizations.householder_product(b, normals, scales, b.dim(normals, -1))]


def _syevd(b: Builder, letters: Letters, x: Value) -> list[Value]:
    x = flip(b, x, letters["uplo"] != "L")
    values, vectors = factorizations.symmetric_eigen(b, x)
    factorizations.warn_of_signs(b, "JAX")
    return [vectors, values, _status(b, x, 2)]


def _gesdd(b: Builder, letters: Letters, x: Value) -> list[Value]:
    values, left, right = factorizations.singular_values(b, x, is_full=letters["mode"] == "A")
    if letters["mode"] == "N":
        return [x, values]
    factorizations.warn_of_signs(b, "JAX")
    return [x, values, left, flip(b, right), _status(b, x, 2)]


def _gtsv(b: Builder, letters: Letters, *operands: Value) -> list[Value]:
    return [*operands[:3], linalg.solve(b, linalg.tridiagonal(b, *operands[:3]), operands[3])]


def _register(target: str, routine: Routine, arrange: Callable[..., Sequence[Any]]) -> None:
    """`arrange(op, *operands)` gives the routine's arguments."""

    @lowers(f"@{target}")
    def call(b: Builder, *operands: Value, op: Op) -> list[Edge]:
        # The shapes of dynamic results come last.
        shapes = op.attributes.get("indices_of_shape_operands")
        given = operands[: min(shapes.tolist())] if shapes else operands
        results: list[Edge] = list(routine(b, *arrange(op, *given)))
        batch = b.dims(max(given, key=lambda x: x.rank))
        for slot in op.results[len(results) :]:
            # A status that never reports a failure, or a workspace that nothing reads.
            sizes = [batch[at] if n < 0 else n for at, n in enumerate(slot.tensor.sizes or ())]
            results.append(spread(b.const(0, slot.tensor.dtype), sizes))
        return results


def _with_letters(op: Op, *operands: Value) -> Sequence[Any]:
    settings = op.attributes.get("mhlo.backend_config") or {}
    return {name: chr(letter) for name, letter in settings.items()}, *operands


_ROUTINES: dict[str, Routine] = {
    "potrf": _potrf,
    "getrf": _getrf,
    "trsm": _trsm,
    "geqrf": _geqrf,
    "orgqr": _orgqr,
    "syevd": _syevd,
    "gesdd": _gesdd,
    "gtsv": _gtsv,
}
for _name, _routine in _ROUTINES.items():
    for _precision in "sd":
        _register(f"lapack_{_precision}{_name}_ffi", _routine, _with_letters)
_register("Qr", _geqrf, _with_letters)
_register("ProductOfElementaryHouseholderReflectors", _orgqr, _with_letters)
