"""The SavedModel that a file is said to come from, and whether their signatures agree."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property

from converter.errors import listing
from converter.frontends.tensorflow.format import SavedModel
from converter.frontends.tensorflow.lowering import legalize
from converter.frontends.tensorflow.lowering.entries import Export, exports
from converter.frontends.tensorflow.lowering.structure.inlining import Inliner
from converter.frontends.tensorflow.lowering.structure.steps import Step
from converter.ir import Port, Program, Signature, Type
from converter.ir.program import DEFAULT_KEY
from converter.ir.types import F32, I32, I64
from converter.options import Options
from converter.tflite.reader import ModelFile

_HALF_TYPES = ("float16", "bfloat16")


class Source:
    """What `options` select of a SavedModel. Where they select nothing, the file's keys do."""

    def __init__(self, model: SavedModel, options: Options, file: ModelFile) -> None:
        self.model = model
        self.options = _selecting(model, options, file)
        self.exports = {each.key: each for each in exports(model, self.options, Inliner(model))}
        # The file's signatures, under the model's names.
        self.signatures = list(file.program.signatures)
        if not file.signature_defs:
            self.signatures = [_renamed(self.signatures[0], next(iter(self.exports.values())))]
        elif options.signature or options.exported_name:
            self.signatures = [each for each in self.signatures if each.key in self.exports]

    def faults(self) -> Iterator[str]:
        held = {signature.key: signature for signature in self.signatures}
        for key in self.exports.keys() - held.keys():
            yield f"the file lacks the signature {key}"
        for key, signature in held.items():
            if key in self.exports:
                yield from _differences(signature, self.exports[key])
            else:
                yield f"the SavedModel has no signature or function {key}"

    @cached_property
    def lowering(self) -> Program:
        """The model as it is before it is optimized, fitted to a target or quantized."""
        shapes = {**_agreed_shapes(self.signatures), **self.options.input_shape}
        return legalize(self.model, dataclasses.replace(self.options, input_shape=shapes))

    @property
    def steps(self) -> Iterator[Step]:
        return (step for export in self.exports.values() for step in export.body.walk())

    @property
    def has_half_precision(self) -> bool:
        nodes = (step.node for step in self.steps)
        return any("T" in node.attrs and node.type_name("T") in _HALF_TYPES for node in nodes)


def _selecting(model: SavedModel, options: Options, file: ModelFile) -> Options:
    if options.signature or options.exported_name:
        return options
    keys = list(file.signature_defs) or [DEFAULT_KEY]
    signatures = tuple(key for key in keys if key in model.signature_keys)
    functions = tuple(key for key in keys if key not in signatures and key in model.exported_names)
    return dataclasses.replace(options, signature=signatures, exported_name=functions)


def _renamed(signature: Signature, export: Export) -> Signature:
    inputs = _matched(signature.inputs, export.inputs)
    return Signature(
        export.key, signature.graph, inputs, _matched(signature.outputs, export.outputs)
    )


def _matched(ports: list[Port], wanted: list[Port]) -> list[Port]:
    """A file without signatures names its tensors as the model does, with or without `:0`."""
    if len(ports) == len(wanted) == 1:
        return wanted
    by_tensor = {port.tensor_name.removesuffix(":0"): port for port in wanted}
    return [by_tensor.get(port.tensor_name.removesuffix(":0"), port) for port in ports]


def _differences(signature: Signature, export: Export) -> Iterator[str]:
    """The types of outputs are compared with their values, since a signature may misstate them."""
    sides = {
        "inputs": (signature.inputs, export.inputs),
        "outputs": (signature.outputs, export.outputs),
    }
    for side, both in sides.items():
        ours, theirs = (sorted(port.key for port in ports) for ports in both)
        if ours != theirs:
            yield (
                f"the {side} of {export.key} are {listing(ours)} in the file, "
                f"but {listing(theirs)} in the SavedModel"
            )
    wanted = {port.key: type for port, type in zip(export.inputs, export.input_types, strict=True)}
    for port, value in zip(signature.inputs, signature.graph.inputs, strict=True):
        if port.key in wanted and not stands_for(value.type, wanted[port.key]):
            yield (
                f"the input {port.key} of {export.key} is {value.type} in the file, "
                f"but {wanted[port.key]} in the SavedModel"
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
