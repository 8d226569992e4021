"""Reading a classifier's scores: its top labels, and its accuracy on class folders."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from converter.ir import Array, Signature
from converter.ops.endings import gives_classes, last_op
from converter.runtime.quantized.affine import to_real
from converter.samples.listing import PHOTOS, SOUNDS, kind_of_samples, sample_files
from converter.samples.sources import Batch

_MOST_CLASSES = 5
_MOST_FILES = 20


@dataclass(frozen=True)
class Score:
    index: int
    label: str | None
    score: float


@dataclass
class Tally:
    """Of samples whose folder names their class."""

    classes: Mapping[Path, int]
    correct: int = 0
    samples: int = 0

    def add(self, file: Path, picked: int) -> None:
        self.correct += picked == self.classes[file.parent]
        self.samples += 1

    @property
    def share(self) -> float:
        return self.correct / max(self.samples, 1)


class Classifier:
    """A signature whose one output has a score for each class."""

    def __init__(self, signature: Signature, labels: Sequence[str]) -> None:
        (port,), (value,) = signature.outputs, signature.graph.outputs
        self._key, self._type, self._labels = port.key, value.type, labels
        self._count = (value.type.sizes or (0,))[-1]
        self._threshold = 0.5 if last_op(value) == "LOGISTIC" else 0

    @classmethod
    def of(cls, signature: Signature, labels: Sequence[str]) -> Classifier | None:
        if len(signature.outputs) != 1:
            return None
        value = signature.graph.outputs[0]
        sizes = value.type.sizes or (0,)
        has_scores = value.dtype.kind == "f" or value.type.quantization
        if not has_scores or sizes[-1] < 1 or any(size != 1 for size in sizes[1:-1]):
            return None
        if labels:
            return cls(signature, labels) if len(labels) == sizes[-1] else None
        return cls(signature, ()) if gives_classes(signature.outputs[0].key, value) else None

    def scores(self, batch: Batch, outputs: Mapping[str, Array]) -> list[tuple[Path, Array]]:
        rows = to_real(outputs[self._key], self._type).reshape(-1, self._count)
        return list(zip(batch.origins, rows, strict=False))

    def top(self, scores: Array) -> list[Score]:
        best = np.argsort(-scores, kind="stable")[:_MOST_CLASSES].tolist()
        return [
            Score(at, self._labels[at] if self._labels else None, float(scores[at])) for at in best
        ]

    def classes_of(self, root: Path) -> dict[Path, int]:
        """The class of each folder of photos or sounds below the root, if all stand for one.

        Without labels, they count in the order that Keras gives them.
        """
        files = [x for x in sample_files([root]) if kind_of_samples(x) in (PHOTOS, SOUNDS)]
        folders = {file.parent for file in files}
        if not root.is_dir() or not folders or root in folders:
            return {}
        # A class folder may lie in `train`, or hold folders of its own.
        innermost, outermost = (
            {x: x.relative_to(root).parts[at] for x in folders} for at in (-1, 0)
        )
        return self._numbered(innermost) or self._numbered(outermost)

    def _numbered(self, folders: Mapping[Path, str]) -> dict[Path, int]:
        names = sorted({*folders.values()})
        if self._count == 1 and len(names) == 2:
            names.sort(key=lambda name: [_plain(name)] == [*map(_plain, self._labels)])
        elif self._labels:
            names = list(self._labels)
        elif len(names) != self._count:
            return {}
        known = {_plain(name): at for at, name in enumerate(names)}
        if any(_plain(name) not in known for name in folders.values()):
            return {}
        return {folder: known[_plain(name)] for folder, name in folders.items()}

    def class_of(self, scores: Array) -> int:
        return int(scores.argmax() if self._count > 1 else scores[0] > self._threshold)


class Predictions:
    """The top classes of each photo or sound that a classifier is run on."""

    def __init__(self, signature: Signature, labels: Sequence[str], root: Path | None) -> None:
        self._classifier = Classifier.of(signature, labels)
        self._tally = Tally(self._classifier.classes_of(root) if self._classifier and root else {})
        self._top: list[tuple[Path, list[Score]]] = []

    def add(self, batch: Batch, outputs: Mapping[str, Array]) -> None:
        is_media = batch.origins and kind_of_samples(batch.origins[0]) in (PHOTOS, SOUNDS)
        if self._classifier and is_media:
            for file, scores in self._classifier.scores(batch, outputs):
                self._top.append((file, self._classifier.top(scores)))
                if self._tally.classes:
                    self._tally.add(file, self._classifier.class_of(scores))

    def to_json(self) -> dict[str, Any]:
        top = [{"file": str(file), "classes": list(map(asdict, x))} for file, x in self._top]
        return {"top": top, "accuracy": self._tally.share if self._tally.samples else None}

    def lines(self) -> Iterator[str]:
        for file, top in self._top[:_MOST_FILES]:
            scores = (f"{x.label or f'class {x.index}'} {x.score:.3g}" for x in top)
            yield f"  {file}: {', '.join(scores)}"
        if len(self._top) > _MOST_FILES:
            yield f"  and {len(self._top) - _MOST_FILES} more, which --json lists"
        if self._tally.samples:
            yield f"accuracy on {self._tally.samples} samples: {self._tally.share:.1%}"


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.casefold())
