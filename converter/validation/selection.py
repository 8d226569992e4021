"""The model that a file is said to come from, and whether their signatures agree."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property

from converter.artifacts.tasks import detection
from converter.errors import listing
from converter.frontends.source import Arrays, Prototype, Source
from converter.ir import Port, Program, Signature, Type
from converter.ir.program import DEFAULT_KEY
from converter.ir.types import F32, I32, I64
from converter.options import DETECTOR, Options
from converter.tflite.reader import ModelFile
from converter.tflite.task_metadata import task_of
from converter.tflite.text import metadata_of


class Selection:
    """What `options` select of a source. Where they select nothing, the file's keys do."""

    def __init__(self, source: Source, options: Options, file: ModelFile) -> None:
        is_chosen = bool(options.signature or options.exported_name)
        keys = list(file.signature_defs) or [DEFAULT_KEY]
        if metadata_of(file.program.signatures):
            options = dataclasses.replace(options, text_as_bytes=True)
        self.source = source
        self.options = options if is_chosen else source.selecting(keys, options)
        self.outline = source.outline(self.options)
        prototypes = self.outline.prototypes
        # The file's signatures, under the model's names.
        self.signatures = list(file.program.signatures)
        if not file.signature_defs:
            self.signatures = [_renamed(self.signatures[0], *next(iter(prototypes.items())))]
        elif is_chosen:
            self.signatures = [each for each in self.signatures if each.key in prototypes]
        task = task_of(file)
        self._is_detector = task is not None and task.kind == DETECTOR

    def as_in_file(self, answer: Arrays) -> Arrays:
        """A detector has kept four of its outputs, in the form that MediaPipe reads."""
        return detection.as_in_file(answer, self.signatures[0]) if self._is_detector else answer

    def faults(self) -> Iterator[str]:
        prototypes, noun = self.outline.prototypes, self.source.noun
        held = {signature.key: signature for signature in self.signatures}
        for key in prototypes.keys() - held.keys():
            yield f"the file lacks the signature {key}"
        for key, signature in held.items():
            if key in prototypes:
                prototype, kept = prototypes[key], {port.key for port in signature.outputs}
                outputs = [x for x in prototype.outputs if x.key in kept or not self._is_detector]
                yield from _differences(signature, prototype._replace(outputs=outputs), noun)
            else:
                yield f"the {noun} has no signature or function {key}"

    @cached_property
    def lowering(self) -> Program:
        """The model as it is before it is optimized, fitted to a target or quantized."""
        shapes = {**_agreed_shapes(self.signatures), **self.options.input_shape}
        return self.source.lower(dataclasses.replace(self.options, input_shape=shapes))


def _renamed(signature: Signature, key: str, prototype: Prototype) -> Signature:
    inputs = _matched(signature.inputs, prototype.inputs)
    return Signature(key, signature.graph, inputs, _matched(signature.outputs, prototype.outputs))


def _matched(ports: list[Port], wanted: list[Port]) -> list[Port]:
    """A file without signatures names its tensors as the model does, with or without `:0`."""
    if len(ports) == len(wanted) == 1:
        return wanted
    by_tensor = {port.tensor_name.removesuffix(":0"): port for port in wanted}
    return [by_tensor.get(port.tensor_name.removesuffix(":0"), port) for port in ports]


def _differences(signature: Signature, prototype: Prototype, noun: str) -> Iterator[str]:
    """The types of outputs are compared with their values, since a signature may misstate them."""
    sides = {
        "inputs": (signature.inputs, prototype.inputs),
        "outputs": (signature.outputs, prototype.outputs),
    }
    for side, both in sides.items():
        ours, theirs = (sorted(port.key for port in ports) for ports in both)
        if ours != theirs:
            yield (
                f"the {side} of {signature.key} are {listing(ours)} in the file, "
                f"but {listing(theirs)} in the {noun}"
            )
    wanted = {
        port.key: type for port, type in zip(prototype.inputs, prototype.input_types, strict=True)
    }
    for port, value in zip(signature.inputs, signature.graph.inputs, strict=True):
        if port.key in wanted and not stands_for(value.type, wanted[port.key]):
            yield (
                f"the input {port.key} of {signature.key} is {value.type} in the file, "
                f"but {wanted[port.key]} in the {noun}"
            )


def stands_for(stored: Type, original: Type) -> bool:
    """Whether a file's input or output can be the model's. TFLite Micro has int32 for int64."""
    is_quantized = stored.quantization and original.dtype == F32
    if is_quantized or (stored.dtype, original.dtype) == (I32, I64):
        stored = stored.with_dtype(original.dtype)
    return stored.admits(original)


def _agreed_shapes(signatures: Sequence[Signature]) -> dict[str, tuple[int, ...]]:
    """The shape of each input name that has but one. Some models only convert once pinned."""
    shapes: dict[str, tuple[int, ...] | None] = {}
    for signature in signatures:
        for port, value in zip(signature.inputs, signature.graph.inputs, strict=True):
            if shapes.setdefault(port.key, value.type.sizes) != value.type.sizes:
                shapes[port.key] = None
    return {key: sizes for key, sizes in shapes.items() if sizes is not None}
