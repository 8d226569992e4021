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
    spans,
    spectral,
    state,
    suppression,
    unary,
)
from converter.ops.facts import Quant, Trait
from converter.ops.spec import SPECS, OpSpec, has_effect, has_trait, is_op, spec_of

__all__ = ["SPECS", "OpSpec", "Quant", "Trait", "has_effect", "has_trait", "is_op", "spec_of"]
