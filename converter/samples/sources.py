"""Reading samples from files of any kind, folders of them, or a function that yields them."""

from __future__ import annotations

import itertools
import math
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from converter.errors import ConverterError, listing
from converter.ir import Array, Type
from converter.parsers import Samples
from converter.reading import LFS_POINTER, refuse_lfs_pointer
from converter.samples.casting import converted, type_given_as
from converter.samples.listing import ARRAYS, kind_of_samples, listed
from converter.samples.preprocessing import SampleSet
from converter.samples.splitting import calls_in, fits
from converter.samples.stored import StoredArray, stored_arrays


class Batch(NamedTuple):
    """One call's inputs, in the model's types."""

    inputs: dict[str, Array]
    # The file of each row, unless the rows came as arrays. Rows beyond these only fill the batch.
    origins: Sequence[Path] = ()


def read_samples(
    source: Samples, inputs: Mapping[str, Type], *, as_given: bool = False
) -> Iterator[dict[str, Array]]:
    return (batch.inputs for batch in read_batches(source, inputs, as_given=as_given))


def read_batches(
    source: Samples, inputs: Mapping[str, Type], *, as_given: bool = False
) -> Iterator[Batch]:
    """A function yields dictionaries, or lists in the order of `inputs`.

    Unless they are wanted `as_given`, a large batch is cut into several calls, and class folders
    are mixed, so that the first calls stand for all.
    """
    samples = source if isinstance(source, SampleSet) else SampleSet(source)
    reader, origin = _Reader(samples, inputs), samples.source
    if callable(origin):
        batches = reader.yielded(origin())
    elif (files := listed(origin)) and kind_of_samples(files[0]) != ARRAYS:
        batches = reader.decoded(files if as_given else _mixed(files, origin))
    else:
        batches = reader.stored(files, cuts_batches=origin.is_file() and not as_given)
    if not (first := next(batches, None)):
        name = "the dataset" if callable(origin) else origin
        raise ConverterError(f"{name} holds no samples", _expectation(inputs))
    yield first
    yield from batches


def _mixed(files: list[Path], root: Path) -> list[Path]:
    if len({file.parent for file in files}) == 1:
        return files
    return sorted(files, key=lambda x: zlib.crc32(os.fsencode(x.relative_to(root).as_posix())))


def _expectation(inputs: Mapping[str, Type]) -> str:
    return f"The model expects {listing(f'{key}: {type}' for key, type in inputs.items())}."


class _Reader:
    def __init__(self, samples: SampleSet, inputs: Mapping[str, Type]) -> None:
        self._samples, self._inputs = samples, inputs
        self._has_infinity = False

    def yielded(self, samples: Iterable[object]) -> Iterator[Batch]:
        for number, sample in enumerate(samples):
            if isinstance(sample, Path):
                yield from self.stored([sample], cuts_batches=False)
                continue
            with self._within(origin := f"sample {number}"):
                for call in calls_in(self._by_name(sample), self._inputs, cuts_batches=False):
                    yield Batch(self._cast(call, origin))

    def stored(self, files: Iterable[Path], *, cuts_batches: bool) -> Iterator[Batch]:
        for file in files:
            with self._within(file), stored_arrays(file) as arrays:
                named = self._by_name(arrays)
                for call in calls_in(named, self._inputs, cuts_batches=cuts_batches):
                    yield Batch(self._cast(call, file))

    def decoded(self, files: Iterable[Path]) -> Iterator[Batch]:
        """One sample in a call, unless the model's batch size is fixed at more."""
        rows = itertools.chain.from_iterable(map(self._rows, files))
        for first in rows:
            key, type = next(iter(self._inputs.items()))
            array = first.inputs[key]
            size = max(type.sizes[0] // len(array), 1) if type.sizes and array.ndim else 1
            group = [first, *itertools.islice(rows, size - 1)]
            filled = list(itertools.islice(itertools.cycle(group), size))
            joined = {
                key: np.concatenate([row.inputs[key] for row in filled]) if size > 1 else array
                for key, array in first.inputs.items()
            }
            origins = [row.origins[0] for row in group]
            with self._within(origins[0]):
                yield Batch(self._cast(joined, origins[0]), origins)

    def _rows(self, file: Path) -> Iterator[Batch]:
        # Each kind has a module of its name, which imports its library.
        decoder = import_module(f"converter.samples.{kind_of_samples(file)}")
        with self._within(file):
            with suppress(OSError), file.open("rb") as stream:
                refuse_lfs_pointer(stream.read(len(LFS_POINTER)))
            for sample in decoder.read(file, self._inputs, self._samples):
                row = {key: _as_row(key, sample[key], type) for key, type in self._inputs.items()}
                yield Batch(row, [file])

    def _cast(self, call: Mapping[str, Array], origin: object) -> dict[str, Array]:
        for key, array in call.items():
            if not self._has_infinity and array.dtype.kind == "f" and np.isinf(array).any():
                self._has_infinity = True
                self._samples.warn(f"{origin}: the input {key} holds an infinity")
        return {key: converted(key, call[key], type) for key, type in self._inputs.items()}

    @contextmanager
    def _within(self, origin: object) -> Iterator[None]:
        try:
            yield
        except ConverterError as error:
            remedy = error.remedy or _expectation(self._inputs)
            raise ConverterError(f"{origin}: {error.cause}", remedy) from None

    def _by_name(self, sample: object) -> dict[str, Array | StoredArray]:
        """Arrays that no input asks for, such as labels, are left aside."""
        keys = list(self._inputs)
        if not isinstance(sample, Mapping):
            arrays = sample if isinstance(sample, list | tuple) else [sample]
            if len(arrays) != len(keys):
                raise ConverterError(
                    f"it holds {len(arrays)} unnamed arrays for {len(keys)} inputs"
                )
            sample = dict(zip(keys, arrays, strict=True))
        elif len(keys) == 1 and keys[0] not in sample and "arr_0" in sample:
            # What np.savez calls the first array that it is given without a name.
            sample = {keys[0]: sample["arr_0"]}
        if missing := [key for key in keys if key not in sample]:
            raise ConverterError(
                f"it lacks the input {listing(missing)}, and holds {listing(sample)}"
            )
        try:
            chosen = ((key, sample[key]) for key in keys)
            return {key: x if isinstance(x, StoredArray) else np.asarray(x) for key, x in chosen}
        except ValueError as error:
            raise ConverterError(f"it is not an array: {error}") from None


def _as_row(key: str, sample: Array, type: Type) -> Array:
    """One sample with as many axes as the input has. The first is 1, if it is the batch."""
    type = type_given_as(type, sample.dtype)
    sizes = (1, *sample.shape) if type.sizes is None else type.sizes
    given = [size for size in sample.shape if size != 1]
    shapes = [(1, *sample.shape), (1, *given), (1, *given, 1), (1, 1, *given), (1, *sizes[1:])]
    for shape in shapes:
        is_whole = min(shape) >= 0 and math.prod(shape) == sample.size
        if is_whole and sizes and fits((max(sizes[0], 1), *shape[1:]), type):
            return sample.reshape(shape)
    for shape in (sample.shape, tuple(given), (*given, 1)):
        if fits(shape, type):
            return sample.reshape(shape)
    raise ConverterError(f"it gives {list(sample.shape)} values, but the input {key} is {type}")
