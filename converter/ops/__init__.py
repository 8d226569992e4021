"""The builtin ops. Importing the package registers every family."""

from converter.ops import (  # noqa: F401
    binary,
    control,
    convolution,
    dense,
    indexing,
    layout,
    normalization,
    pooling,
    reductions,
    shapes,
    slicing,
    state,
    unary,
)
from converter.ops.spec import SPECS, OpSpec, Quant, Trait, has_effect, has_trait, spec_of

__all__ = ["SPECS", "OpSpec", "Quant", "Trait", "has_effect", "has_trait", "spec_of"]
