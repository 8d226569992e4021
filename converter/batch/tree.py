"""The jobs for a tree of models."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from converter.batch.jobs import Job, is_inside, is_readable, model_name
from converter.errors import ConverterError
from converter.frontends.tensorflow.format.folder import GRAPH_FILES
from converter.options import parse_options
from converter.reading import walk

# What is left of a SavedModel that has lost its graph.
_REMAINS = ("fingerprint.pb", "keras_metadata.pb", "variables/variables.index")
_MODEL_SUFFIXES = (".tflite", ".keras", ".h5", ".hdf5", ".pb", ".onnx", ".pt", ".pth", ".mlir")
# Links may give one folder several names, each of which is converted.
_MOST_NAMES = 16


def tree_jobs(
    root: Path, out_dir: Path, flags: Mapping[str, Any], warn: Callable[[str], None]
) -> list[Job]:
    """A job for each model at or below the root, named by its path there."""
    options, base = parse_options(flags, Path.cwd()), root.absolute()
    names: dict[str, Path] = {}
    for model in sorted(_models(base, out_dir, warn), key=lambda path: (is_readable(path), path)):
        place = model.relative_to(base)
        name = model_name(model, place).as_posix()
        names[place.as_posix() if name in names else name] = model
    if not names:
        raise ConverterError(
            f"there is no SavedModel or other model under {root}",
            "Give a folder that holds models, or a TOML manifest.",
        )
    return [
        Job(root.resolve().name if name == "." else name, names[name], out_dir, options)
        for name in sorted(names)
    ]


def _models(root: Path, out_dir: Path, warn: Callable[[str], None]) -> Iterator[Path]:
    """Also the folders that cannot be read or have lost their graph, so that they fail."""
    unreadable: list[OSError] = []
    for folder, children, files in walk(root, unreadable.append, visits=_MOST_NAMES):
        is_model = _holds(folder, GRAPH_FILES)
        left_out = [name for name in children if is_model or name.startswith(".")]
        children[:] = [name for name in children if name not in left_out]
        for child in (folder / name for name in left_out):
            if _holds(child, GRAPH_FILES):
                why = "lies inside another model" if is_model else "is hidden"
                warn(f"{child} is left out, since it {why}")
        if is_model or _holds(folder, _REMAINS):
            yield folder
            continue
        for file in (folder / name for name in files if not name.startswith(".")):
            if file.suffix == ".tflite" and is_inside(file, out_dir):
                continue
            if is_readable(file):
                yield file
            elif not os.access(file, os.F_OK):
                warn(f"{file} is left out, since it is a link that leads nowhere")
            elif file.suffix.lower() in _MODEL_SUFFIXES:
                warn(f"{file} is left out, since it is damaged or no model that can be read")
    yield from (Path(error.filename) for error in unreadable)


def _holds(folder: Path, names: Sequence[str]) -> bool:
    return any(os.path.lexists(folder / name) for name in names)
