"""Multiplying by the same weights again and again.

BLAS copies both matrices into its own layout on every call, which for a few rows costs more than
the product. OpenBLAS skips that for small products, so weights are cut into narrow panels once.
"""

from __future__ import annotations

import numpy as np

from converter.ir import Array

# The most multiplications that OpenBLAS takes for a small product.
_SMALL_PRODUCT = 10**6
# With fewer rows at a time, a small product is no gain.
_LEAST_ROWS = 8
# With more rows than this, the copies that BLAS makes of large weights hardly count.
_FEW_ROWS = 256
# Weights beyond any cache, such as a language model's head, are not worth a second copy.
_HUGE = 2**24


class Matrix:
    """Weights with a row for each input and a column for each output, used as they lie."""

    def __init__(self, weights: Array) -> None:
        self.depth, self.width = weights.shape
        self._weights = weights

    def multiply(self, rows: Array, out: Array | None = None) -> Array:
        result: Array = np.matmul(rows, self._weights, out=out)
        return result


class _Panels(Matrix):
    def __init__(self, weights: Array, panel: int) -> None:
        self.depth, self.width = weights.shape
        self._step = _SMALL_PRODUCT // (self.depth * panel)
        self._weights = np.zeros((-(-self.width // panel), 1, self.depth, panel), weights.dtype)
        for (target,), start in zip(self._weights, range(0, self.width, panel), strict=True):
            target[:, : self.width - start] = weights[:, start : start + panel]

    def multiply(self, rows: Array, out: Array | None = None) -> Array:
        panels, _, _, panel = self._weights.shape
        if panels * panel == self.width:
            return self._multiply(rows, out)
        result = np.empty((len(rows), self.width), rows.dtype) if out is None else out
        result[...] = self._multiply(rows, None)[:, : self.width]
        return result

    def _multiply(self, rows: Array, out: Array | None) -> Array:
        """With the columns of zeros that fill the last panel."""
        panels, _, depth, panel = self._weights.shape
        result = np.empty((len(rows), panels * panel), rows.dtype) if out is None else out
        rest = len(rows) % self._step
        for start, stop, step in ((0, rest, rest), (rest, len(rows), self._step)):
            if start < stop:
                target = result[start:stop].reshape(-1, step, panels, panel).transpose(2, 0, 1, 3)
                np.matmul(rows[start:stop].reshape(-1, step, depth), self._weights, out=target)
        return result


def packed_matrix(weights: Array, rows: int | None) -> Matrix:
    """The fastest layout for this many rows, which may be unknown. It takes any number."""
    depth, width = weights.shape
    if rows == 1 or not weights.size or (weights.size > _HUGE and (rows or 0) >= 4 * _LEAST_ROWS):
        return Matrix(weights)
    if 2 * _LEAST_ROWS * weights.size <= _SMALL_PRODUCT:
        return _Panels(weights, width)
    panel = 64 if width % 64 != 32 and 2 * _LEAST_ROWS * depth * 64 <= _SMALL_PRODUCT else 32
    if (rows or 0) <= _FEW_ROWS and _LEAST_ROWS * depth * panel <= _SMALL_PRODUCT:
        return _Panels(weights, panel)
    return Matrix(np.ascontiguousarray(weights))
