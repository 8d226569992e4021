"""The stand-in for `tf.lite.TFLiteConverter`."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

from converter.api import convert
from converter.compat import saving
from converter.compat.absent import absent
from converter.compat.saving import Saved
from converter.compat.settings import Settings


class _Explaining(type):
    def __getattr__(cls, name: str) -> NoReturn:
        raise absent(cls.__name__, name)


class TFLiteConverter(Settings, metaclass=_Explaining):
    def __init__(
        self,
        saved_model_dir: str | PathLike[str],
        signature_keys: Iterable[str] | None = None,
        tags: Iterable[str] | None = None,
    ) -> None:
        super().__init__()
        # Gives the model as a file, which it may write into a folder. Weights are read only then.
        self._save: Callable[[Path], Saved] = partial(
            saving.saved_model, saved_model_dir, signature_keys, tags
        )

    @classmethod
    def from_saved_model(
        cls,
        saved_model_dir: str | PathLike[str],
        signature_keys: Iterable[str] | None = None,
        tags: Iterable[str] | None = None,
    ) -> TFLiteConverter:
        return cls(saved_model_dir, signature_keys, tags)

    @classmethod
    def from_keras_model(cls, model: object) -> TFLiteConverter:
        return cls._of(partial(saving.keras_model, model))

    @classmethod
    def from_concrete_functions(
        cls, funcs: Iterable[object], trackable_obj: object = None
    ) -> TFLiteConverter:
        return cls._of(partial(saving.concrete_functions, list(funcs), trackable_obj))

    @classmethod
    def from_frozen_graph(
        cls,
        graph_def_file: str | PathLike[str],
        input_arrays: Sequence[str],
        output_arrays: Sequence[str],
        input_shapes: Mapping[str, Sequence[int | None] | None] | None = None,
    ) -> TFLiteConverter:
        saved = saving.frozen_graph(graph_def_file, input_arrays, output_arrays, input_shapes or {})
        return cls._of(lambda scratch: saved)

    @classmethod
    def _of(cls, save: Callable[[Path], Saved]) -> TFLiteConverter:
        converter = cls("")
        converter._save = save
        return converter

    def convert(self) -> bytes:
        """The flatbuffer."""
        options: dict[str, Any] = self._options()
        with tempfile.TemporaryDirectory() as scratch:
            model, selection = self._save(Path(scratch))
            out = Path(scratch, "model.tflite")
            convert(model, out, **selection, **options)
            return out.read_bytes()
