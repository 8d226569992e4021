"""Two ops that no runtime has. While a model is lowered, they join strings to their bytes."""

from __future__ import annotations

import numpy as np

from converter.ir import Array, Sym, Type, Value
from converter.ir.types import I32, STRING, U8
from converter.ops.facts import Trait
from converter.ops.spec import op


@op("FROM_SPANS", traits=Trait.PSEUDO, dtypes=frozenset())
class FromSpans:
    """The last two operands are constants, which say what is known of the spans."""

    @staticmethod
    def infer(data: Value, starts: Value, lengths: Value, limit: Value, is_packed: Value) -> Type:
        return lengths.type.with_dtype(STRING)

    @staticmethod
    def run(data: Array, starts: Array, lengths: Array, limit: Array, is_packed: Array) -> Array:
        spans = zip(starts.tolist(), lengths.tolist(), strict=True)
        return np.array([data[start : start + size].tobytes() for start, size in spans], STRING)


@op("TO_SPANS", traits=Trait.PSEUDO, dtypes=frozenset())
class ToSpans:
    """The bytes of a vector of strings, and where each starts and how long it is."""

    @staticmethod
    def infer(x: Value) -> list[Type]:
        return [Type(U8, (Sym(),)), x.type.with_dtype(I32), x.type.with_dtype(I32)]

    @staticmethod
    def run(x: Array) -> list[Array]:
        lengths = np.fromiter(map(len, x), I32, len(x))
        return [np.frombuffer(b"".join(x), U8), np.cumsum(lengths, dtype=I32) - lengths, lengths]
