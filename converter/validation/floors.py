"""How much noise a sound quantized file may have."""

from __future__ import annotations

import math
from collections import Counter

from converter.ir import Node, Program
from converter.ir.types import F16


def sqnr_floor(program: Program) -> float | None:
    """The SQNR in dB that each output of a sound model reaches, or None for a float model.

    Rounding errors add up, so the floor sinks with the number of ops that round. It stays well
    above a wrong model, whose error is about as large as its answer.
    """
    counts = Counter(filter(None, map(_floors, program.nodes)))
    floors = (max(first - 5 * math.log10(n), least) for (first, least), n in counts.items())
    return min((float(math.floor(floor)) for floor in floors), default=None)


def _floors(node: Node) -> tuple[int, int] | None:
    """For a model with one op of this kind, and for one with any number of them."""
    if node.op == "DEQUANTIZE" and node.operands[0].dtype == F16:
        return 45, 30
    rounded = [value for value in (*node.operands, *node.outputs) if value.type.quantization]
    if any(value.type.quantization and value.type.quantization.bits == 4 for value in rounded):
        return 12, 6
    if any(not value.constant and value.dtype.itemsize == 1 for value in rounded):
        return 22, 10
    return (24, 12) if rounded else None
