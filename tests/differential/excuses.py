"""The faults of the runtimes that a file need not avoid: the table of them in docs/targets.md.

A wrong answer is excused only if one of the file's ops, on the bundled interpreter, meets the very
values that a row is about. The file must be right there, unless the row holds for it too.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from converter.runtime.engines import open_engine

_KERNELS = {"builtin kernels", "Micro", "old release"}
_XNNPACK = {"XNNPACK", "CompiledModel", "old release", "LiteRT.js"}
_ALL = {*_KERNELS, *_XNNPACK, "bundled"}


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
    Excuse(_KERNELS, "QUANTIZE", lambda x, y: not (abs(x) < 1e6).all()),
    Excuse(_XNNPACK, "LOGISTIC", lambda x, y: (abs(x) > 4e26).any()),
    Excuse(_XNNPACK, "SIN COS", lambda x, y: (abs(x) > 1e8).any()),
    Excuse(_XNNPACK, "EXP AVERAGE_POOL_2D", lambda x, y: np.isnan(x).any()),
    Excuse(
        _ALL,
        "MAXIMUM MINIMUM REDUCE_MAX REDUCE_MIN MAX_POOL_2D ARG_MAX ARG_MIN TOPK_V2 FAKE_QUANT "
        "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN",
        lambda x, y: np.isnan(x).any(),
    ),
    Excuse(_ALL, "RESIZE_BILINEAR", lambda x, y: not np.isfinite(x).all()),
    Excuse(_ALL, "CAST", lambda x, y: not (y.size or (abs(x) < 2**31).all())),
]
# Where an input is empty, these may also fail on an empty operand.
_FAIL_ON_EMPTY_INPUTS = {
    *("CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "BATCH_MATMUL", "UNPACK"),
    *("AVERAGE_POOL_2D", "MAX_POOL_2D", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH"),
}


def unexcused(faults, path, calls):
    """Those of a file's faults, by runtime, that no row accounts for."""
    if not faults or not faults.get("bundled", "call").startswith(("call", "noise")):
        return faults
    excused, may_fail = _excused_runtimes(path, calls)
    if "bundled" in faults and "bundled" not in excused:
        return faults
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
