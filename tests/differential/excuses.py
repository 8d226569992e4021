"""The faults of the runtimes that a file need not avoid: the table of them in docs/targets.md.

A wrong answer is excused only if the file is right on the bundled interpreter, and one of its ops
there meets the very values that a row is about.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from converter.runtime.engines import open_engine

_KERNELS = {"builtin kernels", "Micro"}
_XNNPACK = {"XNNPACK", "CompiledModel"}


class Excuse(NamedTuple):
    runtimes: set[str]
    ops: str
    # Of a node's float operands and its float results, each as one flat array.
    applies: Callable


EXCUSES = [
    Excuse(
        _KERNELS,
        "ADD SUB MUL DIV FULLY_CONNECTED CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV CONV_3D "
        "AVERAGE_POOL_2D MAX_POOL_2D REDUCE_MAX REDUCE_MIN",
        lambda x, y: np.isinf(y).any(),
    ),
]


def unexcused(faults, path, calls):
    """Those of a file's faults, by runtime, that no row accounts for."""
    if not faults or "bundled" in faults:
        return faults
    excused = _excused_runtimes(path, calls)
    # XNNPACK hands the ops that it does not take to the builtin kernels.
    if "builtin kernels" in excused:
        excused |= {name for name in _XNNPACK if faults.get(name) == faults.get("builtin kernels")}
    # No row excuses an error or a crash.
    excused &= {name for name, why in faults.items() if why.startswith(("call", "noise"))}
    return {name: why for name, why in faults.items() if name not in excused}


def _excused_runtimes(path, calls):
    excused = set()

    def observe(node, inputs, outputs):
        for runtimes, ops, applies in EXCUSES:
            if node.op in ops.split() and applies(_floats(inputs), _floats(outputs)):
                excused.update(runtimes)

    engine = open_engine(path, "bundled", observe=observe)
    if not any(value.type.quantization for value in engine.signature(None).graph.inputs):
        for call in calls:
            engine.run(None, call)
    return excused


def _floats(arrays):
    return np.concatenate(
        [[], *(x.ravel() for x in arrays if x is not None and x.dtype.kind == "f")]
    )
