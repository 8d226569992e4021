"""The Fourier transform."""

from __future__ import annotations

import numpy as np

from converter.ir import Array, Type, Value
from converter.ir.types import C64
from converter.ops.facts import FLOAT
from converter.ops.inference import as_shape, require, unknown_shape
from converter.ops.spec import op


@op("RFFT2D", dtypes=FLOAT)
class Rfft2D:
    """The last two axes are first cut, or padded with zeros, to the two lengths."""

    @staticmethod
    def infer(x: Value, lengths: Value) -> Type:
        sizes = as_shape(lengths) or unknown_shape(2)
        require(x.rank >= 2 and len(sizes) == 2, f"{x.type} has no two axes to transform")
        return Type(np.promote_types(x.dtype, C64), (*x.shape[:-2], sizes[0], sizes[1] // 2 + 1))

    @staticmethod
    def run(x: Array, lengths: Array) -> Array:
        # LiteRT computes in double precision too.
        spectrum = np.fft.rfft2(x.astype(np.float64), lengths.tolist())
        return spectrum.astype(np.promote_types(x.dtype, C64))
