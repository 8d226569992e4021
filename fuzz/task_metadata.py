"""Fuzz the readers of task metadata and of packed files.

An input's first byte says whether the rest is the metadata, or the archive at a model's end.
"""

import contextlib
import io

import numpy as np

import converter
from converter.errors import ConverterError
from converter.ir import Program
from converter.ir.types import F32
from converter.tflite.encoder import TASK_METADATA
from converter.tflite.packed import read_packed, write_packed
from converter.tflite.reader import read
from converter.tflite.task_metadata import task_of
from fuzz import harness
from tests.support.small_programs import file_of, program_of

METADATA, ARCHIVE = b"\0", b"\1"
_FILES = {"labels.txt": b"cat\ndog\nbird\n"}
_TASKS = [
    ([1, 8, 8, 3], lambda b, x: b.MEAN(x, [1, 2]), {"task": "image-classifier", "std": 255}),
    ([1, 8, 8, 3], lambda b, x: b.ABS(x), {"task": "image-segmenter", "mean": [1, 2, 3]}),
    (
        [1, 16],
        lambda b, x: b.FULLY_CONNECTED(x, np.ones((3, 16), F32), None),
        {"task": "audio-classifier", "sample_rate": 16000},
    ),
]


def seeds():
    archive = io.BytesIO()
    write_packed(_FILES, archive)
    found = [ARCHIVE + archive.getvalue()]
    for sizes, body, options in _TASKS:
        with harness.refusable_file(file_of(program_of(body, x=(F32, sizes))), "plain") as path:
            labels, out = path.with_name("labels.txt"), path.with_name("task.tflite")
            labels.write_bytes(_FILES[labels.name])
            converter.convert(path, out, labels=labels, **options)
            found.append(METADATA + read(out).metadata[TASK_METADATA])
    assert len(found) == 1 + len(_TASKS)
    return found


def check(data):
    if data[:1] == ARCHIVE:
        with contextlib.suppress(ConverterError):
            read_packed(data[1:], len(data))
        return
    program = Program()
    program.metadata, program.packed_files = {TASK_METADATA: data[1:]}, _FILES
    str(task_of(program))


if __name__ == "__main__":
    harness.run(check, seeds())
