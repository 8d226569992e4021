"""Making a model one that MediaPipe Tasks, the Task Library and Android Studio take as it is."""

from __future__ import annotations

import dataclasses

from converter.artifacts.tasks import detection
from converter.artifacts.tasks.encoding import LABEL_FILE, encode
from converter.artifacts.tasks.expectations import check_shapes, check_types, class_count
from converter.artifacts.tasks.labels import Labels, read_labels
from converter.errors import ConverterError, UsageError
from converter.ir import Program, Quantization
from converter.ir.graph import SEALED
from converter.ir.types import U8
from converter.options import AUDIO_CLASSIFIER, DETECTOR, Options
from converter.samples.preprocessing import UNSCALED_PHOTOS, Preprocessing
from converter.tflite.encoder import TASK_METADATA
from converter.tflite.task_metadata import TaskMetadata, task_of


def prepare(program: Program, options: Options) -> TaskMetadata:
    """Refuse a lowered model that does not fit its task. What is not given is as it was stored."""
    kind, stored = str(options.task), task_of(program) or TaskMetadata(None)
    if kind == DETECTOR:
        detection.select_outputs(program, is_ordered=bool(options.output_order))
    check_shapes(program, kind)
    kept = Labels(stored.labels if stored.kind == kind else [])
    labels = _fitted(program, kind, read_labels(options.labels) if options.labels else kept)
    if kind == DETECTOR:
        detection.fix_length(program)
    mean, std, rate = Preprocessing.of(options, stored)
    if (pixels := program.signatures[0].graph.inputs[0].type.quantization) and not (mean or std):
        mean, std = (pixels.zero_points[0],), (1 / pixels.scales[0],)
    if kind == AUDIO_CLASSIFIER and not rate:
        raise UsageError(f"--task {kind} needs the rate of its input", "Add --sample-rate HZ.")
    if not {len(mean), len(std)} <= {0, 1, 3}:
        raise UsageError("--mean and --std each take one figure, or three for red, green and blue")
    for name in stored.label_files:
        program.packed_files.pop(name, None)
    return TaskMetadata(kind, labels, mean, std, rate)


def _fitted(program: Program, kind: str, labels: Labels) -> list[str]:
    if not labels.names:
        return []
    if kind == DETECTOR:
        return detection.labels_by_id(program, labels)
    count, named = class_count(program), [name for name in labels.names if name]
    if count == 1 and len(named) == 2:
        program.warn(f"the model has one score, which is labelled as that of {named[1]}")
        return named[1:]
    if len(named) == count:
        return named
    if len(labels.names) == count:
        return labels.filled()
    background = ", starting with the background" if count == len(named) + 1 else ""
    raise ConverterError(
        f"there are {len(named)} labels, but the model has {count} classes",
        f"Give one on each line, in the order of the model's scores{background}.",
    )


def recheck(program: Program, stored: TaskMetadata) -> None:
    """See that the metadata that came with a program still holds once it is finished."""
    if stored.kind and program.signatures[0].inputs:
        try:
            check_types(program, stored.kind)
            _take_pixels(program, stored)
        except ConverterError as error:
            program.warn(f"MediaPipe will not take the file as it is: {error.cause}")


def attach(program: Program, task: TaskMetadata) -> None:
    """To a finished program."""
    check_types(program, str(task.kind))
    if task.kind != AUDIO_CLASSIFIER:
        task = _with_scaling(program, task)
        _take_pixels(program, task)
    program.metadata[TASK_METADATA] = encode(program.signatures[0], task)
    if task.labels:
        program.packed_files[LABEL_FILE] = "".join(f"{name}\n" for name in task.labels).encode()


def _with_scaling(program: Program, task: TaskMetadata) -> TaskMetadata:
    """The mean and the deviation, of one length."""
    image, mean, std = program.signatures[0].graph.inputs[0], task.mean, task.std
    if not (mean or std) and (image.dtype != U8 or image.type.quantization):
        program.warn(UNSCALED_PHOTOS)
    mean, std = mean or (0.0,), std or (1.0,)
    if len({*mean}) == len({*std}) == 1:
        return dataclasses.replace(task, mean=mean[:1], std=std[:1])
    program.warn(
        "MediaPipe takes no mean or deviation that differs by channel, though the metadata holds "
        "them. For MediaPipe, scale the channels inside the model."
    )
    return dataclasses.replace(task, mean=(mean * 3)[:3], std=(std * 3)[:3])


def _is_converted(program: Program) -> bool:
    """Whether the input is only rescaled, so that it may have any scale."""
    users = program.signatures[0].graph.inputs[0].users
    ops = {node.options["original"].op if node.op == SEALED else node.op for node in users}
    return ops <= {"QUANTIZE", "DEQUANTIZE"}


def _take_pixels(program: Program, task: TaskMetadata) -> None:
    """MediaPipe gives a uint8 input the pixels as they are, whatever range calibration saw."""
    image = program.signatures[0].graph.inputs[0]
    if not (image.type.quantization and task.std and task.mean and _is_converted(program)):
        return
    if len({*task.mean}) > 1 or len({*task.std}) > 1 or not 0 <= task.mean[0] <= 255:
        raise ConverterError(
            "a uint8 input cannot stand for pixels with this mean and deviation",
            "Leave out --input-type. The model still computes in integers.",
        )
    pixels = Quantization((1 / task.std[0],), (round(task.mean[0]),))
    image.type = image.type._replace(quantization=pixels)
