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
        "AVERAGE_POOL_2D MAX_POOL_2D REDUCE_MAX REDUCE_MIN POW ADD_N",
        lambda x, y: np.isinf(y).any(),
    ),
    Excuse(_XNNPACK, "LOGISTIC", lambda x, y: (abs(x) > 4e26).any()),
    Excuse(_XNNPACK, "SIN COS", lambda x, y: (abs(x) > 1e8).any()),
    Excuse(_XNNPACK, "EXP AVERAGE_POOL_2D", lambda x, y: np.isnan(x).any()),
    Excuse(
        _KERNELS | _XNNPACK,
        "MAXIMUM MINIMUM REDUCE_MAX REDUCE_MIN MAX_POOL_2D ARG_MAX ARG_MIN TOPK_V2",
        lambda x, y: np.isnan(x).any(),
    ),
    Excuse(_KERNELS | _XNNPACK, "RESIZE_BILINEAR", lambda x, y: not np.isfinite(x).all()),
    Excuse(_KERNELS | _XNNPACK, "CAST", lambda x, y: not (y.size or (abs(x) < 2**31).all())),
]
# Where an input is empty, these may also fail on an empty operand.
_FAIL_ON_EMPTY_INPUTS = {
    *("CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "BATCH_MATMUL", "UNPACK"),
    *("AVERAGE_POOL_2D", "MAX_POOL_2D", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH"),
}


def unexcused(faults, path, calls):
    """Those of a file's faults, by runtime, that no row accounts for."""
    if not faults or "bundled" in faults:
        return faults
    excused, may_fail = _excused_runtimes(path, calls)
    # XNNPACK hands the ops that it does not take to the builtin kernels.
    if "builtin kernels" in excused:
        excused |= {name for name in _XNNPACK if faults.get(name) == faults.get("builtin kernels")}
    excused &= {name for name, why in faults.items() if why.startswith(("call", "noise"))}
    if may_fail:
        # Nothing excuses a crash.
        excused |= {name for name, why in faults.items() if why.startswith(("Runtime", "call"))}
    return {name: why for name, why in faults.items() if name not in excused}


def _excused_runtimes(path, calls):
    """Those that may give a wrong answer, and whether any may fail."""
    excused, meet_nothing = set(), set()

    def observe(node, inputs, outputs):
        for runtimes, ops, applies in EXCUSES:
            if node.op in ops.split() and applies(_floats(inputs), _floats(outputs)):
                excused.update(runtimes)
        if any(x is not None and not x.size for x in inputs):
            meet_nothing.add(node.op)

    engine = open_engine(path, "bundled", observe=observe)
    if not any(value.type.quantization for value in engine.signature(None).graph.inputs):
        for call in calls:
            engine.run(None, call)
    has_empty_input = any(not x.size for call in calls for x in call.values())
    return excused, has_empty_input and bool(meet_nothing & _FAIL_ON_EMPTY_INPUTS)


def _floats(arrays):
    return np.concatenate(
        [[], *(x.ravel() for x in arrays if x is not None and x.dtype.kind == "f")]
    )
