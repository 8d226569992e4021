"""Reading samples from NumPy files, folders of them, or a function that yields them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from converter.errors import ConverterError, listing
from converter.ir import Array, Type
from converter.samples.fitting import calls_in, converted

# A larger batch is cut into several calls, which bounds the memory that running it takes.
_MOST_BATCH_BYTES = 2**22
_SAVE = "Save arrays of numbers or strings with np.savez(path, name=array) or np.save(path, array)."


def read_samples(
    source: str | os.PathLike[str] | Callable[[], Iterable[object]],
    inputs: Mapping[str, Type],
    *,
    whole_batches: bool = False,
) -> Iterator[dict[str, Array]]:
    """The inputs of each call in turn, in the model's types.

    A function yields dictionaries, or lists in the order of `inputs`. With `whole_batches`, arrays
    that fit a dynamic first dimension are one call however large they are.
    """
    samples = source() if callable(source) else _files(Path(source))
    is_one_file = not callable(source) and Path(source).is_file()
    most_bytes = _MOST_BATCH_BYTES if is_one_file and not whole_batches else None
    count = 0
    for number, sample in enumerate(samples):
        try:
            arrays = _by_name(load_arrays(sample) if isinstance(sample, Path) else sample, inputs)
            for call in calls_in(arrays, inputs, most_bytes):
                yield {key: converted(key, call[key], type) for key, type in inputs.items()}
                count += 1
        except ConverterError as error:
            origin = sample if isinstance(sample, Path) else f"sample {number}"
            remedy = error.remedy or _expectation(inputs)
            raise ConverterError(f"{origin}: {error.cause}", remedy) from None
    if not count:
        name = "the dataset" if callable(source) else source
        raise ConverterError(f"{name} holds no samples", _expectation(inputs))


def _expectation(inputs: Mapping[str, Type]) -> str:
    return f"The model expects {listing(f'{key}: {type}' for key, type in inputs.items())}."


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise ConverterError(
            f"the samples {path} do not exist", "Give a .npz or .npy file, or a folder of them."
        )
    if not path.is_dir():
        return [path]
    found = [file for file in path.glob("[!.]*") if file.suffix.lower() in (".npz", ".npy")]
    return sorted(found, key=_natural_order)


def _natural_order(file: Path) -> tuple[str, str]:
    """2.npz comes before 10.npz, which matters to a model with state."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name), file.name


def load_arrays(file: Path) -> Array | dict[str, Array]:
    """The array of a .npy file, or those of a .npz file by name."""
    try:
        loaded = np.load(file, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    # NumPy passes on whatever its zip, zlib and header parsers raise.
    except Exception as error:
        if re.search("Object arrays|Python objects", str(error)):
            raise ConverterError(
                "it holds pickled objects, which are never loaded", _SAVE
            ) from None
        detail = "it may be pickled" if "pickle" in str(error) else error
        raise ConverterError(f"it is damaged or not a NumPy file: {detail}", _SAVE) from None


def _by_name(sample: object, inputs: Mapping[str, Type]) -> dict[str, Array]:
    """Arrays that no input asks for, such as labels, are left aside."""
    if not isinstance(sample, Mapping):
        arrays = sample if isinstance(sample, list | tuple) else [sample]
        if len(arrays) != len(inputs):
            raise ConverterError(f"it holds {len(arrays)} unnamed arrays for {len(inputs)} inputs")
        sample = dict(zip(inputs, arrays, strict=True))
    if missing := [key for key in inputs if key not in sample]:
        raise ConverterError(f"it lacks the input {listing(missing)}, and holds {listing(sample)}")
    try:
        return {key: np.asarray(sample[key]) for key in inputs}
    except ValueError as error:
        raise ConverterError(f"it is not an array: {error}") from None
