"""Telling what stays on the CPU, and what a phone's float16 cannot hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from converter.errors import listing
from converter.ir import Array, Node, Program
from converter.ir.types import F32
from converter.parsers import Samples
from converter.targets.gpu.half_precision import LARGEST, is_floored
from converter.targets.gpu.partitions import cut_off
from converter.targets.gpu.support import is_static, obstacle
from converter.targets.repairs.kernels import has_computed_sizes
from converter.targets.target import Obstacle

_DYNAMIC = Obstacle(
    "its shape depends on the data, so the GPU delegate refuses the whole signature",
    "Cut the graph ahead of it with --output-tensor.",
)
_EMPTY = Obstacle(
    "its result is empty, so the GPU delegate fails on the whole signature",
    "Pin other sizes with --input-shape, or leave that output out with --output-tensor.",
)
_CUT_OFF = Obstacle(
    "it lies outside the longest stretch of ops that the GPU delegate has",
    "Remove the ops that it lacks, or move them to an end of the model.",
)


def left_to_cpu(program: Program) -> dict[Node, Obstacle]:
    """Up to the first node of each signature that makes the delegate refuse it."""
    found = {}
    for signature in program.signatures:
        for node in signature.graph.nodes:
            if _is_dynamic(node) or any(x.type.size == 0 for x in node.outputs):
                found[node] = _DYNAMIC if _is_dynamic(node) else _EMPTY
                break
            if why := obstacle(node):
                found[node] = why
        else:
            found |= dict.fromkeys(cut_off(signature.graph), _CUT_OFF)
    return found


def check(program: Program) -> None:
    keys = {signature.graph: signature.key for signature in program.signatures}
    sources: defaultdict[tuple[str, Obstacle], dict[str, None]] = defaultdict(dict)
    left = left_to_cpu(program)
    for node, why in left.items():
        if why in (_DYNAMIC, _EMPTY) and node.graph:
            fault = "depends on the data" if why is _DYNAMIC else "is empty"
            program.warn(
                f"the GPU delegate will refuse signature {keys[node.graph]}, since the shape of "
                f"{_name(node)} ({node.op}) {fault}. {why.remedy}"
            )
        elif why is not _CUT_OFF:
            sources[node.op, why][f'"{_name(node)}"'] = None
    for (op, why), names in sources.items():
        program.warn(
            f"{op} stays on the CPU at {listing(names, 4)}, since {why.reason}. {why.remedy}"
        )
    if behind := [f'"{_name(node)}"' for node, why in left.items() if why is _CUT_OFF]:
        program.warn(
            f"{len(behind)} more run on the CPU, since the GPU delegate takes only the longest "
            f"stretch between the ops that it lacks: {listing(dict.fromkeys(behind), 4)}."
        )


def _name(node: Node) -> str:
    return node.source or next((x.name for x in node.outputs if x.name), "a nameless node")


def _is_dynamic(node: Node) -> bool:
    """LiteRT sizes some results only as it runs, even where the file states their shapes."""
    inner = (each for graph in node.subgraphs for each in graph.nodes)
    if not is_static(node) or has_computed_sizes(node) or any(map(_is_dynamic, inner)):
        return True
    if node.op in ("READ_VARIABLE", "RESHAPE"):
        return not node.out.rank
    if node.op == "MULTINOMIAL":
        return not node.operands[0].constant
    return node.op.startswith("UNSORTED_SEGMENT") and not node.operands[1].constant


def warn_of_overflow(program: Program, sources: Mapping[str | None, Samples]) -> None:
    """Name each node at which a sample first leaves the range of float16."""
    from converter.targets.trials import run_samples

    peaks: dict[tuple[str, str], float] = {}

    def observe(node: Node, inputs: Sequence[Array | None], outputs: Sequence[Array]) -> None:
        peak = _peak(outputs)
        given = (
            x for x, value in zip(inputs, node.inputs, strict=True) if value and value.producer
        )
        if peak > LARGEST and _peak(list(given)) <= LARGEST and not is_floored(node):
            key = _name(node), node.op
            peaks[key] = max(peak, peaks.get(key, 0))

    run_samples(program, sources, observe)
    if peaks:
        names = listing((f"{name} ({op}, {peak:.3g})" for (name, op), peak in peaks.items()), 6)
        program.warn(
            f"on the samples, these results exceed {LARGEST:.0f}, and overflow on a GPU that "
            f"computes in float16: {names}. Scale them down in the model, or have the app ask "
            "for float32 precision."
        )


def _peak(arrays: Sequence[Array | None]) -> float:
    floats = (np.abs(x) for x in arrays if x is not None and x.dtype == F32)
    return max((float(x.max(initial=0, where=x < np.inf)) for x in floats), default=0)
