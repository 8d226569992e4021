"""Which nodes call a function, and which functions stand for one custom op."""

from __future__ import annotations

from converter.frontends.tensorflow.format import Function, FunctionRef, SavedModel, TfNode
from converter.frontends.tensorflow.format.graph import CALL_OPS

FUSABLE = "tfl_fusable_op"
DETECTION = "TFLite_Detection_PostProcess"


def callee(model: SavedModel, node: TfNode) -> Function | None:
    """The function that a node calls outright."""
    # TensorFlow Serving joins the calls of several clients at a BatchFunction.
    if node.op in (*CALL_OPS, "BatchFunction"):
        return model.function(node.attrs["f"].name)
    if node.op in model.function_names and not node.is_tensorflow_op:
        return model.function(node.op)
    return None


def fused_op(function: Function) -> FunctionRef | None:
    """The name and attributes of the custom op that a function says it implements.

    The body of such a function is often a dummy, so it is never inlined.
    """
    claim = function.attrs.get("_implements")
    if isinstance(claim, str):
        claim = FunctionRef(claim, {})
    if isinstance(claim, FunctionRef) and (claim.name == DETECTION or claim.attrs.get(FUSABLE)):
        return claim
    return None
