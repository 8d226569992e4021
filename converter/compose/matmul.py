"""Matrix products. Constant weights make a FULLY_CONNECTED, and the rest a BATCH_MATMUL."""

from __future__ import annotations

from converter.compose.complexes import join_complex
from converter.ir import Value
from converter.rewrite.builder import Builder


def flip(b: Builder, matrices: Value, wanted: bool = True) -> Value:
    """Swap the last two axes."""
    return b.move_axis(matrices, -1, -2) if wanted else matrices


def is_weights(value: Value) -> bool:
    return value.constant is not None and value.dtype.kind == "f" and value.type.size != 0


def dense(b: Builder, x: Value, weights: Value) -> Value:
    """Contract the last axis of `x` with weights of shape [out, in]."""
    return b.FULLY_CONNECTED(x, weights, None, keep_num_dims=True)


def matmul(b: Builder, x: Value, y: Value, flip_x: bool = False, flip_y: bool = False) -> Value:
    """The product of two stacks of matrices, of which either may be transposed first."""
    if x.dtype.kind == "c":
        return _complex_matmul(b, x, y, flip_x, flip_y)
    if _is_one_weight_matrix(y, x):
        return dense(b, flip(b, x, flip_x), flip(b, b.squeeze(y, *range(y.rank - 2)), not flip_y))
    if _is_one_weight_matrix(x, y):
        return flip(b, matmul(b, y, x, not flip_y, not flip_x))
    return b.BATCH_MATMUL(x, y, adj_x=flip_x, adj_y=flip_y)


def _is_one_weight_matrix(value: Value, other: Value) -> bool:
    if not is_weights(value) or value.rank < 2:
        return False
    return value.rank == 2 or (value.rank <= other.rank and set(value.shape[:-2]) == {1})


def _complex_matmul(b: Builder, x: Value, y: Value, flip_x: bool, flip_y: bool) -> Value:
    (real, mixed), (other_mixed, imaginary) = (
        [matmul(b, left, right, flip_x, flip_y) for right in (b.REAL(y), b.IMAG(y))]
        for left in (b.REAL(x), b.IMAG(x))
    )
    return b.cast(join_complex(b, b.SUB(real, imaginary), b.ADD(mixed, other_mixed)), x.dtype)
