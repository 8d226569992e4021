"""Reading options as people give them: as flags, as keywords, or in a manifest."""

from __future__ import annotations

import math
import os
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from converter.errors import UsageError, listing, nearest
from converter.options import (
    AUTOMATIC_MODE,
    BOUNDARY_TYPES,
    QUANTIZE_MODES,
    RNN_STYLES,
    TARGETS,
    Options,
    Samples,
)

# Raises TypeError or ValueError with what it expected.
Parser: TypeAlias = Callable[[Any], Any]

_MOST_ELEMENTS = 2**31 - 1


def parse_options(given: Mapping[str, Any], base: Path = Path()) -> Options:
    """Names may be spelled with dashes or underscores. Paths are relative to `base`."""
    parsed = parse_values(given, PARSERS)
    options = Options(**{name: _rebased(value, base) for name, value in parsed.items()})
    _check_combination(options)
    return options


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
    return dtype if isinstance(dtype, str) else getattr(dtype, "name", None) or np.dtype(dtype).name


def _check_combination(options: Options) -> None:
    defaults = Options()
    for name in _NEED_QUANTIZING:
        is_set = getattr(options, name) != getattr(defaults, name)
        if is_set and not (options.quantize or options.recipe):
            raise UsageError(f"{flag(name)} applies to a quantized model", "Add --quantize MODE.")
    if options.against and not options.validate:
        raise UsageError("--against applies to --validate", "Add --validate.")


def _rebased(value: Any, base: Path) -> Any:
    if isinstance(value, dict):
        return {key: _rebased(item, base) for key, item in value.items()}
    return base / value if isinstance(value, Path) else value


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


def _texts(value: Any) -> tuple[str, ...]:
    """One, or several."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (_text(value),)
    return tuple(map(_text, sorted(value) if isinstance(value, set) else value))


def _names(value: Any) -> tuple[str, ...]:
    """Like `_texts`, but commas separate them too."""
    return tuple(name.strip() for text in _texts(value) for name in text.split(",") if name.strip())


def choice(*choices: str, hidden: tuple[str, ...] = ()) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if value not in (*choices, *hidden):
            raise ValueError(f"choose from {listing(choices)}")
        return str(value)

    return parse


def _element_type(value: Any) -> str:
    return choice(*BOUNDARY_TYPES)(type_name(value))


def _size(value: Any, least: int = 1) -> int:
    if not re.fullmatch(r"-?[0-9]+", str(value)) or not least <= int(value) <= _MOST_ELEMENTS:
        raise ValueError(f"{value!r} is not a whole number from {least} to {_MOST_ELEMENTS}")
    return int(value)


def number(value: Any) -> float:
    if isinstance(value, bool) or not math.isfinite(float(value)):
        raise ValueError("expected a number")
    return float(value)


def _shape(value: Any) -> tuple[int, ...]:
    """`1,224,224,3`, `[1, 224, 224, 3]`, `1x224x224x3`, or a sequence."""
    if isinstance(value, str):
        inner = value.strip().strip("[]()").strip().removesuffix(",")
        value = re.split(r"\s*[,xX\N{MULTIPLICATION SIGN}]\s*|\s+", inner) if inner else []
    return tuple(-1 if size in (None, "?", "None") else _size(size, least=-1) for size in value)


def _shapes(value: Any) -> dict[str, tuple[int, ...]]:
    if isinstance(value, Mapping):
        return {_text(name): _shape(shape) for name, shape in value.items()}
    pairs = [text.rpartition("=") for text in _texts(value)]
    if not all(name for name, _, _ in pairs):
        raise ValueError("write it as NAME=1,224,224,3")
    return {name.strip(): _shape(shape) for name, _, shape in pairs}


def _version(value: Any) -> tuple[int, ...]:
    # As a number, 2.10 would read as 2.1.
    if not re.fullmatch(r"[0-9]+\.[0-9]+(\.[0-9]+)?", value if isinstance(value, str) else ""):
        raise ValueError('write it as text, such as "2.14"')
    return tuple(int(part) for part in value.split("."))


def _samples(value: Any) -> Samples:
    if not callable(value) and not isinstance(value, str | os.PathLike):
        raise TypeError("expected the path of samples, or a function that yields them")
    return value if callable(value) else file_path(value)


def _calibration(value: Any) -> dict[str | None, Samples]:
    if isinstance(value, Mapping):
        return {key: _samples(source) for key, source in value.items()}
    if callable(value):
        return {None: value}
    sources: dict[str | None, Samples] = {}
    for source in [value] if isinstance(value, str | os.PathLike) else value:
        is_keyed = isinstance(source, str) and "=" in source and not Path(source).exists()
        key, path = str(source).split("=", 1) if is_keyed else (None, source)
        if key in sources:
            raise ValueError("give one set of samples for each signature, as KEY=PATH")
        sources[key] = _samples(path)
    return sources


PARSERS: dict[str, Parser] = {
    **dict.fromkeys(("signature", "exported_name", "input_tensor", "output_tensor"), _texts),
    **dict.fromkeys(("tags", "input_order", "output_order"), _names),
    **dict.fromkeys(("allow_custom_ops", "allow_flex", "no_optimize"), switch),
    **dict.fromkeys(("per_tensor", "strip_names", "validate"), switch),
    **dict.fromkeys(("recipe", "write_recipe", "c_array", "report", "dump"), file_path),
    **dict.fromkeys(("input_type", "output_type"), _element_type),
    "input_shape": _shapes,
    "batch_size": _size,
    "target": choice(*TARGETS),
    "runtime_version": _version,
    "rnn": choice(*RNN_STYLES),
    "quantize": choice(*QUANTIZE_MODES, hidden=(AUTOMATIC_MODE,)),
    "calibration": _calibration,
    "keep_float": _texts,
    "against": lambda value: value if value in ("tensorflow", "unoptimized") else file_path(value),
    "min_sqnr": number,
}
_NEED_QUANTIZING = (
    "input_type",
    "output_type",
    "per_tensor",
    "keep_float",
    "min_sqnr",
    "write_recipe",
)
