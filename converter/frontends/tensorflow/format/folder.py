"""Finds and opens the files of a SavedModel, and says what a wrong path holds instead."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from converter.errors import ConverterError, listing
from converter.frontends.kinds import kind_of, misplaced
from converter.frontends.tensorflow.format.protos import COPY_AGAIN, Proto, parse, text_to_binary
from converter.reading import LFS_POINTER, refuse_lfs_pointer

GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")

_GIVE_FOLDER = "Give the folder that holds saved_model.pb."
_GIVE_MODEL = (
    "Give a SavedModel's folder, a Keras file, a frozen graph, a JAX export or a flatbuffer."
)
# Files that lie beside a graph, and say nothing of what is there in its place.
_COMPANIONS = ("fingerprint.", "keras_metadata.", "variables.", ".")
# Folders that are searched for a model to suggest.
_MOST_SEARCHED = 200


@contextmanager
def opened(file: Path) -> Iterator[BinaryIO]:
    """One of the model's files, with every failure to read it as a ConverterError."""
    try:
        if not file.is_file():
            raise ConverterError(f"the file {file.parent.name}/{file.name} is missing", COPY_AGAIN)
        with file.open("rb") as stream:
            refuse_lfs_pointer(stream.read(len(LFS_POINTER)), file.name)
            stream.seek(0)
            yield stream
    except OSError as error:
        raise unreadable(file.name, error) from error


def unreadable(name: str, error: OSError) -> ConverterError:
    return ConverterError(f"{name} cannot be read: {error.strerror}")


def read(file: Path) -> bytes:
    with opened(file) as stream:
        return stream.read()


def find_graph_file(path: Path) -> Path:
    """The graph of the model at `path`: its folder, the graph itself, or a folder of versions."""
    try:
        if path.name in GRAPH_FILES and path.is_file():
            return path
        if file := _graph_file_in(path) or _newest_version(path):
            return file
        raise _not_a_model(path)
    except (OSError, ValueError) as error:
        raise ConverterError(f"the path cannot be read: {error}") from error


def read_meta_graphs(file: Path) -> list[Proto]:
    data = read(file)
    if file.suffix == ".pbtxt":
        data = text_to_binary("SavedModel", data, file.name)
    # A SavedModel's first field is a number. In a graph or a meta graph it is a message.
    if data.startswith(b"\n") and (kind := kind_of(file)):
        raise misplaced(file, kind)
    meta_graphs = list(parse("SavedModel", data, file.name).meta_graphs)
    if not meta_graphs:
        raise ConverterError(
            f"{file.name} holds no meta graph: it is empty, truncated or not a SavedModel",
            COPY_AGAIN,
        )
    return meta_graphs


def asset_path(folder: Path, name: str) -> Path:
    """Where an asset is. Its name is judged, not its target, so that symlinked files work."""
    relative = Path(name)
    if relative.anchor or ".." in relative.parts or "\0" in name:
        raise ConverterError(f"the asset {name!r} is outside the model's folder", COPY_AGAIN)
    return folder / "assets" / relative


def _graph_file_in(folder: Path) -> Path | None:
    return next((folder / name for name in GRAPH_FILES if (folder / name).is_file()), None)


def versions_in(folder: Path) -> list[Path]:
    """The newest first, as TensorFlow Serving picks among numbered folders."""
    children = folder.iterdir() if folder.is_dir() else ()
    versions = [child for child in children if child.name.isdecimal()]
    return sorted(versions, key=lambda child: (int(child.name), child.name), reverse=True)


def _newest_version(folder: Path) -> Path | None:
    return next(filter(None, map(_graph_file_in, versions_in(folder))), None)


def _not_a_model(path: Path) -> ConverterError:
    if not path.exists():
        return ConverterError(
            "there is no such file or folder", _nearby(path.parent) or _GIVE_MODEL
        )
    is_folder = path.is_dir()
    nearby = _nearby(path if is_folder else path.parent)
    if is_folder and nearby:
        return ConverterError("the folder has no saved_model.pb of its own", nearby)
    for file in sorted(path.iterdir()) if is_folder else [path]:
        if not (is_folder and file.name.startswith(_COMPANIONS)) and (kind := kind_of(file)):
            return misplaced(file, kind)
    if is_folder:
        remedy = _nearby(path.parent) or _GIVE_FOLDER
        return ConverterError("saved_model.pb is missing from the folder", remedy)
    return ConverterError("this file is not a model of any known kind", nearby or _GIVE_MODEL)


def _nearby(folder: Path) -> str | None:
    """A remedy that lists the models at or below the folder."""
    found = []
    for parent, children, files in itertools.islice(os.walk(folder), _MOST_SEARCHED):
        children[:] = sorted(child for child in children if not child.startswith("."))
        if not set(files).isdisjoint(GRAPH_FILES):
            found.append(parent)
        if len(Path(parent).parts) - len(folder.parts) >= 2:
            children.clear()
    return f"SavedModels nearby: {listing(found, most=5)}." if found else None
