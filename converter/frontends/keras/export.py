"""The program that exports the Keras file of its argument, into the current folder.

It writes the SavedModel `exported`, or else `refusal.txt`. It runs in a process of its own.
"""

from __future__ import annotations

import re
import sys
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

# Keras 3 loads such a layer of Keras 2 without a word, and computes another function.
_CHANGED_SINCE_KERAS_2 = '"hard_sigmoid"'
_MOST_SHOWN = 300


class Refusal(Exception):
    pass


def export(path: Path) -> None:
    import keras

    if path.is_dir():
        name, (version, config) = "model", _config(path)
    elif zipfile.is_zipfile(path):
        name, (version, config) = "model.keras", _config(zipfile.Path(path))
    else:
        name, (version, config) = "model.h5", _hdf5_config(path)
    is_older = version.startswith(("1.", "2."))
    if is_older and _CHANGED_SINCE_KERAS_2 in config:
        raise Refusal(f"Keras {version} saved it, and Keras 3 gives its hard_sigmoid another slope")
    # Keras goes by the suffix.
    named = Path(name)
    named.symlink_to(path)
    try:
        model = keras.models.load_model(named, compile=False, safe_mode=True)
    except Exception as error:
        if not is_older:
            raise
        raise Refusal(f"it is from Keras {version}, today's tf_keras. {_cause(error)}") from None
    save_for_inference(model, "exported")


def save_for_inference(model: Any, folder: str) -> None:
    """As `model.export`, which would leave layers such as RandomFlip switched on."""
    import keras
    from keras.src.export.export_utils import get_input_signature

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", partial(model, training=False), get_input_signature(model))
    archive.write_out(folder, verbose=False)


def _config(folder: Path | zipfile.Path) -> tuple[str, str]:
    import json

    version = json.loads((folder / "metadata.json").read_bytes())["keras_version"]
    return version, (folder / "config.json").read_bytes().decode()


def _hdf5_config(path: Path) -> tuple[str, str]:
    import h5py

    with h5py.File(path) as file:
        return _text(file.attrs.get("keras_version", "")), _text(file.attrs["model_config"])


def _text(attribute: Any) -> str:
    return attribute.decode() if isinstance(attribute, bytes) else str(attribute)


def _cause(error: BaseException) -> str:
    """The innermost error's first sentence. What follows is advice, and the whole configuration."""
    if isinstance(error, Refusal):
        return str(error)
    while inner := error.__cause__ or error.__context__:
        error = inner
    sentence = re.split(r"(?<=\.) |\n", str(error).strip())[0][:_MOST_SHOWN].rstrip(".")
    return f"Keras 3 cannot load and export it in safe mode: {sentence}"


if __name__ == "__main__":
    try:
        export(Path(sys.argv[1]))
    # Keras raises errors of many unrelated classes.
    except Exception as error:
        Path("refusal.txt").write_text(_cause(error), "utf-8", "backslashreplace")
        sys.exit(1)
