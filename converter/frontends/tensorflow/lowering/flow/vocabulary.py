"""Reading a table's columns from a text file among the model's assets."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import SavedModel
from converter.ir import Array, DType
from converter.ir.types import I32, STRING

_LINE_NUMBER, _WHOLE_LINE = -1, -2


def read_vocabulary(
    model: SavedModel,
    name: bytes,
    columns: Sequence[tuple[int, DType]],
    size: int,
    delimiter: str,
    offset: int,
) -> list[Array]:
    """Each column is a field's position, or stands for the line's number or the whole line."""
    file = model.path / os.fsdecode(name)
    if file not in model.assets:
        raise ConverterError(
            f"its vocabulary {os.fsdecode(name)} is not one of the model's assets",
            "Export the model with the file as a tf.saved_model.Asset.",
        )
    # TensorFlow drops every carriage return, wherever it stands.
    text = file.read_bytes().replace(b"\r", b"")
    lines = text.removesuffix(b"\n").split(b"\n") if text else []
    if not lines:
        raise _faulty(file.name, "it is empty")
    if size >= 0:
        if len(lines) < size:
            raise _faulty(file.name, f"it has {len(lines)} lines rather than {size}")
        lines = lines[:size]
    if b"" in lines:
        raise _faulty(file.name, f"line {lines.index(b'') + 1} is empty")
    separator = delimiter.encode(errors="surrogateescape")[:1]
    try:
        return [_column(lines, field, dtype, separator, offset) for field, dtype in columns]
    except (IndexError, OverflowError, ValueError) as error:
        raise _faulty(
            file.name, f"a line lacks a field, or has one of the wrong type ({error})"
        ) from error


def _column(lines: list[bytes], field: int, dtype: DType, separator: bytes, offset: int) -> Array:
    if field == _LINE_NUMBER:
        if dtype == STRING:
            raise ValueError("a line's number is no string")
        return np.arange(offset, offset + len(lines), dtype=dtype)
    words = lines if field == _WHOLE_LINE else [line.split(separator)[field] for line in lines]
    if dtype == STRING:
        return np.array(words, STRING)
    # TensorFlow leaves fields of int64 as they are.
    added = offset if dtype == I32 else 0
    return np.array(
        [float(word) if dtype.kind == "f" else int(word) + added for word in words], dtype
    )


def _faulty(name: str, fault: str) -> ConverterError:
    return ConverterError(
        f"the vocabulary {name} is damaged: {fault}", "Copy or export the model again."
    )
