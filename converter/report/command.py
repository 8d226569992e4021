"""Options spelled as a command to copy."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from converter.options import FLAGS, Options
from converter.parsers import flag, version

# Stands for samples that a function yielded.
_SAMPLES = "SAMPLES"


def command_line(model: Path, out: Path, options: Options) -> str:
    return shlex.join(["convert", "--model", str(model), "--out", str(out), *flags_of(options)])


def flags_of(options: Options, base: Options | None = None) -> Iterator[str]:
    """Those that differ from the base, or else from the defaults."""
    base = base or Options()
    for name, how in FLAGS.items():
        value = getattr(options, name)
        if value == getattr(base, name):
            continue
        if value is True:
            yield flag(name)
        elif isinstance(value, Mapping):
            for key, item in value.items():
                yield from (flag(name), _text(item) if key is None else f"{key}={_text(item)}")
        else:
            for item in value if how.is_repeatable else [value]:
                yield from (flag(name), _text(item, "." if how.parse is version else ","))


def _text(value: object, separator: str = ",") -> str:
    if isinstance(value, tuple):
        return separator.join(map(_text, value))
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return _SAMPLES if callable(value) else str(value)
