"""The builtin ops. Importing the package registers every family."""

from converter.ops.spec import SPECS, OpSpec, Quant, Trait, has_effect, has_trait, spec_of

__all__ = ["SPECS", "OpSpec", "Quant", "Trait", "has_effect", "has_trait", "spec_of"]
