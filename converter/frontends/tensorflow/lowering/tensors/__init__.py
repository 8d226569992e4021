"""Lowerings of the ops that compute on, and move, the elements of tensors."""
