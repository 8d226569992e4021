"""The rows of a CSV file as a model's inputs."""

from __future__ import annotations

import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from converter.errors import ConverterError, listing
from converter.ir import Array, Type
from converter.ir.types import STRING
from converter.reading import text_lines
from converter.samples.casting import takes_text
from converter.samples.preprocessing import SampleSet

# Columns that stand beside the features.
_ASIDE = re.compile(r"|unnamed_0|id|index|label|labels|target|class|y")
_SUMMARY = re.compile(r"(grand_)?totals?|sum|average")
_TRUTHS = {"true": 1, "false": 0}
_PROBED_LINES = 50


def read(file: Path, inputs: Mapping[str, Type], samples: SampleSet) -> Iterator[dict[str, Array]]:
    lines = text_lines(file)
    probe = list(itertools.islice(lines, _PROBED_LINES))
    delimiter = _delimiter(probe, inputs)
    rows = _rows(itertools.chain(probe, lines), delimiter, _width(probe, delimiter))
    if not (first := next(rows, None)):
        return
    names = [_plain(cell) for cell in first[1]]
    words = sum(_number(cell, delimiter) is None for cell in first[1])
    # pandas numbers the columns that have no names.
    has_header = 2 * words >= len(names) or names == ["", *map(str, range(len(names) - 1))]
    numeric = _numeric_columns(probe, delimiter, has_header=has_header)
    columns = _columns(names if has_header else ["?"] * len(names), numeric, inputs)
    is_first_aside = not any(0 in each for each in columns.values())
    for line, cells in rows if has_header else itertools.chain([first], rows):
        if is_first_aside and _SUMMARY.fullmatch(_plain(cells[0])):
            samples.warn(f"{file}: line {line} is left out, as it sums up the others")
            continue
        try:
            if any(cells[len(names) :]) or len(cells) <= max(map(max, columns.values())):
                raise ConverterError(f"it has {len(cells)} cells, not {len(names)}", "Repair it.")
            yield {
                key: _array([cells[at] for at in columns[key]], type, delimiter)
                for key, type in inputs.items()
            }
        except ConverterError as error:
            raise ConverterError(f"line {line}: {error.cause}", error.remedy) from None


def _delimiter(probe: Sequence[str], inputs: Mapping[str, Type]) -> str:
    """Commas come last, as they may be decimal. Text has spaces of its own."""
    has_text = any(type.dtype == STRING for type in inputs.values())
    found = (each for each in "\t;|," + " " * (not has_text) if _width(probe, each) > 1)
    return next(found, ",")


def _width(probe: Sequence[str], delimiter: str) -> int:
    """Of most rows, counted up to their last cell that is filled."""
    widths = Counter(len(cells) for _, cells in _rows(iter(probe), delimiter, 1))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _rows(lines: Iterator[str], delimiter: str, width: int) -> Iterator[tuple[int, list[str]]]:
    """Each with its line. Blank rows are left out, and so is a title above the table."""
    reader, has_begun = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), False
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1] and len(cells) > width * has_begun:
                cells.pop()
            is_title = len(cells) == 1 < width and _number(cells[0], delimiter) is None
            if any(cells) and (has_begun or not is_title):
                has_begun = True
                yield reader.line_num, cells
    except csv.Error as error:
        raise ConverterError(f"line {reader.line_num} is not CSV: {error}") from None


def _numeric_columns(probe: Sequence[str], delimiter: str, *, has_header: bool) -> set[int]:
    """Those with any number, as opposed to a class's name or a date."""
    rows = itertools.islice(
        _rows(iter(probe), delimiter, _width(probe, delimiter)), has_header, None
    )
    cells = (each for _, row in rows for each in enumerate(row))
    return {at for at, cell in cells if _number(cell, delimiter) is not None}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def _columns(
    names: Sequence[str], numeric: set[int], inputs: Mapping[str, Type]
) -> dict[str, list[int]]:
    """An input has the column of its name, or those like x_0 and x_1, or else all features."""
    columns = {}
    for key, type in inputs.items():
        pattern, count = re.compile(rf"{re.escape(_plain(key))}_?(\d+)"), _count(type)
        parts = [(int(x[1]), at) for at, name in enumerate(names) if (x := pattern.fullmatch(name))]
        choices = [
            [at for at, name in enumerate(names) if name == _plain(key)],
            [at for _, at in sorted(parts)],
        ]
        # A first line of several words is more likely a sample than a heading.
        if len(inputs) == 1 and not (type.dtype == STRING and len(names) == 1 and "_" in names[0]):
            features = [at for at, name in enumerate(names) if not _ASIDE.fullmatch(name)]
            choices += [features, list(range(len(names))), [x for x in features if x in numeric]]
        fitting = (x for x in choices if x and (count in (len(x), None) or _is_bytes(x, type)))
        if not (chosen := next(fitting, None)):
            raise ConverterError(
                f"none of its {len(names)} columns is named {key}"
                if count == 1
                else f"its {len(names)} columns do not give the {count} features of {key}",
                f"Head the columns with the inputs' names, {listing(inputs)}, or number those of "
                f"one input, as {key}_0 and {key}_1. A lone input also takes all but id and label.",
            )
        columns[key] = chosen
    return columns


def _count(type: Type) -> int | None:
    """How many cells one sample has, if that is fixed."""
    sizes = (-1,) if type.sizes is None else type.sizes
    features = sizes[1:] if len(sizes) > 1 or sizes == (-1,) else sizes
    return None if -1 in features or type.sizes is None else math.prod(features)


def _is_bytes(cells: Sequence[object], type: Type) -> bool:
    return len(cells) == 1 and takes_text(type) and type.dtype != STRING and _count(type) != 1


def _array(cells: Sequence[str], type: Type, delimiter: str) -> Array:
    if type.dtype == STRING or _is_bytes(cells, type):
        return np.array([cell.encode() for cell in cells], STRING)
    numbers = [_number(cell, delimiter) for cell in cells]
    if None in numbers:
        cell = cells[numbers.index(None)]
        raise ConverterError(
            f"{cell!r} is not a number" if cell else "a cell is empty",
            "Write each as 1234.5, with no unit or thousands separator. Text must be encoded as "
            "the model expects, and given as arrays.",
        )
    return np.array(numbers)


def _number(cell: str, delimiter: str) -> float | None:
    """Spreadsheets part cells by semicolons where the comma is decimal."""
    text = cell.replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[-+]?[0-9]{1,18}", text):
        return int(text)
    try:
        return float(text.replace(",", ".") if delimiter == ";" else text)
    except ValueError:
        return _TRUTHS.get(text.casefold())
