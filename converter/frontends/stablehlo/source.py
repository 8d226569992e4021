"""The bytes of `jax.export`'s `serialize()` as a source."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from converter.errors import ConverterError
from converter.frontends.source import Arrays, Call, Outline, Prototype, Source
from converter.frontends.stablehlo.format.bytecode import read
from converter.frontends.stablehlo.format.elements import TOKEN
from converter.frontends.stablehlo.format.exported import Exported, damaged_export, read_exported
from converter.frontends.stablehlo.format.module import Module
from converter.frontends.stablehlo.lowering import lower_main
from converter.frontends.stablehlo.naming import input_names, output_names
from converter.ir import Constant, Dim, Graph, Port, Program, Signature, Sym, Type, Value
from converter.ir.constant import SMALL
from converter.ir.program import DEFAULT_KEY
from converter.ir.types import U8
from converter.ops import has_effect
from converter.options import Options
from converter.rewrite.builder import Builder
from converter.rewrite.ports import check_port_names, ordered, pinned
from converter.tflite.mapping import mapped


class OpenExport(NamedTuple):
    """An export that is open. Its names are in JAX's order."""

    exported: Exported
    module: Module
    inputs: list[str]
    outputs: list[str]


class JaxSource(Source):
    noun = "JAX export"
    kind = "jax_export"
    judge = "JAX"

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def files(self) -> list[Path]:
        return [self.path]

    @contextmanager
    def opened(self) -> Iterator[OpenExport]:
        """Weights stay ranges of the file, and can be loaded after the block too."""
        with mapped(self.path) as (data, load):

            def weights(span: range) -> Constant:
                if len(span) <= SMALL:
                    return Constant.of(np.frombuffer(data[span.start : span.stop], U8))
                return Constant((self.path, span), U8, (len(span),), lambda: load(span))

            exported = read_exported(data)
            module = read(data, exported.module, weights)
            results = [slot for slot in module.function("main").results if slot.type != TOKEN]
            if len(results) != len(exported.results):
                raise damaged_export("its results are miscounted")
            if not results:
                raise ConverterError("the exported function returns nothing", "Return an array.")
            names = input_names(exported, module), output_names(exported, module)
            yield OpenExport(exported, module, *names)

    def op_counts(self) -> dict[str, int]:
        with self.opened() as function:
            return dict(sorted(Counter(op.kind for op in function.module.walk()).items()))

    def lower(self, options: Options) -> Program:
        with self.opened() as function:
            inputs, types, outputs = _prototype(function, options)
            program, graph = Program(), Graph(DEFAULT_KEY, [Value(type) for type in types])
            by_name = {port.key: x for port, x in zip(inputs, graph.inputs, strict=True)}
            exported, b = function.exported, Builder(program, graph)
            kept = [by_name[function.inputs[at]] for at in exported.kept]
            results = lower_main(b, function.module, kept, exported.platforms, options)
        graph.outputs = [results[function.outputs.index(port.key)] for port in outputs]
        program.signatures.append(Signature(DEFAULT_KEY, graph, inputs, outputs))
        for each in reversed(program.graphs):
            each.prune(has_effect)
        return program

    def outline(self, options: Options) -> Outline:
        with self.opened() as function:
            return Outline(
                {DEFAULT_KEY: _prototype(function, options)},
                changes_state=False,
                has_half_precision=function.module.has_half_precision,
            )

    def answers(self, options: Options, calls: Iterable[Call]) -> Iterator[Arrays]:
        from converter.frontends.stablehlo.reference import answers

        with self.opened() as function:
            yield from answers(self.path, function, calls)


def _prototype(function: OpenExport, options: Options) -> Prototype:
    if unknown := [key for key in options.signature if key != DEFAULT_KEY]:
        raise ConverterError(
            f"there is no signature {unknown[0]!r}", f"A JAX export has only {DEFAULT_KEY}."
        )
    if options.exported_name or options.input_tensor or options.output_tensor:
        raise ConverterError(
            "--exported-name, --input-tensor and --output-tensor select parts of TensorFlow graphs",
            "Export the part that you want as a JAX function of its own.",
        )
    check_port_names(options, function.inputs, function.outputs)
    types = _input_types(function, options)
    inputs = ordered(function.inputs, options.input_order, "--input-order")
    outputs = ordered(function.outputs, options.output_order, "--output-order")
    return Prototype(
        [Port(name, name) for name in inputs],
        [types[name] for name in inputs],
        [Port(name, name) for name in outputs],
    )


def _input_types(function: OpenExport, options: Options) -> dict[str, Type]:
    """A symbolic size is one size in all inputs, so pinning it in one pins it in the others."""
    arguments = dict(zip(function.inputs, function.exported.arguments, strict=True))
    symbols: dict[str, Dim] = {}

    def type_of(name: str) -> Type:
        _, dtype, shape = arguments[name]
        dims = (n if isinstance(n, int) else symbols.setdefault(n, Sym()) for n in shape)
        return pinned(name, Type(dtype, tuple(dims)), options)

    for name in sorted(arguments, key=lambda name: name not in options.input_shape):
        for size, dim in zip(arguments[name].shape, type_of(name).shape, strict=True):
            if isinstance(size, str) and isinstance(dim, int):
                symbols[size] = dim
    return {name: type_of(name) for name in arguments}
