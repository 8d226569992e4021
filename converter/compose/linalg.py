"""Solving, inverting and factoring stacks of real matrices, one column at a time."""

from __future__ import annotations

import numpy as np

from converter.compose.complexes import require_real
from converter.compose.elementwise import zero
from converter.compose.loops import repeat
from converter.compose.matmul import flip, matmul
from converter.ir import Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder, Size
from converter.rewrite.control import choose

# Each halves the error in the root of an eigenvalue of 0, until float32's rounding takes over.
_ROOT_STEPS = 14


def diagonal_of_cells(b: Builder, rows: Size, columns: Size) -> Value:
    """Each cell's column less its row."""
    return b.SUB(b.iota(columns), b.expand(b.iota(rows), 1))


def band_part(b: Builder, x: Value, below: Value, above: Value) -> Value:
    """A negative number of diagonals keeps them all."""
    rows, columns = b.dim(x, -2), b.dim(x, -1)
    below, above = (
        b.where(b.LESS(count, 0), b.const(np.iinfo(I32).max), b.cast(count, I32))
        for count in (below, above)
    )
    diagonals = diagonal_of_cells(b, rows, columns)
    is_kept = b.LOGICAL_AND(
        b.GREATER_EQUAL(diagonals, b.NEG(below)), b.LESS_EQUAL(diagonals, above)
    )
    return b.where(is_kept, x, zero(x.dtype))


def row_at(b: Builder, x: Value, index: Value) -> Value:
    return b.GATHER(x, b.expand(index, 0), axis=x.rank - 2)


def column_at(b: Builder, x: Value, index: Value) -> Value:
    return b.GATHER(x, b.expand(index, 0), axis=x.rank - 1)


def row_indices(b: Builder, x: Value) -> Value:
    return b.expand(b.iota(b.dim(x, -2)), 1)


def identity(b: Builder, size: Size, like: Value) -> Value:
    return b.cast(b.EQUAL(diagonal_of_cells(b, size, size), 0), like.dtype)


def _eliminate(b: Builder, x: Value) -> list[Value]:
    """Gauss-Jordan elimination with partial pivoting.

    Gives the reduced matrices, and a column of pivots whose product is the determinant.
    """
    require_real(x)
    numbers = row_indices(b, x)

    def clear_column(b: Builder, step: Value, x: Value, pivots: Value) -> list[Value]:
        sizes = b.where(b.GREATER_EQUAL(numbers, step), b.ABS(column_at(b, x, step)), -1)
        largest = b.expand(b.ARG_MAX(sizes, x.rank - 2, output_type=I32), -1)
        is_largest, is_current = b.EQUAL(numbers, largest), b.EQUAL(numbers, step)
        row = b.SUM(b.where(is_largest, x, 0), [x.rank - 2], keep_dims=True)
        x, pivot = b.where(is_largest, row_at(b, x, step), x), column_at(b, row, step)
        row = b.DIV(row, b.where(b.EQUAL(pivot, 0), 1, pivot))
        return [
            b.where(is_current, row, b.SUB(x, b.MUL(column_at(b, x, step), row))),
            b.where(is_current, b.where(b.EQUAL(largest, step), pivot, b.NEG(pivot)), pivots),
        ]

    return repeat(b, b.dim(x, -2), clear_column, [x, b.fill([*b.dims(x)[:-1], 1], 1, x.dtype)])


def solve(b: Builder, x: Value, right: Value, *, adjoint: bool = False) -> Value:
    reduced, _ = _eliminate(b, b.concat([flip(b, x, adjoint), right], -1))
    return b.reshape(b.slice(reduced, -1, b.dim(x, -1), None), b.dims(right))


def inverse(b: Builder, x: Value, *, adjoint: bool) -> Value:
    return solve(b, x, b.broadcast_to(identity(b, b.dim(x, -1), x), b.dims(x)), adjoint=adjoint)


def least_squares(b: Builder, x: Value, right: Value, regularizer: Value) -> Value:
    """By the normal equations of the shorter side."""

    def regularized(b: Builder, gram: Value) -> Value:
        return b.ADD(gram, b.MUL(identity(b, b.dim(gram, -1), x), b.cast(regularizer, x.dtype)))

    def if_wide(b: Builder) -> list[Value]:
        gram = regularized(b, matmul(b, x, x, False, True))
        return [matmul(b, x, solve(b, gram, right), True)]

    def if_tall(b: Builder) -> list[Value]:
        return [solve(b, regularized(b, matmul(b, x, x, True)), matmul(b, x, right, True))]

    return choose(b, b.LESS(b.const(b.dim(x, -2)), b.dim(x, -1)), if_wide, if_tall)[0]


def tridiagonal(b: Builder, below: Value, main: Value, above: Value) -> Value:
    """The matrices with these diagonals, which have an element for each row."""
    diagonals = diagonal_of_cells(b, b.dim(main, -1), b.dim(main, -1))
    matrices = b.const(0, main.dtype)
    for offset, entries in enumerate((below, main, above), -1):
        matrices = b.where(b.EQUAL(diagonals, offset), b.expand(entries, -1), matrices)
    return matrices


def unit_scale(b: Builder, x: Value) -> Value:
    """For each matrix, the divisor that brings its largest element to 1."""
    largest = b.REDUCE_MAX(b.ABS(x), [x.rank - 2, x.rank - 1], keep_dims=True)
    return b.where(b.GREATER(largest, 0), largest, 1)


def square_root(b: Builder, x: Value) -> Value:
    """Meini's cyclic reduction: a stable form of Newton's method that takes singular matrices."""
    require_real(x)
    scale, unit = unit_scale(b, x), identity(b, b.dim(x, -1), x)
    scaled = b.DIV(x, scale)

    def refine(b: Builder, _: Value, change: Value, total: Value) -> list[Value]:
        change = b.NEG(matmul(b, change, solve(b, total, change)))
        return [change, b.ADD(total, b.MUL(change, 2))]

    start = [b.SUB(unit, scaled), b.MUL(b.ADD(unit, scaled), 2)]
    root = b.MUL(repeat(b, _ROOT_STEPS, refine, start)[1], b.MUL(b.SQRT(scale), 0.25))
    return b.where(b.REDUCE_ALL(b.EQUAL(x, 0), [x.rank - 2, x.rank - 1], keep_dims=True), 0, root)


def determinant(b: Builder, x: Value) -> Value:
    return b.REDUCE_PROD(_eliminate(b, x)[1], [x.rank - 2, x.rank - 1])


def log_determinant(b: Builder, x: Value) -> list[Value]:
    pivots, axes = _eliminate(b, x)[1], [x.rank - 2, x.rank - 1]
    return [b.REDUCE_PROD(b.SIGN(pivots), axes), b.SUM(b.LOG(b.ABS(pivots)), axes)]


def triangular_solve(b: Builder, x: Value, right: Value, *, lower: bool, adjoint: bool) -> Value:
    require_real(x)
    x = flip(b, x, adjoint)
    size, numbers = b.dim(x, -1), row_indices(b, x)

    def substitute(b: Builder, step: Value, right: Value) -> list[Value]:
        index = step if lower != adjoint else b.SUB(b.SUB(size, 1), step)
        column = column_at(b, x, index)
        solved = b.DIV(row_at(b, right, index), row_at(b, column, index))
        is_open = b.emit("GREATER" if lower != adjoint else "LESS", numbers, index)
        rest = b.where(is_open, b.SUB(right, b.MUL(column, solved)), right)
        return [b.where(b.EQUAL(numbers, index), solved, rest)]

    broadcast = b.ADD(right, b.fill([*b.dims(x)[:-1], 1], 0, x.dtype))
    return repeat(b, size, substitute, [broadcast])[0]


def cholesky(b: Builder, x: Value) -> Value:
    require_real(x)
    numbers = row_indices(b, x)

    def factor_column(b: Builder, step: Value, x: Value) -> list[Value]:
        """Finished columns stay in place, since the rows of later columns are zero there."""
        column = b.where(b.GREATER_EQUAL(numbers, step), column_at(b, x, step), 0)
        column = b.MUL(column, b.RSQRT(row_at(b, column, step)))
        rest = b.SUB(x, b.MUL(column, flip(b, column)))
        return [b.where(b.EQUAL(flip(b, numbers), step), column, rest)]

    return repeat(b, b.dim(x, -1), factor_column, [x])[0]
