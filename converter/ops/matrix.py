"""Multiplying by the same weights again and again.

BLAS copies both matrices into its own layout on every call, which for a few rows costs more than
the product. With AVX-512, OpenBLAS skips that for small products, so weights are cut into narrow
panels once.
"""

from __future__ import annotations

import functools
import math
from typing import Any, Literal

import numpy as np

from converter.ir import Array
from converter.ir.types import F32, U8

_WITH_SMALL_PRODUCTS = ("SkylakeX", "Cooperlake", "SapphireRapids")
# The most multiplications that OpenBLAS takes for a small product.
_SMALL_PRODUCT = 10**6
# The part of the result that its kernel holds in registers.
TILE_ROWS, _TILE_COLUMNS = 6, 64
# With so few rows, fetching the weights takes most of the time, and shallow panels fetch faster.
_FEW_ROWS = 64
_SHALLOW_PANEL, _DEEP_PANEL = 384 * _TILE_COLUMNS, 1152 * _TILE_COLUMNS
# With more rows, BLAS's copies hardly count, and panels gain only if all of them stay in the cache.
_MANY_ROWS = 300
_CACHED = 2**18
# Weights beyond any cache, such as a language model's head, are not worth a second copy.
_HUGE = 2**24
_CACHE_LINE = 64


class Matrix:
    """Weights with a row for each input and a column for each output, used as they lie."""

    def __init__(self, weights: Array) -> None:
        self.depth, self.width = weights.shape
        self._weights = weights

    def multiply(self, rows: Array, out: Array | None = None) -> Array:
        """`rows` may be a stack of matrices."""
        result: Array = np.matmul(rows, self._weights, out=out)
        return result


class PackedMatrix(Matrix):
    """Takes the fastest layout for as many rows as it is first given. It then takes any number."""

    def __init__(self, weights: Array) -> None:
        self.depth, self.width = weights.shape
        self._matrix, self._is_packed = Matrix(weights), False

    def multiply(self, rows: Array, out: Array | None = None) -> Array:
        if not self._is_packed:
            self._matrix, self._is_packed = _packed(self._matrix._weights, rows), True
        return self._matrix.multiply(rows, out)


class Panels(Matrix):
    """Cut across the outputs, and across the inputs too where a panel would exceed `most`."""

    def __init__(self, weights: Array, most: int) -> None:
        self.depth, self.width = weights.shape
        is_narrow = self.width % _TILE_COLUMNS and self.width < 3 * _TILE_COLUMNS
        panel = self.width if is_narrow else _TILE_COLUMNS
        self._slice = math.ceil(self.depth / math.ceil(self.depth * panel / most))
        self._step = _SMALL_PRODUCT // (self._slice * panel) // TILE_ROWS * TILE_ROWS
        self._whole = self.width // panel * panel
        slices = np.split(weights, range(self._slice, self.depth, self._slice))
        self._panels = [_cut(each[:, : self._whole], panel) for each in slices]
        rest = self.width - self._whole
        self._last = Panels(weights[:, self._whole :], most) if rest else None

    def multiply(self, rows: Array, out: Array | None = None) -> Array:
        result = np.empty((*rows.shape[:-1], self.width), rows.dtype) if out is None else out
        if len(self._panels) == 1 and not self._last:
            return self._multiply(rows, self._panels[0], result)
        total = result[..., : self._whole]
        self._multiply(rows[..., : self._slice], self._panels[0], total)
        for number, panels in enumerate(self._panels[1:], 1):
            part = rows[..., number * self._slice : (number + 1) * self._slice]
            total += self._multiply(part, panels, np.empty(total.shape, total.dtype))
        if self._last:
            self._last.multiply(rows, result[..., self._whole :])
        return result

    def _multiply(self, rows: Array, panels: Array, out: Array) -> Array:
        source, target = (rows, out) if rows.ndim == 3 else (rows[None], out[None])
        (stack, count, depth), (number, *_, panel) = source.shape, panels.shape
        # In the order of the result's memory, each few rows meet all panels. In C's, the reverse.
        order: Literal["C", "K"] = "K" if stack * count > _MANY_ROWS else "C"
        rest = count % self._step
        for start, stop, step in ((0, rest, rest), (rest, count, self._step)):
            if stack and start < stop:
                tiles = target[:, start:stop].reshape(stack, -1, step, number, panel)
                bands = source[:, start:stop].reshape(stack, -1, step, depth)
                np.matmul(bands, panels, out=tiles.transpose(3, 0, 1, 2, 4), order=order)
        return out


def has_small_products() -> bool:
    return any(each.architecture in _WITH_SMALL_PRODUCTS for each in _openblas())


@functools.cache
def _openblas() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(internal_api="openblas").lib_controllers)


def _packed(weights: Array, rows: Array) -> Matrix:
    count = math.prod(rows.shape[:-1])
    if count <= 1 or not weights.size or weights.dtype != F32:
        return Matrix(weights)
    if has_small_products():
        if count <= _FEW_ROWS:
            return Panels(weights, _SHALLOW_PANEL)
        # Only large products are shared among threads.
        is_alone = all(each.num_threads == 1 for each in _openblas())
        is_light = weights.size <= (_CACHED if is_alone else _CACHED // 4)
        if rows.ndim > 2 or is_light or (is_alone and count <= _MANY_ROWS):
            return Panels(weights, _DEEP_PANEL)
    return Matrix(weights if weights.size > _HUGE else np.ascontiguousarray(weights))


def _cut(weights: Array, panel: int) -> Array:
    """With the axes (panels, 1, 1, inputs, outputs), and no load across two cache lines."""
    memory = np.empty(weights.nbytes + _CACHE_LINE, U8)
    aligned = memory[-memory.ctypes.data % _CACHE_LINE :][: weights.nbytes]
    panels = aligned.view(weights.dtype).reshape(-1, 1, 1, len(weights), panel)
    panels[:, 0, 0] = weights.reshape(len(weights), -1, panel).swapaxes(0, 1)
    return panels
