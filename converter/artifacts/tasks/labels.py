"""The names of classes, from the files and folders in which people keep them."""

from __future__ import annotations

import ast
import csv
import io
import json
import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from converter.errors import ConverterError
from converter.reading import text_lines
from converter.samples.listing import shown

_NUMBERED = re.compile(r"([0-9]{1,6})\s*[\s,;:]\s*(.+)")
# The headings of a table's columns. Of the names, the earlier is preferred.
_ID_HEADINGS = ("", "id", "index", "class_id")
_NAME_HEADINGS = ("display_name", "name", "class_name", "label", "class")
_MOST_IDS = 10**6
# Above the header of a table.
_MOST_TITLE_LINES = 5


class Labels(NamedTuple):
    # By class. "" is a gap.
    names: list[str]
    # Whether the file itself said which class each name is for.
    has_ids: bool = False

    def filled(self) -> list[str]:
        """With the mark that TFLite's own label files have for a class without a name."""
        return [name or "???" for name in self.names]


def read_labels(path: Path) -> Labels:
    """A folder stands for its class folders, in the order that Keras gives them."""
    try:
        if path.is_dir():
            labels = Labels(sorted(shown(x.name for x in path.iterdir() if x.is_dir())))
        else:
            labels = _parsed("".join(text_lines(path)))
        # The name of a folder may be bytes that are no text.
        "".join(labels.names).encode()
    except ConverterError as error:
        raise ConverterError(f"the labels {path}: {error.cause}", error.remedy) from None
    except (OSError, UnicodeError) as error:
        raise ConverterError(f"the labels {path} cannot be read: {error}") from None
    if not any(labels.names):
        raise ConverterError(f"{path} holds no labels", "Write one class name on each line.")
    return labels._replace(names=[" ".join(name.splitlines()) for name in labels.names])


def _parsed(text: str) -> Labels:
    if re.match(r'\s*[\[{]\s*"', text):
        return _from_literal(text, json.loads)
    if re.match(r"\s*([\[{]\s*'|\{\s*[0-9]+\s*:)", text):
        return _from_literal(text.strip(), ast.literal_eval)
    if re.search(r"^\s*item\s*\{", text, re.MULTILINE):
        return _from_label_map(text)
    rows = io.StringIO(text).readlines()
    for start in range(min(len(rows), _MOST_TITLE_LINES + 1)):
        if by_id := _from_table(rows[start:]):
            return _by_id(by_id)
    lines = [line.strip().rstrip(",;").strip() for line in text.strip().split("\n")]
    matches = [_NUMBERED.fullmatch(line) for line in lines if line]
    by_id = {int(match[1]): _unquoted(match[2]) for match in matches if match}
    # "0 cat" and "1,cat" have an id, but "1 euro" and "0 fingers, 2 fingers" are names.
    is_parted = all(re.match(r"[0-9]+ *[\t,;:] *[^0-9]", line) for line in lines if line)
    has_ids = 0 in by_id or (1 in by_id and is_parted)
    if has_ids and len(by_id) == len(matches) and len({*by_id.values()}) > 0.8 * len(by_id):
        return _by_id(by_id)
    return Labels([_unquoted(line) for line in lines])


def _from_table(lines: list[str]) -> dict[int, str] | None:
    """One with a header, such as AudioSet's `index,mid,display_name`."""
    delimiter = max(",;\t", key=lines[0].count)
    headings = [_unquoted(x.strip()).casefold() for x in lines[0].split(delimiter)]
    column = next((headings.index(x) for x in _NAME_HEADINGS if x in headings), None)
    ids = next((at for at, x in enumerate(headings) if x in _ID_HEADINGS and (x or not at)), None)
    if column is None or ids is None:
        return None
    try:
        rows = csv.reader(lines[1:], delimiter=delimiter, skipinitialspace=True)
        return {int(row[ids].removesuffix(".0")): row[column].strip() for row in rows if any(row)}
    except (csv.Error, ValueError, IndexError):
        raise ConverterError("one of its rows lacks an id or a name") from None


def _unquoted(name: str) -> str:
    is_quoted = re.fullmatch(r'"([^"]|"")*"', name)
    return name[1:-1].replace('""', '"').strip() if is_quoted else name


def _from_literal(text: str, parse: Callable[[str], Any]) -> Labels:
    """A list, names by id, ids by name as Keras has them, or a Hugging Face config."""
    try:
        with warnings.catch_warnings(action="ignore"):
            document = parse(text)
        if isinstance(document, list):
            return Labels([str(name) for name in document])
        pairs = document.get("id2label", document).items()
        if all(isinstance(value, int) for _, value in pairs):
            return _by_id({number: name for name, number in pairs})
        return _by_id({int(key): str(x[-1] if isinstance(x, list) else x) for key, x in pairs})
    except ConverterError:
        raise
    # Both parsers raise errors of many classes, and a document may have any form.
    except Exception as error:
        raise ConverterError(
            f"it is not a list or map of names: {error}", "Write one name on each line."
        ) from None


def _from_label_map(text: str) -> Labels:
    """As TensorFlow's Object Detection API has them."""
    by_id = {}
    for item in re.split(r"\bitem\s*\{", re.sub(r"(?m)^\s*#.*", "", text))[1:]:
        number = re.search(r"\bid\s*:\s*([0-9]{1,6})", item)
        patterns = (rf"""\b{key}\s*:\s*(["'])(.*?)\1""" for key in ("display_name", "name"))
        names = (re.search(pattern, item) for pattern in patterns)
        if not (number and (name := next(filter(None, names), None))):
            raise ConverterError("one of its items lacks an id or a name")
        by_id[int(number[1])] = name[2]
    return _by_id(by_id)


def _by_id(names: Mapping[int, str]) -> Labels:
    if not all(0 <= number < _MOST_IDS for number in names):
        raise ConverterError(f"its ids are not all from 0 to {_MOST_IDS:,}")
    return Labels([names.get(at, "") for at in range(max(names, default=-1) + 1)], has_ids=True)
