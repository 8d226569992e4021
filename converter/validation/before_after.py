"""What quantizing costs a classifier, on samples in class folders."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from converter.frontends.source import Source
from converter.options import Options
from converter.pipeline import build
from converter.progress import Progress
from converter.report.conversion import ClassAccuracy
from converter.runtime.isolation import default_runtime, isolated_engine
from converter.samples.preprocessing import Preprocessing, SampleSet
from converter.samples.sources import read_batches
from converter.tflite.reader import read
from converter.tflite.task_metadata import TaskMetadata
from converter.tflite.writer import write
from converter.validation.calls import types_of
from converter.validation.classes import Classifier, Tally

_MOST_CALLS = 1000


def class_accuracy(
    source: Source, draft: Path, options: Options, task: TaskMetadata | None, progress: Progress
) -> ClassAccuracy | None:
    """Of the draft and of the same conversion in float. None unless the folders name classes."""
    root, *others = options.calibration.values()
    if others or not (isinstance(root, Path) and root.is_dir()):
        return None
    labels, signature = task.labels if task else [], read(draft).program.signatures[0]
    classifier = Classifier.of(signature, labels)
    if not (classifier and (classes := classifier.classes_of(root))):
        return None
    samples = SampleSet(root, Preprocessing.of(options, task))

    def tally(path: Path, advance: Callable[[], None]) -> Tally:
        with isolated_engine(path, options.runtime or default_runtime()) as engine:
            own, total = engine.signature(signature.key), Tally(classes)
            scorer = Classifier(own, labels)
            batches = read_batches(samples, types_of(own.inputs, own.graph.inputs))
            for batch in itertools.islice(batches, _MOST_CALLS):
                for file, scores in scorer.scores(batch, engine.run(own.key, batch.inputs)):
                    total.add(file, scorer.class_of(scores))
                advance()
        return total

    plain = replace(
        options, quantize=None, recipe=None, dump=None, calibration={}, target="cpu", task=None
    )
    with tempfile.TemporaryDirectory() as folder, progress("classifying", None) as advance:
        with (original := Path(folder, "float.tflite")).open("wb") as file:
            write(build(source, plain).program, file)
        before, after = (tally(path, advance) for path in (original, draft))
    return ClassAccuracy(before.share, after.share, after.samples)
