"""A model as C++ source, for firmware that has no file system."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from converter.ir import Program
from converter.targets.micro import resolver_method

_BYTES_PER_LINE = 16
# What the vector loads of optimized kernels need.
_ALIGNMENT = 16


class Sources(NamedTuple):
    source: str
    header: str


def header_path(source: Path) -> Path:
    """Where the source file expects its header."""
    return source.with_name(f"{_identifier(source.stem)}.h")


def c_sources(model_path: Path, program: Program, name: str) -> Sources:
    """The texts of `name`.cc and of its header, whose symbols start with `name`."""
    stem, data = _identifier(name), model_path.read_bytes()
    pieces = (data[at : at + _BYTES_PER_LINE] for at in range(0, len(data), _BYTES_PER_LINE))
    rows = "".join(f"    0x{piece.hex(' ').replace(' ', ', 0x')},\n" for piece in pieces)
    source = (
        f'#include "{stem}.h"\n\n'
        f"alignas({_ALIGNMENT}) const unsigned char {stem}_data[] = {{\n{rows}}};\n"
        f"const unsigned int {stem}_size = {len(data)};\n"
    )
    return Sources(source, _header(stem, program))


def _header(stem: str, program: Program) -> str:
    ops = sorted({node.options.get("custom_code", node.op) for node in program.nodes})
    calls = "".join(
        f"  if (resolver.{method}() != 0) return false;\n"
        if (method := resolver_method(op))
        else f"  // TFLite Micro has no {_words(op)} op: register a kernel of your own.\n"
        for op in ops
    )
    return f"""\
// Written by liteconvert.
#pragma once

extern const unsigned char {stem}_data[];
extern const unsigned int {stem}_size;
constexpr unsigned int {stem}_op_count = {len(ops)};

// tflite::MicroMutableOpResolver<{stem}_op_count> resolver;
// {stem}_add_ops(resolver);
template <typename Resolver>
bool {stem}_add_ops(Resolver& resolver) {{
{calls}  return true;
}}
"""


def _identifier(name: str) -> str:
    word = _words(name)
    return word if word[:1].isalpha() else f"model_{word}".rstrip("_")


def _words(name: str) -> str:
    """Without anything that could end a comment or a name."""
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
