"""Constant data as a recipe, so that weights are computed one at a time as they are written."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from converter.ir.types import STRING, Array, DType

# Up to this many elements, data is computed at once and kept. It is then known by its content.
SMALL = 256
# A recipe with more steps is computed and kept, which bounds both recursion and repeated work.
_MOST_STEPS = 48

Chunks = Callable[[], Iterator[bytes | memoryview]]


class Constant:
    """An array that can be made on demand. Constants with equal keys hold equal data."""

    __slots__ = ("_load", "_steps", "_stream", "dtype", "key", "parents", "shape")

    def __init__(
        self,
        key: Hashable,
        dtype: DType,
        shape: Sequence[int],
        load: Callable[[], Array],
        *,
        parents: Sequence[Constant] = (),
        stream: Chunks | None = None,
    ) -> None:
        """`stream` yields the bytes of `load()` in pieces, where that takes less memory."""
        self.key = key
        self.dtype = dtype
        self.shape = tuple(shape)
        self.parents = tuple(parents)
        self._load = load
        self._stream = stream
        self._steps: int = 1 + sum(parent._steps for parent in parents)

    @classmethod
    def of(cls, data: Array) -> Constant:
        array = np.asarray(data, order="C")
        if array.dtype == STRING:
            content: Hashable = tuple(array.flat)
        elif array.size <= SMALL:
            content = array.tobytes()
        else:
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
        recipe = cls(key, dtype, shape, load, parents=parents)
        is_cheap = recipe.size <= SMALL or recipe._steps > _MOST_STEPS
        return cls.of(load()) if is_cheap else recipe

    def reshaped(self, shape: Sequence[int]) -> Constant:
        """The same elements in another shape, which can still be streamed."""
        sizes = tuple(shape)
        if sizes == self.shape:
            return self
        recipe = Constant.derived(sizes, [self], self.dtype, sizes, lambda x: x.reshape(sizes))
        recipe._stream = self._stream if recipe.parents else None
        return recipe

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * int(self.dtype.itemsize)

    def load(self) -> Array:
        """The array, which callers must not change. A large one is computed anew on each call."""
        return self._load()

    def chunks(self) -> Iterator[bytes | memoryview]:
        """The bytes of a numeric constant, in row-major order."""
        if self._stream:
            return self._stream()
        return iter([np.ascontiguousarray(self.load()).reshape(-1).view(np.uint8).data])
