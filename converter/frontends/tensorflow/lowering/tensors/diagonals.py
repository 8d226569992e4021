"""Diagonals of matrices. Diagonal d holds the cells whose column less their row is d."""

from __future__ import annotations

from typing import NamedTuple

from converter.compose.elementwise import is_within, zero
from converter.compose.layout import flatten, never_empty
from converter.compose.linalg import diagonal_of_cells
from converter.compose.sizes import as_size
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import Value
from converter.rewrite.builder import Builder, Size
from converter.rewrite.emitter import Operand

_CONSTANT_K = "`k` must be constant."


class _Band(NamedTuple):
    """Diagonals, as TensorFlow packs them: a row for each, the highest first."""

    lowest: int
    highest: int
    # Where a short diagonal sits in its row: above the main diagonal, then below it.
    align: str

    @classmethod
    def of(cls, k: Value | None, align: str) -> _Band:
        limits = [0] if k is None else k.ints("the diagonals' offset k")
        if len(limits) not in (1, 2) or limits[0] > limits[-1]:
            raise ConverterError(f"{limits} is no range of diagonals")
        return cls(limits[0], limits[-1], align)

    @property
    def width(self) -> int:
        return self.highest - self.lowest + 1

    def longest(self, b: Builder, rows: Size, columns: Size) -> Size:
        nearest = min(max(self.lowest, 0), self.highest)
        return as_size(b, _length(b, b.const(nearest), rows, columns))

    def indent(self, b: Builder, diagonals: Value, rows: Size, columns: Size) -> Value:
        """The padding before each of these diagonals in its row."""
        slack = b.SUB(self.longest(b, rows, columns), _length(b, diagonals, rows, columns))
        above, below = (slack if side == "RIGHT" else 0 for side in self.align.split("_"))
        return b.where(b.GREATER(diagonals, 0), b.const(above), below)

    def unpack(self, b: Builder, packed: Value, rows: Size, columns: Size, rest: Operand) -> Value:
        """Matrices with these diagonals, and `rest` elsewhere."""
        longest, diagonals = b.dim(packed, -1), diagonal_of_cells(b, rows, columns)
        along = b.SUB(b.iota(columns), b.MAXIMUM(diagonals, 0))
        if self.width > 1:
            packed = _merge_last_two(b, packed)
            along = b.ADD(along, self.indent(b, diagonals, rows, columns))
        row = b.SUB(self.highest, diagonals)
        return _pick(
            b, packed, b.ADD(b.MUL(row, longest), along), is_within(b, row, self.width), rest
        )


def _length(b: Builder, diagonals: Value, rows: Size, columns: Size) -> Value:
    return b.MINIMUM(b.ADD(b.MINIMUM(diagonals, 0), rows), b.SUB(columns, b.MAXIMUM(diagonals, 0)))


def _merge_last_two(b: Builder, x: Value) -> Value:
    return b.reshape(x, [*b.dims(x)[:-2], b.product(b.dims(x)[-2:])])


def _pick(b: Builder, x: Value, indices: Value, is_wanted: Value, rest: Operand) -> Value:
    picked = b.GATHER(never_empty(b, x, -1), b.where(is_wanted, indices, 0), axis=x.rank - 1)
    return b.where(is_wanted, picked, rest)


@lowers("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3", limits=_CONSTANT_K)
def matrix_diag(
    b: Builder,
    packed: Value,
    k: Value | None = None,
    rows: Value | None = None,
    columns: Value | None = None,
    padding: Value | None = None,
    *,
    align: str = "LEFT_LEFT",
) -> Value:
    band, longest = _Band.of(k, align), b.dim(packed, -1)
    stated = [b.const(-1) if size is None else size for size in (rows, columns)]
    fewest = b.SUB(longest, min(band.highest, 0)), b.ADD(longest, max(band.lowest, 0))
    is_square = b.LESS(b.MAXIMUM(*stated), 0)
    height, width = (
        as_size(b, b.where(is_square, b.MAXIMUM(*fewest), b.MAXIMUM(size, least)))
        for size, least in zip(stated, fewest, strict=True)
    )
    return band.unpack(b, packed, height, width, padding or zero(packed.dtype))


@lowers("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3", limits=_CONSTANT_K)
def matrix_set_diag(
    b: Builder, x: Value, packed: Value, k: Value | None = None, *, align: str = "LEFT_LEFT"
) -> Value:
    return _Band.of(k, align).unpack(b, packed, b.dim(x, -2), b.dim(x, -1), x)


@lowers("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3", limits=_CONSTANT_K)
def matrix_diag_part(
    b: Builder,
    x: Value,
    k: Value | None = None,
    padding: Value | None = None,
    *,
    align: str = "LEFT_LEFT",
) -> Value:
    band, rows, columns = _Band.of(k, align), b.dim(x, -2), b.dim(x, -1)
    diagonals = b.const(band.highest)
    if band.width > 1:
        diagonals = b.SUB(diagonals, b.expand(b.iota(band.width), 1))
    along = b.SUB(b.iota(band.longest(b, rows, columns)), band.indent(b, diagonals, rows, columns))
    row, column = b.SUB(along, b.MINIMUM(diagonals, 0)), b.ADD(along, b.MAXIMUM(diagonals, 0))
    cells, flat = b.ADD(b.MUL(row, columns), column), _merge_last_two(b, x)
    if band.width == 1:
        return b.GATHER(flat, cells, axis=flat.rank - 1)
    is_cell = is_within(b, along, _length(b, diagonals, rows, columns))
    return _pick(b, flat, cells, is_cell, padding or zero(x.dtype))


@lowers("Diag")
def diag(b: Builder, x: Value) -> Value:
    return b.reshape(matrix_diag(b, flatten(b, x)), b.dims(x) * 2)


@lowers("DiagPart")
def diag_part(b: Builder, x: Value) -> Value:
    sizes = b.dims(x)[: x.rank // 2]
    return b.reshape(matrix_diag_part(b, b.reshape(x, [b.product(sizes)] * 2)), sizes)


@lowers("TridiagonalMatMul")
def tridiagonal_product(b: Builder, above: Value, main: Value, below: Value, x: Value) -> Value:
    """Each row of the result mixes the same row of `x` with its two neighbours."""
    above, main, below = (b.move_axis(diagonal, -1, -2) for diagonal in (above, main, below))
    edge = b.fill_like(b.slice(x, -2, 0, 1), 0)
    from_next = b.MUL(b.slice(above, -2, 0, -1), b.slice(x, -2, 1, None))
    from_last = b.MUL(b.slice(below, -2, 1, None), b.slice(x, -2, 0, -1))
    mixed = b.ADD(b.concat([from_next, edge], -2), b.concat([edge, from_last], -2))
    return b.ADD(b.MUL(main, x), mixed)
