"""The eigenvalues of symmetric matrices without their vectors, which takes far fewer steps.

Reflections make a matrix tridiagonal. The signs of its pivots then tell how many eigenvalues lie
below any point, and all of them are searched for at once.
"""

from __future__ import annotations

import numpy as np

from converter.compose.elementwise import clip, is_finite
from converter.compose.factorizations import diagonal, from_lower_triangle
from converter.compose.linalg import column_at, row_at, row_indices, unit_scale
from converter.compose.loops import repeat
from converter.compose.matmul import matmul
from converter.compose.sizes import as_size
from converter.ir import Value
from converter.rewrite.builder import Builder

# As a share of the largest element. The search starts here, and what lies below counts as 0.
_LEAST = 2.0**-90
# Each round tries to grow a size by these shares, from e^64 down to the last bit of a float32.
_GROWTHS = np.expm1(np.outer(np.geomspace(8, 2**-24, 10), np.arange(1, 9)))[..., None]


def eigenvalues(b: Builder, x: Value) -> Value:
    """From the lower triangle, in ascending order."""
    x = from_lower_triangle(b, x)
    scale, size, last = unit_scale(b, x), b.dim(x, -1), x.rank - 1
    x = _tridiagonalized(b, b.DIV(x, scale))
    is_above = b.EQUAL(b.ADD(row_indices(b, x), 1), b.iota(size))
    squares = b.SUM(b.where(is_above, b.SQUARE(x), 0), [last - 1], keep_dims=True)
    main = diagonal(b, x)
    # For each eigenvalue, halfway between the balances just below it and just above it.
    levels = b.cast(b.SUB(b.SUB(size, 1), b.MUL(b.iota(size), 2)), x.dtype)
    least = b.fill_like(main, _LEAST)
    signs = b.SIGN(b.SUB(_balance(b, main, squares, least), levels))

    def grow(b: Builder, step: Value, sizes: Value) -> list[Value]:
        tried = b.ADD(sizes, b.MUL(sizes, b.GATHER(b.const(_GROWTHS, x.dtype), step)))
        margins = b.MUL(b.SUB(_balance(b, main, squares, b.MUL(tried, signs)), levels), signs)
        reached = b.REDUCE_MAX(b.MUL(tried, clip(b, margins, 0, 1)), [last - 1], keep_dims=True)
        return [b.MAXIMUM(sizes, reached)]

    (sizes,) = repeat(b, len(_GROWTHS), grow, [least])
    values = b.where(b.GREATER(sizes, _LEAST), b.MUL(b.MUL(sizes, signs), scale), 0)
    total = b.SUM(x, [last - 1, last], keep_dims=True)
    return b.squeeze(b.where(is_finite(b, total), values, np.nan), -2)


def _tridiagonalized(b: Builder, x: Value) -> Value:
    columns, last = b.iota(b.dim(x, -1)), x.rank - 1

    def dot(b: Builder, first: Value, second: Value) -> Value:
        return b.SUM(b.MUL(first, second), [last], keep_dims=True)

    def clear_row(b: Builder, step: Value, x: Value) -> list[Value]:
        row = b.MUL(row_at(b, x, step), b.cast(b.GREATER(columns, step), x.dtype))
        row, following = b.DIV(row, unit_scale(b, row)), b.ADD(step, 1)
        length = b.SQRT(dot(b, row, row))
        image = b.where(b.LESS(column_at(b, row, following), 0), b.NEG(length), length)
        normal = b.ADD(row, b.MUL(image, b.cast(b.EQUAL(columns, following), x.dtype)))
        # The squared length is at least 4, unless the row is clear already.
        scaled = b.DIV(normal, b.MAXIMUM(b.MUL(dot(b, normal, normal), 0.5), 1))
        mixed = matmul(b, scaled, x)
        mixed = b.SUB(mixed, b.MUL(normal, b.MUL(dot(b, mixed, scaled), 0.5)))
        left, right = b.concat([normal, mixed], -2), b.concat([mixed, normal], -2)
        return [b.SUB(x, matmul(b, left, right, True))]

    return repeat(b, as_size(b, b.SUB(b.dim(x, -1), 2)), clear_row, [x])[0]


def _balance(b: Builder, main: Value, squares: Value, points: Value) -> Value:
    """How many more eigenvalues lie above each point than below it, by Sturm's sequence."""
    # It keeps a pivot from being 0, and puts a point that hits an eigenvalue on the side of 0.
    nudge = b.MUL(points, 2.0**-30)

    def eliminate(b: Builder, step: Value, pivots: Value, balance: Value) -> list[Value]:
        shifted = b.SUB(column_at(b, main, step), points)
        pivots = b.ADD(b.SUB(shifted, b.DIV(column_at(b, squares, step), pivots)), nudge)
        # XNNPACK has no SIGN.
        return [pivots, b.ADD(balance, clip(b, b.MUL(pivots, 2.0**126), -1, 1))]

    return repeat(b, b.dim(main, -1), eliminate, [points, b.fill_like(points, 0)])[1]
