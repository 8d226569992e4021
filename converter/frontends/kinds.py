"""Telling what a file is by its content: a model that is read, or what people bring instead."""

from __future__ import annotations

import mmap
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from converter.errors import ConverterError
from converter.reading import LFS_POINTER

_HEAD_BYTES = 4096
KERAS_PARTS = ("config.json", "metadata.json", "model.weights.h5")


class Content:
    """A file, read only as far as a question needs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as stream:
            self.head = stream.read(_HEAD_BYTES)

    def holds(self, part: bytes) -> bool:
        with self.path.open("rb") as stream:
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ).find(part) >= 0

    @cached_property
    def members(self) -> list[str]:
        """The names in a zip archive."""
        if not self.head.startswith(b"PK\3\4"):
            return []
        import zipfile

        try:
            with zipfile.ZipFile(self.path) as archive:
                return archive.namelist()
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            cause = f"{self.path.name} is a zip archive that is truncated or corrupt"
            raise ConverterError(cause, "Copy or save the model again.") from error


Test = Callable[[Content], bool]


class Readable(NamedTuple):
    title: str
    test: Test
    # The `Source` that takes the file's path, as MODULE:CLASS under `converter.frontends`.
    source: str


class Foreign(NamedTuple):
    title: str
    test: Test
    remedy: str


def _starts(pattern: bytes) -> Test:
    return lambda file: re.match(pattern, file.head, re.DOTALL) is not None


def _zips(pattern: str) -> Test:
    return lambda file: any(re.fullmatch(pattern, name) for name in file.members)


_is_hdf5 = _starts(rb"\x89HDF\r\n")
# The length of a field of a protocol buffer.
_LENGTH = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_TEXT_GRAPH = rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*(node|library|versions)\s*:?\s*[{<]"
# The first node, and its name.
_BINARY_GRAPH = rb"\n%b\n%b[A-Za-z0-9._]" % (_LENGTH, _LENGTH)

_GIVE_FOLDER = "Give the folder that holds saved_model.pb."
_REBUILD = "Build the model in its framework, load these weights, and save or export all of it."
_RESTORE = "Restore it, and export it with tf.saved_model.save."
_FROM_PYTORCH = "Export the model with litert-torch, and give that .tflite file."

FLATBUFFER = Readable(
    "a TFLite flatbuffer", _starts(rb"....TFL3"), "tflite.source:FlatbufferSource"
)
KERAS = Readable(
    "a Keras model",
    lambda x: "config.json" in x.members or (_is_hdf5(x) and x.holds(b"model_config")),
    "keras.source:KerasSource",
)
# The first that fits is the file's kind.
_KINDS = (
    FLATBUFFER,
    KERAS,
    Readable(
        "a frozen graph (GraphDef)",
        _starts(_TEXT_GRAPH + b"|" + _BINARY_GRAPH),
        "tensorflow.source:FrozenGraphSource",
    ),
    Readable(
        "a JAX export",
        # A flatbuffer without an identifier, which holds MLIR's bytecode.
        lambda x: _starts(rb"[\x04-\xfc]\0\0\0")(x) and x.holds(b"ML\xefR"),
        "stablehlo.source:JaxSource",
    ),
    Foreign(
        "a Git LFS pointer, not the file itself",
        _starts(LFS_POINTER),
        "Run `git lfs pull`.",
    ),
    Foreign(
        "a web page",
        _starts(rb"(?i)\s*<(!doctype html|html)"),
        "Download the model again, from the link to the file itself.",
    ),
    Foreign(
        "an ONNX model",
        _starts(rb"\x08[\x03-\x1f](\x12(\0|[\x01-\x7f][ -~])|[\x1a\x22\x28\x32\x3a])"),
        "Turn it into a SavedModel or a flatbuffer with onnx2tf, and give that.",
    ),
    Foreign("a PyTorch checkpoint", _zips(r".*/(data\.pkl|archive_format)"), _FROM_PYTORCH),
    Foreign(
        "a pickle, such as a PyTorch checkpoint", _starts(rb"\x80[\x02-\x05][^\0]"), _FROM_PYTORCH
    ),
    Foreign("a file of weights alone (HDF5)", _is_hdf5, _REBUILD),
    Foreign("a file of weights alone (safetensors)", _starts(rb'....\0{4}\{\s*"'), _REBUILD),
    Foreign("a file of weights alone (GGUF)", _starts(rb"GGUF"), _REBUILD),
    Foreign("a file of weights alone (Flax)", _starts(rb"[\x81-\x8f][\xa1-\xbf]\w"), _REBUILD),
    Foreign(
        "a file of arrays or weights alone (NumPy)",
        lambda x: x.head.startswith(b"\x93NUMPY") or _zips(r".*\.npy")(x),
        _REBUILD,
    ),
    Foreign(
        "an archive",
        _starts(rb"PK\x03\x04|\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|.{257}ustar"),
        "Unpack it, and give the model that is inside.",
    ),
    Foreign("the graph of a SavedModel", _starts(rb"\x08\x01\x12"), _GIVE_FOLDER),
    Foreign("a bare meta graph", _starts(rb"\n%b[\x12\x2a]" % _LENGTH), _RESTORE),
    Foreign(
        "a training checkpoint",
        # Its parts begin with data, so only their names tell.
        lambda x: bool(re.search(r"^checkpoint$|\.(ckpt|index|data-\d+-of-\d+)$", x.path.name)),
        _RESTORE,
    ),
    Foreign(
        "a chunked graph",
        lambda x: x.path.suffix == ".cpb",
        "Export it without experimental_image_format.",
    ),
)


def kind_of(path: Path) -> Readable | Foreign | None:
    """None for any folder but an unzipped Keras file, and for a file of no known kind."""
    try:
        if not path.is_file():
            is_keras = all((path / name).is_file() for name in KERAS_PARTS)
            return KERAS if is_keras and not any(path.glob("saved_model.pb*")) else None
        content = Content(path)
        return next((kind for kind in _KINDS if kind.test(content)), None)
    except (OSError, ValueError) as error:
        raise ConverterError(f"the path cannot be read: {error}") from error


def misplaced(file: Path, kind: Readable | Foreign) -> ConverterError:
    """For a file that stands where a model, or a SavedModel's own graph, should."""
    if isinstance(kind, Foreign):
        return ConverterError(f"{file.name} is {kind.title}", kind.remedy)
    return ConverterError(
        f"{file.name} is {kind.title}, not a SavedModel", f"Give the file itself: {file}"
    )
