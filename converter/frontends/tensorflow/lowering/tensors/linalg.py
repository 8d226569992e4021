"""Matrix products and linear algebra."""

from __future__ import annotations

from converter.compose import linalg
from converter.compose.complexes import conjugate
from converter.compose.einsum import einsum
from converter.compose.matmul import matmul
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.ir import DType, Value
from converter.rewrite.builder import Builder


@lowers("MatMul", "SparseMatMul", ignores="grad_a grad_b a_is_sparse b_is_sparse")
def mat_mul(b: Builder, x: Value, y: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    return matmul(b, x, y, transpose_a, transpose_b)


@lowers("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", ignores="grad_x grad_y")
def batch_mat_mul(
    b: Builder, x: Value, y: Value, *, adj_x: bool, adj_y: bool, Tout: DType | None = None
) -> Value:
    if Tout is not None:
        x, y = b.cast(x, Tout), b.cast(y, Tout)
    x, y = conjugate(b, x) if adj_x else x, conjugate(b, y) if adj_y else y
    return matmul(b, x, y, adj_x, adj_y)


_LIMITS = "Real operands. A singular matrix gives arbitrary numbers rather than an error."
lowers("Einsum", "XlaEinsum")(einsum)
lowers("MatrixBandPart")(linalg.band_part)
lowers("MatrixSolve", limits=_LIMITS)(linalg.solve)
lowers("MatrixInverse", limits=_LIMITS)(linalg.inverse)
lowers("MatrixTriangularSolve", limits=_LIMITS)(linalg.triangular_solve)
lowers("MatrixDeterminant", limits="Real operands.")(linalg.determinant)
lowers("LogMatrixDeterminant", limits="Real operands.")(linalg.log_determinant)
lowers("Cholesky", limits="Real operands.")(linalg.cholesky)


@lowers("Cross")
def cross(b: Builder, x: Value, y: Value) -> Value:
    def turned(vectors: Value, by: int) -> Value:
        return b.GATHER(vectors, [(at + by) % 3 for at in range(3)], axis=vectors.rank - 1)

    return b.SUB(b.MUL(turned(x, 1), turned(y, 2)), b.MUL(turned(x, 2), turned(y, 1)))
