"""Calls and their answers in a .npz file, keyed `<call>/<signature>/<in or out>/<name>`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from converter.errors import ConverterError
from converter.frontends.source import Arrays, Call
from converter.samples.files import load_arrays
from converter.samples.saving import array_archive
from converter.tflite.elements import as_strings

_KEY = re.compile(r"([0-9]{1,9})/(.*?)/(in|out)/(.*)", re.DOTALL)
_RECORD = "Make one with: convert validate MODEL --saved-model DIR --record FILE.npz"


def recorded(path: Path, answered: Iterable[tuple[Call, Arrays]]) -> Iterator[tuple[Call, Arrays]]:
    """Passes the calls on. The file is put in place after the last."""
    with array_archive(path) as add:
        for number, (call, answer) in enumerate(answered):
            for side, tensors in (("in", call.inputs), ("out", answer)):
                add({f"{number}/{call.signature}/{side}/{name}": x for name, x in tensors.items()})
            yield call, answer


def read_recording(path: Path) -> list[tuple[Call, Arrays]]:
    if not path.is_file():
        raise ConverterError(
            f"the recording {path} does not exist",
            "Pass --against tensorflow, unoptimized, or a file that --record wrote.",
        )
    try:
        return _calls(load_arrays(path))
    except ConverterError as error:
        raise ConverterError(f"{path} is not a recording: {error.cause}", _RECORD) from None


def _calls(arrays: object) -> list[tuple[Call, Arrays]]:
    if not isinstance(arrays, dict) or not arrays:
        raise ConverterError("it holds no named arrays")
    sides: dict[tuple[int, str], dict[str, Arrays]] = defaultdict(lambda: {"in": {}, "out": {}})
    for key, array in arrays.items():
        if not (match := _KEY.fullmatch(key)):
            raise ConverterError(f"its array {key!r} is not named like 0/serving_default/in/x")
        kind = array.dtype.kind if hasattr(array, "dtype") else "V"
        if kind not in "biufcSU":
            raise ConverterError(f"its entry {key!r} holds neither numbers nor strings")
        native = array.astype(array.dtype.newbyteorder("="), copy=False)
        number, signature, side, name = match.groups()
        sides[int(number), signature][side][name] = as_strings(native) if kind in "SU" else native
    if [number for number, _ in sorted(sides)] != list(range(len(sides))):
        raise ConverterError("its calls are not numbered 0, 1, 2 and so on")
    return [(Call(key[1], sides[key]["in"]), sides[key]["out"]) for key in sorted(sides)]
