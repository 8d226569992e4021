"""A model as C++ source, for firmware that has no file system."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from converter.ir import Program, Signature, Type
from converter.ir.types import dtype_name
from converter.targets.micro.kernels import resolver_method

_BYTES_PER_LINE = 16
# What the vector loads of optimized kernels need.
_ALIGNMENT = 16


class Sources(NamedTuple):
    source: str
    header: str


def header_path(source: Path) -> Path:
    """Where the source file expects its header."""
    return source.with_name(f"{_identifier(source.stem)}.h")


def c_sources(
    model_path: Path, program: Program, name: str, arena: tuple[int, bool] | None = None
) -> Sources:
    """The texts of `name`.cc and of its header, whose symbols start with `name`.

    `arena` is a size, and whether it was measured.
    """
    stem, data = _identifier(name), model_path.read_bytes()
    pieces = (data[at : at + _BYTES_PER_LINE] for at in range(0, len(data), _BYTES_PER_LINE))
    rows = "".join(f"    0x{piece.hex(' ').replace(' ', ', 0x')},\n" for piece in pieces)
    source = (
        f'#include "{stem}.h"\n\n'
        f"alignas({_ALIGNMENT}) const unsigned char {stem}_data[] = {{\n{rows}}};\n"
        f"const unsigned int {stem}_size = {len(data)};\n"
    )
    return Sources(source, _header(stem, program, arena))


def _header(stem: str, program: Program, arena: tuple[int, bool] | None) -> str:
    ops = sorted({node.options.get("custom_code", node.op) for node in program.nodes})
    calls = "".join(
        f"  if (resolver.{method}() != 0) return false;\n"
        if (method := resolver_method(op))
        else f"  // TFLite Micro has no {_words(op)} op: register a kernel of your own.\n"
        for op in ops
    )
    facts = [*_memory(stem, program, arena), *_ports(stem, program.signatures[0])]
    constants = "".join(f"{line}\n" for line in facts)
    return f"""\
// Written by liteconvert.
#pragma once

extern const unsigned char {stem}_data[];
extern const unsigned int {stem}_size;
constexpr unsigned int {stem}_op_count = {len(ops)};
{constants}
// tflite::MicroMutableOpResolver<{stem}_op_count> resolver;
// {stem}_add_ops(resolver);
template <typename Resolver>
bool {stem}_add_ops(Resolver& resolver) {{
{calls}  return true;
}}
"""


def _memory(stem: str, program: Program, arena: tuple[int, bool] | None) -> Iterator[str]:
    variables = {node.options["shared_name"] for node in program.nodes if node.op == "VAR_HANDLE"}
    yield "// For tflite::MicroResourceVariables::Create, unless it is 0."
    yield f"constexpr unsigned int {stem}_variable_count = {len(variables)};"
    size, is_measured = arena or (None, False)
    if is_measured:
        yield f"// Measured on the host with the reference kernels. Align it to {_ALIGNMENT} bytes."
        yield f"constexpr unsigned int {stem}_arena_size = {size};"
    elif size is not None:
        yield "// The arena needs more than this. Install liteconvert[micro] to have it measured."
        yield f"constexpr unsigned int {stem}_arena_lower_bound = {size};"


def _ports(stem: str, signature: Signature) -> Iterator[str]:
    """By position, as `interpreter.input(0)` has them."""
    yield ""
    yield "// A real number is (stored - zero_point) * scale."
    sides = [
        ("input", signature.inputs, signature.graph.inputs),
        ("output", signature.outputs, signature.graph.outputs),
    ]
    for side, ports, values in sides:
        yield f"constexpr unsigned int {stem}_{side}_count = {len(ports)};"
        for position, (port, value) in enumerate(zip(ports, values, strict=True)):
            yield f"// {_words(port.key)}: {dtype_name(value.dtype)}"
            yield from _tensor(f"{stem}_{side}{position}", value.type)


def _tensor(name: str, type: Type) -> Iterator[str]:
    sizes, quantization = type.sizes or (), type.quantization
    scale = np.float32(quantization.scales[0] if quantization else 1)
    zero_point = quantization.zero_points[0] if quantization else 0
    yield f"constexpr int {name}_rank = {len(sizes)};"
    # C++ has no empty array, so a scalar's shape is that of one element.
    yield f"constexpr int {name}_shape[] = {{{', '.join(map(str, sizes or [1]))}}};"
    yield f"constexpr float {name}_scale = {scale!s}f;"
    yield f"constexpr int {name}_zero_point = {zero_point};"


def _identifier(name: str) -> str:
    word = _words(name)
    return word if word[:1].isalpha() else f"model_{word}".rstrip("_")


def _words(name: str) -> str:
    """Without anything that could end a comment or a name."""
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
