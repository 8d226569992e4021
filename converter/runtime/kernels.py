"""Choosing the function that computes a node: a builtin's, a quantized one or a custom one."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Graph, Node, Value
from converter.ir.graph import CUSTOM
from converter.ir.types import F32
from converter.ops import OpSpec, Trait, is_op, spec_of
from converter.ops.activations import swish
from converter.ops.spec import Prepared
from converter.tflite import custom_options
from converter.tflite.decoder import damaged

CustomOps: TypeAlias = "Mapping[str, Callable[..., object]]"

# Making a result of up to this many elements takes too little time to be worth preventing.
_MOST_UNCHECKED = 2**22
_MAKE_NEW_ARRAYS = ("ADD", "SUB", "MUL", "BATCH_MATMUL")


def kernel_for(node: Node, custom_ops: CustomOps, context: Mapping[str, object]) -> Prepared:
    """`context` is the interpreter's state, and a function for each of the node's subgraphs."""
    if node.unsupported:
        raise ConverterError(
            f"the bundled interpreter cannot run it, since {node.unsupported}",
            "Run the model on LiteRT, with --runtime litert.",
        )
    if node.op == CUSTOM:
        return _custom_kernel(node, custom_ops)
    spec = spec_of(node.op)
    # Control flow and state only pass tensors on, whatever their elements mean.
    is_stateful = spec.has(Trait.IMPURE | Trait.EFFECT)
    if node.subgraphs or (is_stateful and not spec.has(Trait.RECURRENT)):
        return spec.kernel(node, **context)
    _check_size(spec, node)
    if any(value.type.quantization for value in (*node.operands, *node.outputs)):
        from converter.runtime.quantized.kernels import quantized_kernel

        kernel = quantized_kernel(node)
    else:
        kernel = spec.kernel(node, **context)
    if node.operands and all(value.constant for value in node.operands):
        # Such as weights that are stored as float16.
        results = kernel.run(*(value and value.array() for value in node.inputs))
        return Prepared(lambda *packed: results, packed=range(len(node.inputs)))
    return kernel


def fused_kernels(graph: Graph) -> dict[Node, Prepared]:
    """For `x * logistic(x)`, the first node passes `x` on and the second does the work of both."""
    kernels = {}
    for gate in graph:
        if gate.op == "LOGISTIC" and _is_plain_float(gate) and len(gate.out.uses) == 1:
            (user,), pair = gate.out.users, {*gate.inputs, gate.out}
            if user.op == "MUL" and _is_plain_float(user) and set(user.inputs) == pair:
                kernels[gate] = Prepared(lambda x: [x])
                spare = 0 if _is_private(gate.operands[0], uses=2) else None
                kernels[user] = Prepared(lambda x, same, spare=spare: [swish(x, spare)])
    return kernels


def spare_operand(node: Node) -> int | None:
    """The position of an operand whose array nothing else can see, and so may be overwritten."""
    candidates = enumerate(node.inputs if _is_float(node) else ())
    return next((position for position, x in candidates if x and _is_private(x)), None)


def _is_private(x: Value, uses: int = 1) -> bool:
    """Whether it is a new array on each run, which a result of only constants is not."""
    node = x.producer
    if not node or len(x.uses) > uses or all(each.constant for each in node.operands):
        return False
    return is_op(node, Trait.AFFINE) or node.op in _MAKE_NEW_ARRAYS


def _is_float(node: Node) -> bool:
    return all(x.dtype == F32 and not x.type.quantization for x in (*node.operands, *node.outputs))


def _is_plain_float(node: Node) -> bool:
    is_activated = node.options.get("fused_activation_function", "NONE") != "NONE"
    return _is_float(node) and len(node.outputs) == 1 and not (is_activated or node.unsupported)


def _check_size(spec: OpSpec, node: Node) -> None:
    """One damaged padding or count would have a kernel fill all the memory."""
    if not any(
        x.constant and x.dtype.kind == "i" and not x.type.quantization for x in node.operands
    ):
        return
    try:
        implied = spec.output_types(node)[0]
    except ConverterError:
        # Other tools do not always state shapes that fit, so the arrays will decide.
        return
    is_huge = math.prod(map(abs, implied.sizes or ())) > _MOST_UNCHECKED
    if is_huge and not node.out.type.admits(implied.with_dtype(node.out.dtype)):
        raise damaged(f"its result is stated as {node.out.type}, but its operands give {implied}")


def _custom_kernel(node: Node, custom_ops: CustomOps) -> Prepared:
    from converter.ops.custom import CUSTOM_KERNELS

    name = node.options["custom_code"]
    function = custom_ops.get(name) or CUSTOM_KERNELS.get(name)
    if function is None:
        raise ConverterError(
            f"the bundled interpreter has no kernel for the custom op {name}",
            f"In Python, give it one: Interpreter(..., custom_ops={{{name!r}: function}}).",
        )
    attributes = custom_options.attributes(node.options["custom_options"])

    def evaluate(*arrays: Array | None) -> list[Array]:
        result = function(*arrays, **attributes)
        parts = result if isinstance(result, list | tuple) else [result]
        if len(parts) != len(node.outputs):
            raise ConverterError(f"{name} gave {len(parts)} results, not {len(node.outputs)}")
        pairs = zip(parts, node.outputs, strict=True)
        return [np.asarray(part, value.dtype) for part, value in pairs]

    return Prepared(evaluate)
