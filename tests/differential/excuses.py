"""The faults of the runtimes that a file need not avoid: the table of them in docs/targets.md.

A wrong answer is excused only if one of the file's ops, on the bundled interpreter, meets the very
values that a row is about. The file must be right there, unless the row holds for it too.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from converter.runtime.engines import open_engine
from tests.differential.comparison import WRONG_ANSWERS
from tests.differential.runtimes import ports_of, stored

_KERNELS = {"builtin kernels", "Micro", "old release"}
_XNNPACK = {"XNNPACK", "CompiledModel", "old release", "LiteRT.js"}
_ALL = {*_KERNELS, *_XNNPACK, "bundled"}
_LARGEST_FLOAT = "3.4028235e+38"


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
    Excuse(_KERNELS, "DEPTHWISE_CONV_2D", lambda x, y: np.isnan(y).any()),
    Excuse(_KERNELS, "QUANTIZE", lambda x, y: not (abs(x) < 1e6).all()),
    Excuse(_ALL, "QUANTIZE", lambda x, y: np.isnan(x).any()),
    Excuse(_XNNPACK, "LOGISTIC", lambda x, y: (abs(x) > 4e26).any()),
    Excuse(_XNNPACK, "SIN COS", lambda x, y: (abs(x) > 1e8).any()),
    Excuse(_XNNPACK, "EXP", lambda x, y: (np.isfinite(y) & (y > 2.4e38)).any()),
    Excuse(_KERNELS, "MEAN SUM", lambda x, y: x.size > 1e5 * y.size > 0),
    Excuse(_XNNPACK, "EXP AVERAGE_POOL_2D", lambda x, y: np.isnan(y).any()),
    Excuse(
        _ALL,
        "MAXIMUM MINIMUM REDUCE_MAX REDUCE_MIN MAX_POOL_2D ARG_MAX ARG_MIN TOPK_V2 FAKE_QUANT "
        "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN",
        lambda x, y: np.isnan(x).any(),
    ),
    Excuse(
        _ALL,
        "FULLY_CONNECTED BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV CONV_3D",
        lambda x, y: np.isfinite(x).all() and not np.isfinite(y).all(),
    ),
    Excuse(_XNNPACK, "CONV_2D DEPTHWISE_CONV_2D", lambda x, y: not np.isfinite(x).all()),
    Excuse(_ALL, "MAX_POOL_2D", lambda x, y: np.isneginf(y).any()),
    # The least deviation that a normalization for the GPU has.
    Excuse(_ALL, "MAXIMUM", lambda x, y: x.size and 0 < x.min() < x[-1] == np.float32(1e-4)),
    # It divides a row by its largest element, and so is right where TensorFlow's squares overflow.
    Excuse(_ALL, "DIV", lambda x, y: (abs(x) > 1e19).any() and abs(y).max(initial=0) == 1),
    # The lower bound in a GELU that is spelled out.
    Excuse(_ALL, "MAXIMUM", lambda x, y: (x < -1e8).any() and x[-1] == -5.5),
    Excuse(_ALL, "RESIZE_BILINEAR", lambda x, y: not np.isfinite(x).all()),
    Excuse(_ALL, "CAST", lambda x, y: not (y.size or (abs(x) < 2**31).all())),
]
# These may fail on an input that is empty, or smaller than their window.
_NEED_ELEMENTS = {
    *("CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "BATCH_MATMUL", "UNPACK"),
    *("AVERAGE_POOL_2D", "MAX_POOL_2D", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH"),
}


def calls_with_something(faults, path, calls):
    """The places of the calls that must work, if an input's lack of elements may fail others."""
    may_pass = (*WRONG_ANSWERS, "RuntimeError", "ValueError")
    # Nothing excuses a crash.
    if not faults or not all(why.startswith(may_pass) for why in faults.values()):
        return None
    if not faults.get("bundled", "call").startswith(WRONG_ANSWERS):
        return None
    # The bundled interpreter must get the first kind right.
    starved, lost = set(), set()
    if "blockwise quantized int4" in faults.get("builtin kernels", ""):
        starved = {at for at, call in enumerate(calls) if not all(x.size for x in call.values())}
    # The calls in which a fixed slice leaves nothing of an input's axis.
    cut_away = set()
    for at, node, inputs, outputs in _observed(path, calls):
        if node.op == "STRIDED_SLICE" and node.operands[1].constant and node.operands[2].constant:
            cut_away |= {at} if inputs[0].size and not outputs[0].size else set()
        has_empty_input = at in cut_away or not all(x.size for x in calls[at].values())
        # XNNPACK folds padding into the op that reads it.
        ops = {user.op for user in node.out.users} if node.op == "PAD" else {node.op}
        if ops & _NEED_ELEMENTS and not all(x.size for x in (*inputs, *outputs)):
            is_outgrown = node.options.get("padding") == "VALID" and all(x.size for x in inputs)
            if is_outgrown or has_empty_input:
                starved.add(at)
        elif node.op == "QUANTIZE" and has_empty_input and np.isnan(_floats(inputs)).any():
            starved.add(at)
        elif _is_quantized_extreme(node) and not inputs[0].size:
            lost.add(at)
    if "bundled" in faults and not lost and "bundled" not in _excused_runtimes(path, calls):
        return None
    return sorted({*range(len(calls))} - starved - lost) if starved or lost else None


def _is_quantized_extreme(node):
    return node.op in ("REDUCE_MAX", "REDUCE_MIN") and node.out.type.quantization


def unexcused(faults, path, calls):
    """Those of a file's faults, by runtime, that no row accounts for."""
    if not faults or not faults.get("bundled", "call").startswith(WRONG_ANSWERS):
        return faults
    excused = _excused_runtimes(path, calls)
    if "bundled" in faults and "bundled" not in excused:
        return faults
    # XNNPACK hands the ops that it does not take to the builtin kernels.
    if "builtin kernels" in excused:
        excused |= {name for name in _XNNPACK if faults.get(name) == faults.get("builtin kernels")}
        excused |= {name for name, why in faults.items() if _LARGEST_FLOAT in why} - {"bundled"}
    excused &= {name for name, why in faults.items() if why.startswith(WRONG_ANSWERS)}
    return {name: why for name, why in faults.items() if name not in excused}


def _excused_runtimes(path, calls):
    return {
        name
        for _, node, inputs, outputs in _observed(path, calls)
        for runtimes, ops, applies in EXCUSES
        if node.op in ops.split() and applies(_floats(inputs), _floats(outputs))
        for name in runtimes
    }


def _observed(path, calls):
    """Each node that runs, with the place of its call, its operands and its results."""
    seen = []
    engine = open_engine(path, "bundled", observe=lambda *parts: seen.append(parts))
    inputs, _ = ports_of(path)
    for at, call in enumerate(calls):
        engine.run(None, {key: stored(x, inputs[key]) for key, x in call.items()})
        for node, operands, results in seen:
            yield at, node, [x for x in operands if x is not None], results
        seen.clear()


def _floats(arrays):
    return np.concatenate([[], *(x.ravel() for x in arrays if x.dtype.kind == "f")])
