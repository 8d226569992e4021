"""The builtin ops. Importing the package registers every family."""

from converter.ops import (  # noqa: F401
    binary,
    blocks,
    control,
    convolution,
    custom,
    dense,
    indexing,
    layout,
    normalization,
    pooling,
    quantization,
    recurrent,
    reductions,
    resize,
    shapes,
    slicing,
    spectral,
    state,
    suppression,
    unary,
)
from converter.ops.spec import SPECS, OpSpec, Quant, Trait, has_effect, has_trait, spec_of

__all__ = ["SPECS", "OpSpec", "Quant", "Trait", "has_effect", "has_trait", "spec_of"]
