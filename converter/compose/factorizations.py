"""Factoring stacks of real matrices as LAPACK does: LU, QR, eigenvalues and singular values."""

from __future__ import annotations

from converter.compose.complexes import require_real
from converter.compose.linalg import column_at, identity, row_at, row_indices, unit_scale
from converter.compose.loops import repeat
from converter.compose.matmul import flip
from converter.compose.sizes import as_size
from converter.ir import Value
from converter.ir.types import I32
from converter.rewrite.builder import Builder, Size

# Jacobi's method converges quadratically, and float32 needs well under this many sweeps.
_SWEEPS = 12


def _shorter_side(b: Builder, x: Value) -> Size:
    return as_size(b, b.MINIMUM(b.dim(x, -2), b.dim(x, -1)))


def _column_sums(b: Builder, x: Value) -> Value:
    return b.SUM(x, [x.rank - 2], keep_dims=True)


def diagonal(b: Builder, x: Value) -> Value:
    """As a row, with zeros for the columns that lie past it."""
    return _column_sums(b, b.where(b.EQUAL(row_indices(b, x), b.iota(b.dim(x, -1))), x, 0))


def lu(b: Builder, x: Value) -> list[Value]:
    """Both factors in one matrix, and for each step the row that was swapped in."""
    require_real(x)
    rows, columns, count = row_indices(b, x), b.iota(b.dim(x, -1)), _shorter_side(b, x)

    def clear_column(b: Builder, step: Value, x: Value, swaps: Value) -> list[Value]:
        sizes = b.where(b.GREATER_EQUAL(rows, step), b.ABS(column_at(b, x, step)), -1)
        largest = b.ARG_MAX(sizes, x.rank - 2, output_type=I32)
        is_largest = b.EQUAL(rows, b.expand(largest, -1))
        row = _column_sums(b, b.where(is_largest, x, 0))
        x = b.where(b.EQUAL(rows, step), row, b.where(is_largest, row_at(b, x, step), x))
        pivot, is_below = column_at(b, row, step), b.GREATER(rows, step)
        factors = b.DIV(column_at(b, x, step), b.where(b.EQUAL(pivot, 0), 1, pivot))
        rest = b.SUB(x, b.MUL(factors, b.where(b.GREATER(columns, step), row, 0)))
        x = b.where(is_below, b.where(b.EQUAL(columns, step), factors, rest), x)
        return [x, b.where(b.EQUAL(b.iota(count), step), largest, swaps)]

    return repeat(b, count, clear_column, [x, b.fill([*b.dims(x)[:-2], count], 0, I32)])


def _reflected(b: Builder, x: Value, normal: Value, scale: Value) -> Value:
    return b.SUB(x, b.MUL(normal, b.MUL(scale, _column_sums(b, b.MUL(normal, x)))))


def householder_qr(b: Builder, x: Value) -> list[Value]:
    """R, with the normal of each reflection below its diagonal, and the reflections' scales."""
    require_real(x)
    rows, columns, count = row_indices(b, x), b.iota(b.dim(x, -1)), _shorter_side(b, x)

    def clear_column(b: Builder, step: Value, x: Value, scales: Value) -> list[Value]:
        column, is_top = column_at(b, x, step), b.EQUAL(rows, step)
        top, below = row_at(b, column, step), b.where(b.GREATER(rows, step), column, 0)
        excess = _column_sums(b, b.SQUARE(below))
        is_clear, norm = b.EQUAL(excess, 0), b.SQRT(b.ADD(b.SQUARE(top), excess))
        image = b.where(is_clear, top, b.where(b.LESS(top, 0), norm, b.NEG(norm)))
        scale = b.where(is_clear, 0, b.DIV(b.SUB(image, top), image))
        normal = b.where(is_top, 1, b.DIV(below, b.where(is_clear, 1, b.SUB(top, image))))
        stored = b.where(is_top, image, b.where(b.LESS(rows, step), column, normal))
        x = b.where(b.GREATER(columns, step), _reflected(b, x, normal, scale), x)
        return [
            b.where(b.EQUAL(columns, step), stored, x),
            b.where(b.EQUAL(b.iota(count), step), b.squeeze(scale, -1), scales),
        ]

    return repeat(b, count, clear_column, [x, b.fill([*b.dims(x)[:-2], count], 0, x.dtype)])


def householder_product(b: Builder, normals: Value, scales: Value, width: Size) -> Value:
    """The first columns of the Q that `householder_qr` describes."""
    require_real(normals)
    rows, count = row_indices(b, normals), b.dim(scales, -1)

    def reflect(b: Builder, step: Value, q: Value) -> list[Value]:
        at = b.SUB(b.SUB(count, 1), step)
        top = b.cast(b.EQUAL(rows, at), q.dtype)
        normal = b.where(b.GREATER(rows, at), column_at(b, normals, at), top)
        return [_reflected(b, q, normal, column_at(b, b.expand(scales, -2), at))]

    start = b.cast(b.EQUAL(rows, b.iota(width)), normals.dtype)
    return repeat(b, count, reflect, [b.broadcast_to(start, [*b.dims(normals)[:-1], width])])[0]


def _jacobi(b: Builder, x: Value, *, is_symmetric: bool) -> list[Value]:
    """Rotate pairs of columns until they are orthogonal, or a symmetric matrix is diagonal.

    Each round turns disjoint pairs at once. Gives the result, and the product of the rotations.
    Columns are kept as rows meanwhile, which LiteRT gathers much faster.
    """
    require_real(x)
    *batch, _, size = b.dims(x)
    rows, axis = b.iota(size), x.rank - 2

    def turn(b: Builder, step: Value, x: Value, vectors: Value) -> list[Value]:
        partners = b.FLOOR_MOD(b.SUB(step, rows), size)

        def across(y: Value) -> Value:
            return b.GATHER(y, partners, axis=axis)

        if is_symmetric:
            flat, starts = b.reshape(x, [*batch, b.product([size, size])]), b.MUL(rows, size)
            own, shared = (b.GATHER(flat, b.ADD(starts, at), axis=axis) for at in (rows, partners))
        else:
            own, shared = (b.SUM(b.MUL(x, y), [axis + 1]) for y in (x, across(x)))
        gap = b.SUB(across(own), own)
        order = b.cast(b.SIGN(b.SUB(partners, rows)), x.dtype)
        side = b.where(b.EQUAL(gap, 0), order, b.SIGN(gap))
        twice = b.MUL(b.ADD(shared, across(shared)), side)
        angle = b.expand(b.MUL(b.ATAN2(twice, b.ABS(gap)), 0.5), -1)
        cosine, sine = b.COS(angle), b.SIN(angle)

        def turned(y: Value) -> Value:
            return b.SUB(b.MUL(y, cosine), b.MUL(across(y), sine))

        return [turned(flip(b, turned(x))) if is_symmetric else turned(x), turned(vectors)]

    start = [flip(b, x), b.broadcast_to(identity(b, size, x), [*batch, size, size])]
    return [flip(b, each) for each in repeat(b, b.product([size, _SWEEPS]), turn, start)]


def _by_descending(b: Builder, keys: Value, *matrices: Value) -> list[Value]:
    """A row of keys as a sorted vector, and the columns of the matrices in that order."""
    values, order = b.emit_all("TOPK_V2", b.squeeze(keys, -2), b.dim(keys, -1))
    rank = keys.rank
    return [values, *(b.GATHER(x, order, axis=rank - 1, batch_dims=rank - 2) for x in matrices)]


def from_lower_triangle(b: Builder, x: Value) -> Value:
    """The symmetric matrices that have it."""
    require_real(x)
    return b.where(b.LESS(row_indices(b, x), b.iota(b.dim(x, -1))), flip(b, x), x)


def symmetric_eigen(b: Builder, x: Value) -> list[Value]:
    """From the lower triangle: the eigenvalues in ascending order, and the vectors as columns."""
    reduced, vectors = _jacobi(b, from_lower_triangle(b, x), is_symmetric=True)
    negated, vectors = _by_descending(b, b.NEG(diagonal(b, reduced)), vectors)
    return [b.NEG(negated), vectors]


def singular_values(b: Builder, x: Value, *, is_full: bool) -> list[Value]:
    """The values in descending order, U and V."""
    require_real(x)
    rows, columns = x.shape[-2:]
    # The work grows with the square of the columns. A dynamic size is taken for the larger.
    if isinstance(rows, int) and (not isinstance(columns, int) or rows < columns):
        values, right, left = singular_values(b, flip(b, x), is_full=is_full)
        return [values, left, right]
    scale, count = unit_scale(b, x), _shorter_side(b, x)
    scaled, right = _jacobi(b, b.DIV(x, scale), is_symmetric=False)
    norms = b.MUL(b.SQRT(_column_sums(b, b.SQUARE(scaled))), scale)
    values, scaled, right = _by_descending(b, norms, scaled, right)
    # A QR normalizes the columns, and also completes them where they are zero or too few.
    packed, scales = householder_qr(b, scaled)
    left = householder_product(b, packed, scales, b.dim(x, -2) if is_full else count)
    right = b.where(b.LESS(diagonal(b, packed), 0), b.NEG(right), right)
    return [b.slice(values, -1, 0, count), left, right if is_full else b.slice(right, -1, 0, count)]


def warn_of_signs(b: Builder, judge: str) -> None:
    b.program.warn(
        "Eigenvectors and singular vectors are not unique, "
        f"so their signs may differ from {judge}'s."
    )
