"""LiteRT.js, which runs the GPU accelerator over WebGPU, or LiteRT's own kernels as WebAssembly.

Its tensors are float32, int32 or uint8, and have the shapes that the file states.
"""

from __future__ import annotations

import dataclasses

from converter.errors import ConverterError, listing
from converter.ir import DType, Port, Program, Signature, Value
from converter.ir.types import F32, I32, U8, dtype_name
from converter.options import Options
from converter.rewrite.builder import Builder
from converter.targets import gpu
from converter.targets.trials import require_int32

_TYPES = (F32, I32, U8)
_STAND_INS = {"b": U8, "f": F32, "i": I32, "u": I32}


def _prepare(program: Program, options: Options) -> None:
    graphs = [signature.graph for signature in program.signatures]
    ends = [x for graph in graphs for x in (*graph.inputs, *graph.outputs)]
    require_int32(program, ends, options.calibration, "LiteRT.js passes no wider integers")
    changed = [each for signature in program.signatures for each in _retype(program, signature)]
    if changed:
        program.warn(
            f"LiteRT.js passes only float32, int32 and uint8, so {listing(changed)}. "
            "Values that the new type cannot hold come out wrong."
        )
    gpu.TARGET.prepare(program, options)


def _retype(program: Program, signature: Signature) -> list[str]:
    """Cast at both ends. Returns what changed."""
    graph, changed = signature.graph, []
    first, last = Builder(program, graph, next(iter(graph.nodes), None)), Builder(program, graph)

    def stand_in(port: Port, x: Value) -> DType | None:
        if x.dtype in _TYPES or x.type.quantization or x.dtype.kind not in _STAND_INS:
            return None
        first.source = last.source = port.key
        changed.append(f"{port.key} is {_STAND_INS[x.dtype.kind]} and not {dtype_name(x.dtype)}")
        return _STAND_INS[x.dtype.kind]

    for position, (port, x) in enumerate(zip(signature.inputs, list(graph.inputs), strict=True)):
        if (dtype := stand_in(port, x)) is not None:
            graph.inputs[position] = given = Value(x.type.with_dtype(dtype), x.name)
            graph.replace_uses(x, first.cast(given, x.dtype))
    graph.outputs = [
        x if (dtype := stand_in(port, x)) is None else last.cast(x, dtype)
        for port, x in zip(signature.outputs, graph.outputs, strict=True)
    ]
    return changed


def _check(program: Program) -> None:
    for signature in program.signatures:
        graph = signature.graph
        ports = [*signature.inputs, *signature.outputs]
        for port, x in zip(ports, [*graph.inputs, *graph.outputs], strict=True):
            if x.dtype not in _TYPES:
                raise ConverterError(
                    f"{port.key} is {dtype_name(x.dtype)}, which LiteRT.js cannot pass",
                    "Use uint8 or float32 with --input-type and --output-type, --text-as-bytes "
                    "for strings, and the two parts of a complex number.",
                )
            if not (x.type.is_static and x.type.size):
                raise ConverterError(
                    f"{port.key} is {x.type}, but LiteRT.js needs a fixed shape that is not empty",
                    "Pad it in the model, or cut the graph ahead of it with --output-tensor.",
                )
    gpu.TARGET.check(program)


TARGET = dataclasses.replace(gpu.TARGET, name="web", prepare=_prepare, check=_check)
