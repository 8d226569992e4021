"""Fitting the user's arrays to a model's inputs: into calls by shape, and then by type."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from converter.errors import ConverterError, listing
from converter.ir import Array, Sym, Type
from converter.ir.types import STRING, U8, dtype_name
from converter.tflite.elements import as_strings
from converter.tflite.text import strings_type, to_bytes


def calls_in(
    arrays: Mapping[str, Array], inputs: Mapping[str, Type], most_bytes: int | None
) -> Iterator[dict[str, Array]]:
    """The arrays hold one call, or many along their first axis. A scalar serves every call.

    A batch for dynamic first dimensions is cut into calls of about `most_bytes`.
    """
    inputs = {key: strings_type(x) if _is_text(arrays[key], x) else x for key, x in inputs.items()}
    stacks = {key: _stacked(key, array, inputs[key]) for key, array in arrays.items() if array.ndim}
    scalars = {
        key: _stacked(key, x, inputs[key])[0, ...] for key, x in arrays.items() if not x.ndim
    }
    batches = {key: arrays[key] for key in stacks if _is_batch(arrays[key], inputs[key])}
    count = max(map(len, stacks.values()), default=1)
    if count > 1:
        # Beside an input with many samples, a batch holds one row for each.
        stacks |= {key: batch[:, np.newaxis] for key, batch in batches.items()}
    if len({len(stack) for stack in stacks.values()}) > 1:
        each = listing(f"{key} has {len(stack)}" for key, stack in stacks.items())
        raise ConverterError(f"its inputs differ in their number of samples: {each}")
    if batches and not any(map(len, batches.values())):
        return
    for at in range(count):
        call = scalars | {key: stack[at, ...] for key, stack in stacks.items()}
        yield from _cut(call, batches, most_bytes) if most_bytes and count == 1 else [call]


def _is_text(array: Array, type: Type) -> bool:
    """Whether these are strings for an input that can take them as bytes."""
    is_bytes = type.dtype == U8 and type.dims != () and not type.quantization
    return is_bytes and array.dtype.kind in "OSU"


def _stacked(key: str, array: Array, type: Type) -> Array:
    """The array with a first axis that runs over calls."""

    def fits(shape: tuple[int, ...]) -> bool:
        return type.admits(Type(type.dtype, shape))

    if fits(array.shape):
        return array[np.newaxis]
    if array.ndim and fits(array.shape[1:]):
        return array
    rows = type.sizes[0] if type.sizes else 0
    if array.ndim and rows > 0 and fits((rows, *array.shape[1:])) and not len(array) % rows:
        return array.reshape(len(array) // rows, rows, *array.shape[1:])
    raise ConverterError(
        f"the input {key} has the shape {list(array.shape)}, but must be {type}, "
        "or many such along the first axis"
    )


def _is_batch(array: Array, type: Type) -> bool:
    return array.ndim == len(type.dims or ()) and isinstance(type.shape[0], Sym)


def _cut(
    call: dict[str, Array], batches: Mapping[str, Array], most_bytes: int
) -> list[dict[str, Array]]:
    lengths = {len(batch) for batch in batches.values()}
    # The one axis of a vector is more likely time than samples.
    if len(lengths) != 1 or all(batch.ndim == 1 for batch in batches.values()):
        return [call]
    rows, size = lengths.pop(), sum(batch.nbytes for batch in batches.values())
    step = max(1, rows * most_bytes // max(size, 1))
    return [
        call | {key: batch[start : start + step] for key, batch in batches.items()}
        for start in range(0, rows, step)
    ]


def converted(key: str, array: Array, type: Type) -> Array:
    """A plain array of the input's type. Only floats may lose precision on the way."""
    dtype, kind = type.dtype, array.dtype.kind
    mismatch = f"the input {key} is {dtype_name(array.dtype)}, but must be {dtype_name(dtype)}"
    if dtype == STRING and kind in "OSU":
        return as_strings(array)
    if _is_text(array, type):
        return to_bytes(key, array, type)
    if dtype.kind not in "biufc" or kind not in ("biufc" if dtype.kind == "c" else "biuf"):
        raise ConverterError(mismatch)
    if kind in "fc" and np.isnan(array).any():
        raise ConverterError(f"the input {key} holds NaN", "Remove or repair that sample.")
    if kind == "f" and type.quantization:
        from converter.runtime.quantized.affine import quantize

        return quantize(np.array(array, np.float32, order="C"), type.quantization, dtype)
    with np.errstate(all="ignore"):
        result = np.array(array, dtype, order="C")
    may_round = kind in "fc" and dtype.kind in "fc"
    is_kept = np.isinf(result) == np.isinf(array) if may_round else result == array
    if not is_kept.all():
        raise ConverterError(f"{mismatch}, which cannot hold its value {array[~is_kept].flat[0]}")
    return result
