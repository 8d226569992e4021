"""From a SavedModel to TFLite builtins. Only this package interprets TensorFlow ops."""

from __future__ import annotations

from converter.frontends.tensorflow.format import SavedModel
from converter.frontends.tensorflow.lowering.program import try_lowering
from converter.ir import Program
from converter.options import Options


def lower(model: SavedModel, options: Options) -> Program:
    outcome = try_lowering(model, options)
    if outcome.failures:
        from converter.frontends.tensorflow.lowering.refusal import refusal

        raise refusal(model, options, outcome)
    return outcome.program
