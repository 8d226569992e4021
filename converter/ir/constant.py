"""Constant data that is lazy, so that weights are computed one at a time as they are written."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from converter.ir.types import STRING, Array, DType

# Up to this many elements, data is computed at once and kept. It is then known by its content.
SMALL = 256
# A derivation with more steps is computed and kept, which bounds both recursion and repeated work.
_MOST_STEPS = 48
# Up to this many elements, data is kept once it is loaded. Rules and folds reread such vectors.
_MOST_KEPT = 4096
# Not a power of two, whose strides would all map to the same cache sets.
_BAND_ROWS = 72
_BAND_BYTES = 2**16
_RESHAPE, _TRANSPOSE = "reshape", "transpose"


@dataclass(eq=False, repr=False, slots=True)
class Constant:
    """An array that can be made on demand. Constants with equal keys hold equal data."""

    key: Hashable
    dtype: DType
    shape: tuple[int, ...]
    compute: Callable[[], Array]
    parents: Sequence[Constant] = ()
    # Yields the bytes of the array in pieces, where that takes less memory.
    stream: Callable[[], Iterator[bytes | memoryview]] | None = None
    _kept: Array | None = None
    # For a constant that only rearranges its parent: how, and with which sizes or axes.
    _view: tuple[str, tuple[int, ...]] | None = None
    _steps: int = 1

    @classmethod
    def of(cls, data: Array) -> Constant:
        array = np.asarray(data, order="C")
        if array.dtype == STRING:
            content: Hashable = tuple(array.flat)
        elif array.size <= SMALL:
            content = array.tobytes()
        else:
            # Loading OpenSSL takes time and memory, and most weights come from files.
            import hashlib

            content = hashlib.sha256(array.data).digest()
        return cls((array.dtype, array.shape, content), array.dtype, array.shape, lambda: array)

    @classmethod
    def derived(
        cls,
        step: Hashable,
        parents: Sequence[Constant],
        dtype: DType,
        shape: Sequence[int],
        compute: Callable[..., Array],
    ) -> Constant:
        """`compute(*the parents' arrays)`. Equal values of `step` must mean equal functions."""

        def load() -> Array:
            return compute(*(parent.load() for parent in parents))

        key = (step, *(parent.key for parent in parents))
        steps = 1 + sum(parent._steps for parent in parents)
        if math.prod(shape) <= SMALL or steps > _MOST_STEPS:
            return cls.of(load())
        return cls(key, dtype, tuple(shape), load, parents, _steps=steps)

    def reshaped(self, shape: Sequence[int]) -> Constant:
        """The same elements in another shape, which can still be streamed."""
        source = self.parents[0] if self._view and self._view[0] == _RESHAPE else self
        sizes = tuple(shape)
        if sizes == source.shape:
            return source
        lazy = Constant.derived(
            (_RESHAPE, sizes), [source], self.dtype, sizes, lambda x: x.reshape(sizes)
        )
        if lazy.parents:
            lazy._view, lazy.stream = (_RESHAPE, sizes), source.chunks
        return lazy

    def transposed(self, order: Sequence[int]) -> Constant:
        """Transposes that undo one another give back the same key, so tied weights stay tied."""
        source, axes = self, tuple(axis % len(order) for axis in order)
        if self._view and self._view[0] == _TRANSPOSE:
            source, axes = self.parents[0], tuple(self._view[1][axis] for axis in axes)
        sizes = [source.shape[axis] for axis in axes]
        moved = [axis for axis in axes if source.shape[axis] != 1]
        if moved == sorted(moved):
            return source.reshaped(sizes)
        lazy = Constant.derived(
            (_TRANSPOSE, axes), [source], self.dtype, sizes, lambda x: x.transpose(axes)
        )
        if lazy.parents:
            lazy._view = (_TRANSPOSE, axes)
        return lazy

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * int(self.dtype.itemsize)

    def load(self) -> Array:
        """The array, which callers must not change. A large one is computed anew on each call."""
        array = self.compute() if self._kept is None else self._kept
        if self._kept is None and array.size <= _MOST_KEPT:
            # A copy, since a view would keep all of a large parent in memory.
            array = self._kept = array.copy()
        return array

    def chunks(self) -> Iterator[bytes | memoryview]:
        """The bytes of a numeric constant, in row-major order."""
        if self.stream:
            return self.stream()
        return (band.reshape(-1).view(np.uint8).data for band in _contiguous_bands(self.load()))


def _contiguous_bands(array: Array) -> Iterator[Array]:
    """The array in row-major pieces, without a second copy of the whole."""
    if array.flags.c_contiguous:
        yield array
        return
    rows = max(_BAND_ROWS, _BAND_BYTES // array[:1].nbytes)
    for start in range(0, len(array), rows):
        # Gathering a band in its own order first lets it be transposed within the cache.
        yield np.ascontiguousarray(array[start : start + rows].copy("K"))
