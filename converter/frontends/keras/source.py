"""A `.keras` or `.h5` file as a source: the SavedModel that Keras exports of it."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from importlib.util import find_spec
from pathlib import Path

from converter.errors import ConverterError, missing_extra
from converter.frontends.kinds import KERAS_PARTS
from converter.frontends.tensorflow.format import load
from converter.frontends.tensorflow.source import TensorFlowSource

_EXPORT = Path(__file__).with_name("export.py")
_SETTINGS = {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1"}


class KerasSource(TensorFlowSource):
    noun = "Keras model"
    kind = "keras"

    def __init__(self, path: Path) -> None:
        if not find_spec("tensorflow"):
            raise missing_extra("TensorFlow, which exports a Keras file,", "tensorflow")
        scratch = Path(tempfile.mkdtemp(prefix="liteconvert-"))
        # Weights are read from the export when they are written.
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        _export(path, scratch)
        super().__init__(load(scratch / "exported"))
        self.path = path

    @property
    def files(self) -> list[Path]:
        return [self.path / x for x in KERAS_PARTS] if self.path.is_dir() else [self.path]


def _export(path: Path, scratch: Path) -> None:
    """In a process of its own, so that ours neither loads TensorFlow nor ends with it."""
    command = [sys.executable, "-P", str(_EXPORT), str(path.absolute())]
    child = subprocess.run(
        command, cwd=scratch, env=os.environ | _SETTINGS, input=b"", capture_output=True
    )
    if child.returncode:
        refusal = scratch / "refusal.txt"
        ended = f"Keras ended with status {child.returncode}"
        raise ConverterError(
            refusal.read_text("utf-8") if refusal.exists() else ended,
            "If you trust the file, export it where its own code and version of Keras are:\n"
            f"  model = keras.models.load_model({str(path)!r}, safe_mode=False)\n"
            '  model.export("exported")\n'
            "Then convert the folder `exported`.",
        )
