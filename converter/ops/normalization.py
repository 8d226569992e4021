"""Ops that normalize along the last axis."""

from __future__ import annotations

from typing import Any

import numpy as np

from converter.ir import Array, Type, Value
from converter.ir.types import I8
from converter.ops.activations import softmax
from converter.ops.facts import FLOAT, Quant
from converter.ops.inference import require
from converter.ops.layout import pad
from converter.ops.spec import Kernel, define
from converter.ops.versions import INT8_INT16

# LiteRT divides by no norm smaller than this.
LEAST_NORM = 1e-6


def _normalized_type(x: Value) -> Type:
    require(x.type.dims != (), "the input must have at least one axis")
    require(x.dtype.kind == "f" or x.type.quantization, f"the input must be float, not {x.type}")
    return Type(x.dtype, x.type.dims)


def _log_softmax(x: Array) -> Array:
    result: Array = x - x.max(-1, keepdims=True, initial=-np.inf)
    result -= np.log(np.exp(result).sum(-1, keepdims=True))
    return result


def _l2_normalize(x: Array) -> Array:
    return np.asarray(x / np.maximum(np.sqrt(np.vecdot(x, x))[..., None], LEAST_NORM))


def _local_response(x: Array, *, radius: int, bias: float, alpha: float, beta: float) -> Array:
    reach, depth = min(radius, x.shape[-1]), x.shape[-1]
    squares = pad(x * x, [(0, 0)] * (x.ndim - 1) + [(reach, reach)])
    total = sum(squares[..., start : start + depth] for start in range(2 * reach + 1))
    return np.asarray(x * (bias + alpha * total) ** -beta)


def _fixed(name: str, run: Kernel, low: float, high: float, **facts: Any) -> None:
    facts |= {"quant": Quant.FIXED_SCALE, "fixed_range": (low, high)}
    define(name, _normalized_type, run, dtypes=FLOAT, **facts)


_fixed("SOFTMAX", softmax, 0.0, 1.0, versions=INT8_INT16)
_fixed("LOG_SOFTMAX", _log_softmax, -16.0, 0.0, versions={I8: 2}, int16=False)
_fixed("L2_NORMALIZATION", _l2_normalize, -1.0, 1.0, versions={I8: 2}, max_rank=4, int16=False)
define("LOCAL_RESPONSE_NORMALIZATION", _normalized_type, _local_response, dtypes=FLOAT, max_rank=4)
