"""Ops that change how numbers are stored. The runtime has the kernels for integer storage."""

from __future__ import annotations

import numpy as np

from converter.ir import Array, Node, Type, Value
from converter.ir.types import F16, F32, I8, I16
from converter.ops.facts import FLOAT, Quant, Trait
from converter.ops.inference import require, unchanged
from converter.ops.spec import define, op
from converter.ops.versions import is_int4, is_per_channel


@op("QUANTIZE", traits=Trait.NEVER_FOLDS, dtypes=FLOAT, quant=Quant.RESCALES)
class Quantize:
    @staticmethod
    def infer(x: Value, *, node: Node) -> Type:
        return node.out.type.with_shape(x.type.dims)

    @staticmethod
    def run(x: Array) -> Array:
        raise ValueError("the result of QUANTIZE has no scale")

    @staticmethod
    def versions(node: Node) -> int:
        if is_int4(node.operands[0]) or is_int4(node.out):
            return 4
        return 3 if is_per_channel(node.out) else {I16: 2}.get(node.out.dtype, 1)


@op("DEQUANTIZE", traits=Trait.NEVER_FOLDS, dtypes=frozenset({F16}))
class Dequantize:
    @staticmethod
    def infer(x: Value) -> Type:
        return x.type.with_dtype(F32)

    @staticmethod
    def run(x: Array) -> Array:
        return x.astype(F32)

    @staticmethod
    def versions(node: Node) -> int:
        (x,) = node.operands
        if is_int4(x):
            return 6
        if x.dtype == I8 and is_per_channel(x):
            return 5
        return {I8: 2, I16: 3, F16: 3}.get(x.dtype, 1)


@op("FAKE_QUANT", traits=Trait.NEVER_FOLDS, dtypes=FLOAT, int16=False)
class FakeQuant:
    """Rounds to the grid that spans the range, after moving that so that 0 is on it."""

    @staticmethod
    def infer(x: Value, *, min: float, max: float, num_bits: int) -> Type:
        require(min < max and 2 <= num_bits <= 16, f"[{min}, {max}] has no {num_bits}-bit grid")
        return x.type

    @staticmethod
    def run(x: Array, *, min: float, max: float, num_bits: int, narrow_range: bool) -> Array:
        first, last = np.float32(narrow_range), np.float32(2**num_bits - 1)
        scale = (np.float32(max) - np.float32(min)) / (last - first)
        zero = np.floor(np.clip(first - np.float32(min) / scale, first, last) + 0.5)
        low, high = (first - zero) * scale, (last - zero) * scale
        steps = np.floor((np.clip(x, low, high) - low) * (1 / scale) + 0.5)
        return np.asarray(steps * scale + low, x.dtype)

    @staticmethod
    def versions(node: Node) -> int:
        return 2 if node.options["narrow_range"] else 1


# A sparse constant is made dense as it is read.
define("DENSIFY", unchanged, lambda x: x, dtypes=FLOAT | {F16, I8})
