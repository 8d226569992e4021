"""Reading the values of options as people give them: as flags, as keywords, or in a manifest."""

from __future__ import annotations

import math
import os
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from converter.errors import UsageError, listing, nearest

if TYPE_CHECKING:
    from converter.samples.preprocessing import SampleSet

# A path, or a function that yields calls: arrays by input name or by position.
Samples: TypeAlias = "Path | Callable[[], Iterable[Any]] | SampleSet"
# Raises TypeError or ValueError with what it expected.
Parser: TypeAlias = Callable[[Any], Any]

_MOST_ELEMENTS = 2**31 - 1
LEAST_HERTZ, _MOST_HERTZ = 100, 768_000


def parse_values(given: Mapping[str, Any], parsers: Mapping[str, Parser]) -> dict[str, Any]:
    """The values that are set, by their names with underscores."""
    parsed = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name not in parsers:
            meant = nearest(name, parsers).replace("_", "-" if "-" in key else "_")
            raise UsageError(f"there is no option {key!r}", f"Did you mean {meant!r}?")
        if value is None or (isinstance(value, tuple | list) and not value):
            continue
        try:
            parsed[name] = parsers[name](value)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{flag(name)} cannot be {reprlib.repr(value)}: {error}") from error
    return parsed


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def type_name(dtype: Any) -> str:
    """Of one of TensorFlow's or NumPy's types, or of its name."""
    import numpy as np

    return dtype if isinstance(dtype, str) else getattr(dtype, "name", None) or np.dtype(dtype).name


def _of_type(kind: Any, description: str) -> Parser:
    def parse(value: Any) -> Any:
        if not isinstance(value, kind):
            raise TypeError(f"expected {description}")
        return value

    return parse


switch = _of_type(bool, "true or false")
_text = _of_type(str, "text")


def file_path(value: Any) -> Path:
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise TypeError("expected a path")
    return Path(value)


def texts(value: Any) -> tuple[str, ...]:
    """One, or several."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (_text(value),)
    return tuple(map(_text, sorted(value) if isinstance(value, set) else value))


def names(value: Any) -> tuple[str, ...]:
    """Like `texts`, but commas separate them too."""
    return tuple(name.strip() for text in texts(value) for name in text.split(",") if name.strip())


@dataclass(frozen=True)
class Choice:
    """The parser of one of some words."""

    words: tuple[str, ...]
    # Taken, but not offered.
    hidden: tuple[str, ...] = ()
    spell: Parser = lambda value: value

    def __call__(self, value: Any) -> str:
        if (word := self.spell(value)) not in (*self.words, *self.hidden):
            raise ValueError(f"choose from {listing(self.words)}")
        return str(word)


def word_or_path(*words: str) -> Parser:
    return lambda value: value if value in words else file_path(value)


def size(value: Any, least: int = 1) -> int:
    if not re.fullmatch(r"-?[0-9]+", str(value)) or not least <= int(value) <= _MOST_ELEMENTS:
        raise ValueError(f"{value!r} is not a whole number from {least} to {_MOST_ELEMENTS}")
    return int(value)


def number(value: Any) -> float:
    if isinstance(value, bool) or not math.isfinite(float(value)):
        raise ValueError("expected a number")
    return float(value)


def numbers(value: Any) -> tuple[float, ...]:
    """One, `1,2,3`, or a sequence."""
    if isinstance(value, str):
        value = re.split(r"\s*,\s*|\s+", value.strip().strip("[]()").strip())
    return tuple(map(number, value if isinstance(value, Iterable) else [value]))


def positive_numbers(value: Any) -> tuple[float, ...]:
    if min(parsed := numbers(value)) <= 0:
        raise ValueError("each must be above 0")
    return parsed


def sample_rate(value: Any) -> int:
    if not LEAST_HERTZ <= (rate := size(value)) <= _MOST_HERTZ:
        raise ValueError(f"give it in Hz, from {LEAST_HERTZ} to {_MOST_HERTZ}")
    return rate


def _shape(value: Any) -> tuple[int, ...]:
    """`1,224,224,3`, `[1, 224, 224, 3]`, `1x224x224x3`, or a sequence."""
    if isinstance(value, str):
        inner = value.strip().strip("[]()").strip().removesuffix(",")
        value = re.split(r"\s*[,xX\N{MULTIPLICATION SIGN}]\s*|\s+", inner) if inner else []
    return tuple(-1 if n in (None, "?", "None") else size(n, least=-1) for n in value)


def shapes(value: Any) -> dict[str, tuple[int, ...]]:
    if isinstance(value, Mapping):
        return {_text(name): _shape(shape) for name, shape in value.items()}
    pairs = [text.rpartition("=") for text in texts(value)]
    if not all(name for name, _, _ in pairs):
        raise ValueError("write it as NAME=1,224,224,3")
    return {name.strip(): _shape(shape) for name, _, shape in pairs}


def pairs(value: Any) -> dict[str, str]:
    """`A=B`, or `A` for `A=A`."""
    if isinstance(value, Mapping):
        return {_text(first): _text(second) for first, second in value.items()}
    parts = [text.partition("=") for text in texts(value)]
    found = {first.strip(): (second or first).strip() for first, _, second in parts}
    if len(found) < len(set(parts)):
        raise ValueError("it names an input twice")
    return found


def version(value: Any) -> tuple[int, ...]:
    # As a number, 2.10 would read as 2.1.
    if not re.fullmatch(r"[0-9]+\.[0-9]+(\.[0-9]+)?", value if isinstance(value, str) else ""):
        raise ValueError('write it as text, such as "2.14"')
    return tuple(int(part) for part in value.split("."))


def _samples(value: Any) -> Samples:
    if not callable(value) and not isinstance(value, str | os.PathLike):
        raise TypeError("expected the path of samples, or a function that yields them")
    return value if callable(value) else file_path(value)


def samples_by_key(value: Any, base: Path = Path()) -> dict[str | None, Samples]:
    """KEY=PATH is a path as a whole if that exists, seen from `base`."""
    if isinstance(value, Mapping):
        return {key: _samples(source) for key, source in value.items()}
    if callable(value):
        return {None: value}
    sources: dict[str | None, Samples] = {}
    for source in [value] if isinstance(value, str | os.PathLike) else value:
        is_keyed = isinstance(source, str) and "=" in source and not os.path.lexists(base / source)
        key, path = str(source).split("=", 1) if is_keyed else (None, source)
        if key in sources:
            raise ValueError("give one set of samples for each signature, as KEY=PATH")
        sources[key] = _samples(path)
    return sources
