"""Calls and their answers in a .npz file, keyed `<call>/<signature>/<in or out>/<name>`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from converter.errors import ConverterError
from converter.frontends.source import Arrays, Call
from converter.samples.saving import array_archive
from converter.samples.stored import StoredArray, stored_arrays
from converter.tflite.elements import as_strings

_KEY = re.compile(r"([0-9]{1,9})/(.*?)/(in|out)/(.*)", re.DOTALL)
# In place of the arrays of a call that has none, as one of `reset_state`.
_NO_NAME = ""
_RECORD = "Make one with: convert validate MODEL --saved-model DIR --record FILE.npz"


def recorded(path: Path, answered: Iterable[tuple[Call, Arrays]]) -> Iterator[tuple[Call, Arrays]]:
    """Passes the calls on. The file is put in place after the last."""
    with array_archive(path) as add:
        for number, (call, answer) in enumerate(answered):
            for side, tensors in (("in", call.inputs), ("out", answer)):
                add({f"{number}/{call.signature}/{side}/{name}": x for name, x in tensors.items()})
            if not (call.inputs or answer):
                add({f"{number}/{call.signature}/in/{_NO_NAME}": np.zeros(0)})
            yield call, answer


class RecordedCall(NamedTuple):
    signature: str
    inputs: dict[str, StoredArray]
    outputs: dict[str, StoredArray]

    @property
    def call(self) -> Call:
        return Call(self.signature, _loaded(self.inputs))

    @property
    def answer(self) -> Arrays:
        return _loaded(self.outputs)


@contextmanager
def open_recording(path: Path) -> Iterator[list[RecordedCall]]:
    if not path.is_file():
        raise ConverterError(
            f"the recording {path} does not exist",
            "Pass --against tensorflow, unoptimized, or a file that --record wrote.",
        )
    with ExitStack() as files:
        try:
            calls = _calls(files.enter_context(stored_arrays(path)))
        except ConverterError as error:
            raise ConverterError(f"{path} is not a recording: {error.cause}", _RECORD) from None
        yield calls


def _calls(arrays: StoredArray | dict[str, StoredArray]) -> list[RecordedCall]:
    if not isinstance(arrays, dict) or not arrays:
        raise ConverterError("it holds no named arrays")
    calls: dict[tuple[int, str], RecordedCall] = {}
    for key, array in arrays.items():
        if not (match := _KEY.fullmatch(key)):
            raise ConverterError(f"its array {key!r} is not named like 0/serving_default/in/x")
        if array.dtype.kind not in "biufcSU":
            raise ConverterError(f"its entry {key!r} holds neither numbers nor strings")
        number, signature, side, name = match.groups()
        call = calls.setdefault((int(number), signature), RecordedCall(signature, {}, {}))
        if name != _NO_NAME or array.shape != (0,):
            (call.inputs if side == "in" else call.outputs)[name] = array
    if [number for number, _ in sorted(calls)] != list(range(len(calls))):
        raise ConverterError("its calls are not numbered 0, 1, 2 and so on")
    return [calls[key] for key in sorted(calls)]


def _loaded(stored: dict[str, StoredArray]) -> Arrays:
    arrays = {name: x.load().astype(x.dtype.newbyteorder("=")) for name, x in stored.items()}
    return {name: as_strings(x) if x.dtype.kind in "SU" else x for name, x in arrays.items()}
