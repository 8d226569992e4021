"""Writing a task's metadata, under the names by which its readers find each part."""

from __future__ import annotations

from typing import Any

from converter._schema import metadata as schema
from converter.ir import Signature, Value
from converter.ir.types import U8
from converter.ops import Trait, has_trait
from converter.options import AUDIO_CLASSIFIER, DETECTOR, EMBEDDER, SEGMENTER
from converter.tflite.encoder import Encoder, Ref
from converter.tflite.task_metadata import (
    AXIS_LABELS,
    CONTENTS,
    IDENTIFIER,
    VALUE_LABELS,
    TaskMetadata,
)

LABEL_FILE = "labels.txt"

_COLOURS = schema.ENUMS["ColorSpaceType"]
# The releases of the schema that brought what each task uses.
_FIRST_VERSIONS = {DETECTOR: "1.2.0", AUDIO_CLASSIFIER: "1.3.0"}
# Where left, top, right and bottom stand in TensorFlow's [ymin, xmin, ymax, xmax].
_CORNERS = (1, 0, 3, 2)
_CONFIDENCE_MAKERS = ("SOFTMAX", "LOGISTIC", "RELU_0_TO_1")
_LOGIT_MAKERS = ("TRANSPOSE_CONV", "LOG", "SHAPE")


def encode(signature: Signature, task: TaskMetadata) -> bytes:
    writer, graph = _Writer(task), signature.graph
    fields = {"input_tensor_metadata": [writer.input(graph.inputs[0])], **writer.outputs()}
    version = _FIRST_VERSIONS.get(str(task.kind), "1.0.0")
    if task.kind == SEGMENTER and _are_logits(graph.outputs[0]):
        is_binary = graph.outputs[0].shape[-1] == 1
        fields["custom_metadata"] = [writer.activation("SIGMOID" if is_binary else "SOFTMAX")]
        version = "1.5.0"
    subgraph = writer.table("SubGraphMetadata", fields)
    model = {"name": task.kind, "subgraph_metadata": [subgraph], "min_parser_version": version}
    return writer.finish(writer.table("ModelMetadata", model), 8, IDENTIFIER)


def _are_logits(scores: Value) -> bool:
    """Whether nothing has made confidences of them since the last layer. A resize may follow."""
    pending, seen = [scores], {scores}
    while pending:
        node = pending.pop().producer
        if not node or node.op in _LOGIT_MAKERS or has_trait(node, Trait.AFFINE):
            continue
        if node.op in _CONFIDENCE_MAKERS or has_trait(node, Trait.RANKS | Trait.COMPARES):
            return False
        pending += set(node.operands) - seen
        seen.update(node.operands)
    return True


class _Writer(Encoder):
    def __init__(self, task: TaskMetadata) -> None:
        super().__init__(schema)
        self._task = task

    def input(self, value: Value) -> Ref:
        task = self._task
        if task.kind == AUDIO_CLASSIFIER:
            audio = self._content("AudioProperties", sample_rate=task.sample_rate, channels=1)
            return self._tensor("audio", audio)
        scaling = self.table("NormalizationOptions", {"mean": task.mean, "std": task.std})
        tag = schema.UNIONS["ProcessUnitOptions"]["NormalizationOptions"]
        channels = [(0.0, 1.0)] if value.dtype == U8 else [*zip(task.mean, task.std, strict=True)]
        ends = {"min": 0, "max": 255}
        limits = {end: [(pixel - x) / by for x, by in channels] for end, pixel in ends.items()}
        return self._tensor(
            "image",
            self._content("ImageProperties", color_space=_COLOURS.index("RGB")),
            process_units=[self.table("ProcessUnit", {"options_type": tag, "options": scaling})],
            stats=self.table("Stats", limits),
        )

    def outputs(self) -> dict[str, Any]:
        kind = self._task.kind
        if kind == DETECTOR:
            return self._detections()
        if kind == SEGMENTER:
            grey = _COLOURS.index("GRAYSCALE")
            name, content = "masks", self._content("ImageProperties", (1, 2), color_space=grey)
        else:
            name = "embedding" if kind == EMBEDDER else "probability"
            content = self._content("FeatureProperties")
        tensor = self._tensor(name, content, associated_files=self._labels(AXIS_LABELS))
        return {"output_tensor_metadata": [tensor]}

    def _detections(self) -> dict[str, Any]:
        boundaries = schema.ENUMS["BoundingBoxType"].index("BOUNDARIES")
        boxes = self._content("BoundingBoxProperties", (2, 2), index=_CORNERS, type=boundaries)
        features = self._content("FeatureProperties", (2, 2))
        group = {"name": "detection_result", "tensor_names": ["location", "category", "score"]}
        return {
            "output_tensor_metadata": [
                self._tensor("location", boxes),
                self._tensor("category", features, associated_files=self._labels(VALUE_LABELS)),
                self._tensor("score", features),
                self._tensor("number of detections", self._content("FeatureProperties")),
            ],
            "output_tensor_groups": [self.table("TensorGroup", group)],
        }

    def activation(self, name: str) -> Ref:
        """What MediaPipe applies to a segmenter's logits, to get confidences."""
        inner = Encoder(schema)
        fields = {
            "activation": schema.ENUMS["Activation"].index(name),
            "min_parser_version": "1.0.0",
        }
        data = inner.finish(inner.table("ImageSegmenterOptions", fields), 8, b"V001")
        return self.table("CustomMetadata", {"name": "SEGMENTER_METADATA", "data": data})

    def _tensor(self, name: str, content: Ref, **fields: Any) -> Ref:
        described = {"name": name, "content": content, "stats": self.table("Stats", {})}
        return self.table("TensorMetadata", described | fields)

    def _content(self, kind: str, axes: tuple[int, int] | None = None, **properties: Any) -> Ref:
        fields = {
            "content_properties_type": CONTENTS[kind],
            "content_properties": self.table(kind, properties),
            "range": axes and self.table("ValueRange", {"min": axes[0], "max": axes[1]}),
        }
        return self.table("Content", fields)

    def _labels(self, type: int) -> list[Ref] | None:
        file = {"name": LABEL_FILE, "type": type}
        return [self.table("AssociatedFile", file)] if self._task.labels else None
