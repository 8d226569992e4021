"""Splitting the user's arrays into calls, by the shapes of a model's inputs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from converter.errors import ConverterError, listing
from converter.ir import Array, Sym, Type
from converter.samples.casting import type_given_as
from converter.samples.stored import StoredArray

Shape: TypeAlias = tuple[int, ...]

# A batch above the first size is cut into calls of the second, which bounds what running takes.
_MOST_BATCH_BYTES = 2**22
_PART_BYTES = 2**18


class _Stack(NamedTuple):
    """An array seen as one input's values for so many calls."""

    array: Array | StoredArray
    calls: int
    shape: Shape

    def take(self, start: int, stop: int) -> Array:
        size = math.prod(self.shape)
        if isinstance(self.array, StoredArray):
            elements = self.array.elements(start * size, stop * size)
        else:
            elements = self.array.reshape(-1)[start * size : stop * size]
        return elements.reshape((stop - start, *self.shape))

    def __call__(self, number: int) -> Array:
        return self.take(number, number + 1)[0, ...]

    @property
    def rows(self) -> _Stack:
        """Of a stack of one batch."""
        return _Stack(self.array, self.shape[0], self.shape[1:])


def calls_in(
    arrays: Mapping[str, Array | StoredArray], inputs: Mapping[str, Type], *, cuts_batches: bool
) -> Iterator[dict[str, Array]]:
    """The arrays hold one call, or many along their first axis. A scalar serves every call."""
    inputs = {key: type_given_as(type, arrays[key].dtype) for key, type in inputs.items()}
    stacks = {key: _stacked(key, array, inputs[key]) for key, array in arrays.items()}
    scalars = {key: stacks.pop(key)(0) for key, array in arrays.items() if not array.shape}
    batches = {key: stack.rows for key, stack in stacks.items() if _is_batch(stack, inputs[key])}
    count = max((stack.calls for stack in stacks.values()), default=1)
    if count > 1:
        # Beside an input with many samples, a batch holds one row for each.
        stacks |= {key: rows._replace(shape=(1, *rows.shape)) for key, rows in batches.items()}
    if len({stack.calls for stack in stacks.values()}) > 1:
        each = listing(f"{key} has {stack.calls}" for key, stack in stacks.items())
        raise ConverterError(f"its inputs differ in their number of samples: {each}")
    if batches and not any(rows.calls for rows in batches.values()):
        return
    if cuts_batches and count == 1 and (parts := _parts(batches)):
        whole = scalars | {key: stack(0) for key, stack in stacks.items() if key not in batches}
        for start in parts:
            stop = min(start + parts.step, parts.stop)
            yield whole | {key: rows.take(start, stop) for key, rows in batches.items()}
    else:
        yield from (scalars | {key: x(at) for key, x in stacks.items()} for at in range(count))


def fits(shape: Shape, type: Type) -> bool:
    return type.admits(Type(type.dtype, shape))


def _stacked(key: str, array: Array | StoredArray, type: Type) -> _Stack:
    """People leave out axes of size 1: the batch, and the one channel or feature."""
    if not isinstance(array, StoredArray):
        array = array if array.flags.c_contiguous else array.copy()
    given, rows = array.shape, type.sizes[0] if type.sizes else 0
    has_one_channel = type.sizes and type.sizes[-1] == 1
    for shape in [given, (*given, 1)] if has_one_channel else [given]:
        if fits(shape, type):
            return _Stack(array, 1, shape)
        if shape and fits(shape[1:], type):
            return _Stack(array, shape[0], shape[1:])
        if shape and rows > 0 and fits((rows, *shape[1:]), type) and not shape[0] % rows:
            return _Stack(array, shape[0] // rows, (rows, *shape[1:]))
        if fits((1, *shape), type):
            return _Stack(array, 1, (1, *shape))
    raise ConverterError(
        f"the input {key} has the shape {list(given)}, but must be {type}, "
        "or many such along the first axis"
    )


def _is_batch(stack: _Stack, type: Type) -> bool:
    is_one_array = stack.calls == 1 and len(stack.array.shape) <= len(stack.shape)
    return bool(is_one_array and type.dims and isinstance(type.shape[0], Sym))


def _parts(batches: Mapping[str, _Stack]) -> range | None:
    """The first row of each call, if the batch is to be cut."""
    lengths = {rows.calls for rows in batches.values()}
    # The one axis of a vector is more likely time than samples.
    if len(lengths) != 1 or not any(rows.shape for rows in batches.values()):
        return None
    length = lengths.pop()
    row_bytes = sum(math.prod(x.shape) * x.array.dtype.itemsize for x in batches.values())
    is_large = length * row_bytes > _MOST_BATCH_BYTES
    return range(0, length, max(1, _PART_BYTES // row_bytes)) if is_large else None
