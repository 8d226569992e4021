"""The reasons why an op cannot, or must not, compute in integers."""

from __future__ import annotations

import math
from collections.abc import Iterable

from converter.ir import DType, Graph, Node, Program, Quantization, Value
from converter.ir.types import BOOL, I8, I16, dtype_name
from converter.ops import SPECS, Quant
from converter.quantize.ranges import Ranges
from converter.quantize.scales import Scales, activations, results
from converter.quantize.weights import Affine

NO_RANGE = "neither a sample nor training gave it a range"
_DROWNED = "a mask or padding would leave no steps for its other values"
# These read a tensor's type, in whatever encoding it is.
READS_NO_DATA = frozenset(["SHAPE", "RANK"])

_ONLY_INT8 = frozenset(
    [
        "ARG_MAX",
        "ARG_MIN",
        "DEPTH_TO_SPACE",
        "FAKE_QUANT",
        "HARD_SWISH",
        "L2_NORMALIZATION",
        "LOG_SOFTMAX",
        "PRELU",
        "RELU_0_TO_1",
        "RELU_N1_TO_1",
        "SPACE_TO_DEPTH",
        "SQUARED_DIFFERENCE",
    ]
)
# Their results are choices, which rounding may change but cannot make drift or saturate.
_CHOOSES = frozenset(["ARG_MAX", "ARG_MIN", "MULTINOMIAL", "TOPK_V2", *READS_NO_DATA])
_MULTIPLIES = frozenset(["MUL", "BATCH_MATMUL"])
# Kernels rescale by less than this.
_MOST_RESCALING = 256
_WIDEST_RANGE = 1e30


def kernel_hazard(node: Node, dtype: DType) -> str | None:
    spec, layer = SPECS.get(node.op), Affine.of(node)
    has_kernel = node.op == "FAKE_QUANT" or (spec and spec.quant is not Quant.FLOAT_ONLY)
    if not has_kernel or not activations(node) or (dtype == I16 and node.op in _ONLY_INT8):
        return f"the op has no {dtype_name(dtype)} kernel"
    if node.op == "FAKE_QUANT" and node.options["num_bits"] != 8 * I8.itemsize:
        return "it was trained for another number of bits"
    if node.out.dtype == BOOL:
        return "rounding would change the answer of a comparison"
    if node.options.get("fused_activation_function") == "TANH":
        return "the integer kernel cannot apply its activation"
    if layer and layer.bias and not layer.bias.constant:
        return "its bias is computed at run time"
    if _accumulates_state(node):
        return "it accumulates a variable, which would outgrow any range"
    return None


def range_hazard(node: Node, ranges: Ranges) -> str | None:
    if node.op == "FAKE_QUANT":
        return None
    layer = Affine.of(node)
    for value in (*activations(node).values(), *results(node).values()):
        if not ranges.of(value, node).width < _WIDEST_RANGE:
            return "its values are infinite or nearly so" if ranges.is_known(value) else NO_RANGE
        if ranges.drowns(value, node):
            return _DROWNED
    if layer and layer.bias and ranges.statistics(layer.bias).has_mask:
        return _DROWNED
    return None


def scale_hazard(node: Node, scales: Scales, weights: Iterable[Quantization | None]) -> str | None:
    """Where a result is far finer than its operands, the kernel's multiplier overflows."""
    steps = [encoding.scale for encoding in scales.inputs.values()]
    steps += [max(quantization.scales) for quantization in weights if quantization]
    if SPECS[node.op].quant is not Quant.RESCALES or not results(node):
        return None
    step = math.prod(steps) if node.op in _MULTIPLIES or Affine.of(node) else max(steps)
    if node.op == "SQUARED_DIFFERENCE":
        step *= step
    if node.op != "RSQRT" and step >= _MOST_RESCALING * scales.outputs[0].scale:
        return "its result is smaller than the steps of its operands"
    return None


def _accumulates_state(node: Node) -> bool:
    sources = (value.producer.op for value in node.operands if value.producer)
    return (
        node.op in ("ADD", "SUB")
        and "READ_VARIABLE" in sources
        and any(reader.op == "ASSIGN_VARIABLE" for reader in node.out.users)
    )


def loop_controls(program: Program) -> set[Node]:
    """The nodes that decide when a loop ends. Were one to saturate, it might never end."""
    found: set[Node] = set()
    for loop in program.nodes:
        if loop.op == "WHILE":
            condition, body = (loop.options[f"{part}_subgraph_index"] for part in ("cond", "body"))
            found |= _deciding(condition, body)
    return found


def _deciding(condition: Graph, body: Graph) -> set[Node]:
    previous = dict(zip([*condition.inputs, *body.inputs], body.outputs * 2, strict=True))
    found: set[Node] = set()
    seen: set[Value] = set()
    pending = list(condition.outputs)
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        if value in previous:
            pending.append(previous[value])
        elif value.producer and value.producer.op not in _CHOOSES:
            found.add(value.producer)
            pending += value.producer.operands
            pending += [output for graph in value.producer.subgraphs for output in graph.outputs]
    return found
