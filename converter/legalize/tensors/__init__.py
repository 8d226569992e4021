"""Lowerings of the ops that compute on, and move, the elements of tensors."""

from converter.legalize.tensors import elementwise, gather, reductions, shapes, slicing

__all__ = ["elementwise", "gather", "reductions", "shapes", "slicing"]
