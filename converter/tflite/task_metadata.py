"""Reading the metadata from which MediaPipe and Android Studio learn how to use a model."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from converter._schema import metadata as schema
from converter.errors import ConverterError
from converter.ir import Program
from converter.options import AUDIO_CLASSIFIER, CLASSIFIER, DETECTOR, EMBEDDER, SEGMENTER, TASKS
from converter.tflite.decoder import Decoder, Table
from converter.tflite.encoder import TASK_METADATA
from converter.tflite.reader import ModelFile

IDENTIFIER = b"M001"
CONTENTS = schema.UNIONS["ContentProperties"]
AXIS_LABELS, VALUE_LABELS = (
    schema.ENUMS["AssociatedFileType"].index(f"TENSOR_{each}_LABELS") for each in ("AXIS", "VALUE")
)


@dataclass(frozen=True)
class TaskMetadata:
    """The fields are the keys of `task` in `convert inspect --json`."""

    # None where another tool's metadata is for none of our tasks.
    kind: str | None
    labels: list[str] = field(default_factory=list)
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    sample_rate: int | None = None
    # The packed files that hold the labels, in any language.
    label_files: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        parts = [f"task: {self.kind or 'another'}"]
        for name, values in (("mean", self.mean), ("std", self.std)):
            parts += [f"{name} {','.join(f'{x:g}' for x in values)}"] if values else []
        parts += [f"{self.sample_rate} Hz"] if self.sample_rate else []
        shown = ", ".join([*self.labels[:5], "..."] if len(self.labels) > 5 else self.labels)
        return "; ".join([*parts, f"{len(self.labels)} labels: {shown}"] if shown else parts)


def task_of(holder: Program | ModelFile) -> TaskMetadata | None:
    """No runtime reads the metadata, so a model whose metadata is damaged counts as having none."""
    data = holder.metadata.get(TASK_METADATA, b"")
    try:
        model = Decoder(data, schema).root("ModelMetadata") if data[4:8] == IDENTIFIER else None
    except ConverterError:
        return None
    if not (model and model["subgraph_metadata"]):
        return None
    graph = model["subgraph_metadata"][0]
    inputs, outputs = graph["input_tensor_metadata"], graph["output_tensor_metadata"]
    units = (unit["options"] for tensor in inputs[:1] for unit in tensor["process_units"])
    scaling = next(filter(None, units), {"mean": (), "std": ()})
    mean, std = (tuple(float(f"{x:.7g}") for x in scaling[key]) for key in ("mean", "std"))
    is_usable = all(map(math.isfinite, (*mean, *std))) and 0 not in std
    audio = next(iter(_contents(inputs, "AudioProperties")), {})
    files = [
        file["name"]
        for tensor in outputs
        for file in tensor["associated_files"]
        if file["type"] in (AXIS_LABELS, VALUE_LABELS)
    ]
    text = holder.packed_files.get(files[0], b"") if files else b""
    return TaskMetadata(
        model["name"] if model["name"] in TASKS else _kind(inputs, outputs, bool(files)),
        [line.decode(errors="replace") for line in text.splitlines()],
        *((mean, std) if is_usable else ((), ())),
        sample_rate=audio.get("sample_rate") or None,
        label_files=files,
    )


def _contents(tensors: list[Table], kind: str) -> list[Table]:
    contents = filter(None, (tensor["content"] for tensor in tensors))
    found = (x for x in contents if x["content_properties_type"] == CONTENTS[kind])
    return [x["content_properties"] or {} for x in found]


def _kind(inputs: list[Table], outputs: list[Table], has_labels: bool) -> str | None:
    if _contents(inputs, "AudioProperties"):
        return AUDIO_CLASSIFIER
    if not _contents(inputs, "ImageProperties"):
        return None
    if _contents(outputs, "BoundingBoxProperties"):
        return DETECTOR
    if _contents(outputs, "ImageProperties"):
        return SEGMENTER
    return CLASSIFIER if has_labels else EMBEDDER if len(outputs) == 1 else None
