"""How much working memory a model needs on TFLite Micro."""

from __future__ import annotations

import importlib.util
import subprocess
import sys
from pathlib import Path

from converter.ir import Graph, Program, Value

_PROBE = Path(__file__).with_name("arena_probe.py")
# Room for the runtime's records and the kernels' scratch space while measuring.
_SPARE_BYTES = 2**24


def arena_size(model_path: Path, program: Program) -> tuple[int, bool]:
    """The bytes, and whether they are the least that worked. If not, they are a lower bound."""
    peaks = [_peak(graph) for graph in program.graphs]
    if importlib.util.find_spec("tflite_micro"):
        room = 4 * sum(peaks) + 2 * model_path.stat().st_size + _SPARE_BYTES
        arguments = _PROBE, model_path, room, len(program.graphs[0].inputs)
        command = [sys.executable, "-P", *map(str, arguments)]
        probe = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if not probe.returncode:
            return int(probe.stdout), True
        program.warn("the installed tflite-micro cannot load the file to measure its arena.")
    return max(peaks), False


def _peak(graph: Graph) -> int:
    """The most bytes of computed tensors that are alive at once."""
    last_user = {value: node for node in (*graph.nodes, graph.end) for value in node.operands}
    peak = alive = sum(map(_bytes, graph.inputs))
    for node in graph.nodes:
        alive += sum(map(_bytes, node.outputs))
        peak = max(peak, alive)
        used = {*node.operands, *node.outputs}
        alive -= sum(_bytes(value) for value in used if last_user.get(value, node) is node)
    return peak


def _bytes(value: Value) -> int:
    is_computed = not (value.constant or value.is_variable)
    return (value.type.size or 0) * int(value.dtype.itemsize) if is_computed else 0
