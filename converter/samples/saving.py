"""Storing the results of calls in a .npz file, laid out as samples are."""

from __future__ import annotations

import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from converter.files import staged
from converter.ir import Array, Type
from converter.ir.types import STRING


def joined(calls: Sequence[Mapping[str, Array]], types: Mapping[str, Type]) -> dict[str, Array]:
    """Many calls run along the first axis. Arrays whose shapes do not allow that get numbers."""
    if len(calls) == 1:
        return dict(calls[0])
    arrays: dict[str, Array] = {}
    for key, type in types.items():
        parts = [call[key] for call in calls]
        is_batch = type.sizes and type.sizes[0] in (1, -1) and all(part.ndim for part in parts)
        if is_batch and len({part.shape[1:] for part in parts}) == 1:
            arrays[key] = np.concatenate(parts)
        elif len({part.shape for part in parts}) == 1:
            arrays[key] = np.stack(parts)
        else:
            arrays |= {f"{key}.{number}": part for number, part in enumerate(parts)}
    return arrays


@contextmanager
def array_archive(destination: Path) -> Iterator[Callable[[Mapping[str, Array]], None]]:
    """Adds arrays to a .npz file. Unlike np.savez, it takes any name and stores no date."""

    def add(arrays: Mapping[str, Array]) -> None:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                plain = array.astype(np.bytes_) if array.dtype == STRING else array
                np.save(member, plain, allow_pickle=False)

    with staged(destination) as draft, zipfile.ZipFile(draft, "w") as archive:
        yield add
