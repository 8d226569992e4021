"""Lowerings of the ops that compute on, and move, the elements of tensors."""

from converter.frontends.tensorflow.lowering.tensors import (  # noqa: F401
    casts,
    counting,
    diagonals,
    elementwise,
    factorizations,
    functions,
    gather,
    layout,
    linalg,
    philox,
    ragged,
    random,
    reductions,
    segments,
    shapes,
    slicing,
    sorting,
    sparse,
    sparse_merging,
)
