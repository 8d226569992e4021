"""Lowerings of the ops that compute on, and move, the elements of tensors."""

from converter.frontends.tensorflow.lowering.tensors import (  # noqa: F401
    bitwise,
    casts,
    elementwise,
    gather,
    layout,
    philox,
    ragged,
    random,
    reductions,
    segments,
    shapes,
    slicing,
    sorting,
    sparse,
    special,
    transcendental,
)
