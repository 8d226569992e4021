"""A SavedModel or a frozen graph as a source."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from converter.files import model_files
from converter.frontends.source import Arrays, Call, Outline, Prototype, Source
from converter.frontends.tensorflow.format import SavedModel
from converter.frontends.tensorflow.format.frozen import FrozenGraph
from converter.frontends.tensorflow.lowering import lower
from converter.frontends.tensorflow.lowering.entries import Export, exports
from converter.frontends.tensorflow.lowering.flow.modules import modules_in
from converter.frontends.tensorflow.lowering.structure.inlining import Inliner
from converter.frontends.tensorflow.training import warn_of_training
from converter.ir import Program
from converter.options import Options

_HALF_TYPES = ("float16", "bfloat16")


class TensorFlowSource(Source):
    noun = "SavedModel"
    kind = "saved_model"
    judge = "TensorFlow"

    def __init__(self, model: SavedModel) -> None:
        self.model = model

    @property
    def files(self) -> list[Path]:
        return list(model_files(self.model.path))

    @property
    def warnings(self) -> list[str]:
        return [
            f"{folder} is a newer version, but has no saved_model.pb, so {self.model.path} is used"
            for folder in self.model.passed_over
        ]

    def lower(self, options: Options) -> Program:
        program = lower(self.model, options)
        warn_of_training(program)
        return program

    def outline(self, options: Options) -> Outline:
        chosen = self._exports(options)
        steps = [step for export in chosen for step in export.body.walk()]
        types = {step.node.type_name("T") for step in steps if "T" in step.node.attrs}
        return Outline(
            {x.key: Prototype(x.inputs, x.input_types, x.outputs) for x in chosen},
            changes_state=any(step.writes for step in steps),
            has_half_precision=not types.isdisjoint(_HALF_TYPES)
            or any(module.has_half_precision for module in modules_in(steps)),
        )

    def selecting(self, keys: Sequence[str], options: Options) -> Options:
        signatures = tuple(key for key in keys if key in self.model.signature_keys)
        others = (key for key in keys if key not in signatures)
        functions = tuple(key for key in others if key in self.model.exported_names)
        return dataclasses.replace(options, signature=signatures, exported_name=functions)

    def answers(self, options: Options, calls: Iterable[Call]) -> Iterator[Arrays]:
        from converter.frontends.tensorflow.reference import Selected, answers

        chosen = {export.key: export for export in self._exports(options)}
        return answers(Selected(self.model, options, chosen), calls)

    def _exports(self, options: Options) -> list[Export]:
        return exports(self.model, options, Inliner(self.model))


class FrozenGraphSource(TensorFlowSource):
    noun = "frozen graph"
    kind = "graph_def"

    def __init__(self, path: Path) -> None:
        super().__init__(FrozenGraph(path))
        self.path = path

    @property
    def files(self) -> list[Path]:
        return [self.path]
