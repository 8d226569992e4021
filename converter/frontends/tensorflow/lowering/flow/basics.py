"""Constants, inputs, ops that only hand a tensor on, and functions that stand for custom ops."""

from __future__ import annotations

import os

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.format.graph import CALL_OPS
from converter.frontends.tensorflow.lowering.custom import emit_custom, stated_types
from converter.frontends.tensorflow.lowering.edges import Edge
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.structure.calls import (
    DETECTION,
    FUSABLE,
    callee,
    fused_op,
)
from converter.frontends.tensorflow.lowering.structure.steps import FORWARD
from converter.ir import Constant, Type, Value
from converter.ir.types import BOOL, F32, STRING

_UNCHECKED = "The check is dropped."


@lowers("Const", "HostConst")
def constant(b: Scope, *, value: Constant, node: TfNode) -> Value:
    return (_asset_path(b, node) if value.dtype == STRING else None) or b.const(value)


@lowers("Placeholder", "PlaceholderV2", ignores="shape")
def unfed_placeholder(b: Scope, *, node: TfNode) -> Value:
    if path := _asset_path(b, node):
        return path
    raise ConverterError(
        "an output depends on this placeholder, which is not among the signature's inputs",
        f"Make it an input with --input-tensor {node.name}.",
    )


def _asset_path(b: Scope, node: TfNode) -> Value | None:
    """TensorFlow feeds the path of an asset to its node. Ours is relative, like the model."""
    model = b.model
    file = model.asset(node.name) if model.graph.nodes.get(node.name) is node else None
    return b.const(os.fsencode(file.relative_to(model.path)), STRING) if file else None


@lowers("CheckNumerics", "CheckNumericsV2", limits=_UNCHECKED, forwards=True)
@lowers("Print", limits="Nothing is printed.", ignores="message first_n summarize", forwards=True)
@lowers("XlaSharding", ignores="sharding unspecified_dims", forwards=True)
@lowers("PreventGradient", ignores="message", forwards=True)
@lowers("Identity", "RefIdentity", "Snapshot", "StopGradient", forwards=True)
@lowers("DeepCopy", "GuaranteeConst", "PlaceholderWithDefault", forwards=True)
def identity(b: Scope, x: Edge, *_: Edge) -> list[Edge]:
    return [x]


@lowers("EnsureShape", limits=_UNCHECKED)
def ensure_shape(b: Scope, x: Value, *, shape: tuple[int, ...] | None) -> Value:
    """It may be all that tells a tensor's rank."""
    if x.type.dims is not None or shape is None:
        return x
    return b.RESHAPE(x, b.shape(x), out=Type.declared(x.dtype, shape))


@lowers(FORWARD, forwards=True)
def identities(b: Scope, *inputs: Edge) -> list[Edge]:
    return list(inputs)


@lowers("Assert", limits=_UNCHECKED, forwards=True)
@lowers("PrintV2", limits="Nothing is printed.", forwards=True)
@lowers("NoOp", "ControlTrigger", "DisableCopyOnRead", "TensorArrayCloseV3", forwards=True)
def nothing(b: Scope, *_: Edge) -> None:
    return None


@lowers("ToBool")
def truth(b: Scope, x: Value) -> Value:
    """A scalar is true unless it is zero, and any other tensor unless it is empty."""
    if x.type.dims is None and x.dtype == BOOL:
        # A flag that was declared without a shape. Any size but one fails at run time.
        return b.reshape(x, [])
    if x.rank:
        return b.GREATER(b.const(b.product(b.dims(x))), 0)
    return x if x.dtype == BOOL else b.NOT_EQUAL(x, b"" if x.dtype == STRING else 0)


@lowers("DeviceIndex", limits="The device is the CPU.")
def device_index(b: Scope, *, device_names: list[str]) -> Value:
    return b.const([*device_names, "CPU"].index("CPU"))


@lowers(*CALL_OPS, ignores="config config_proto executor_type", takes_handles=True)
def fused_function(b: Scope, *inputs: Edge, node: TfNode) -> list[Value]:
    """Every other call has been inlined."""
    function = callee(b.model, node)
    claim = function and fused_op(function)
    assert function and claim
    operands = [edge for edge in inputs if isinstance(edge, Value)]
    if len(operands) < len(inputs):
        raise ConverterError(
            f"the custom op {claim.name} would have to take a variable or a list",
            "Pass the variable's value to the function as an argument.",
        )
    attrs = {name: value for name, value in claim.attrs.items() if name != FUSABLE}
    types = stated_types(node, function.result_dtypes)
    if claim.name == DETECTION:
        # The dummy body returns scalars. These are the boxes, classes, scores and their count.
        count = attrs.get("max_detections", -1) * attrs.get("max_classes_per_detection", 1)
        types = [
            Type.declared(F32, sizes) for sizes in ((1, count, 4), (1, count), (1, count), (1,))
        ]
    return emit_custom(b, claim.name, attrs, operands, types)
