"""From a SavedModel to TFLite builtins. Only this package interprets TensorFlow ops."""

from __future__ import annotations

from converter.ir import Program
from converter.legalize import flow, layers, tensors
from converter.legalize.program import lower
from converter.options import Options
from converter.savedmodel import SavedModel

# Importing a family registers its lowerings.
__all__ = ["flow", "layers", "legalize", "tensors"]


def legalize(model: SavedModel, options: Options) -> Program:
    outcome = lower(model, options)
    if outcome.failures:
        from converter.legalize.refusal import refusal

        raise refusal(model, options, outcome)
    return outcome.program
