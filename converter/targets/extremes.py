"""Guards against LiteRT's faults on extreme values, placed only where a model invites them.

docs/targets.md lists the faults that remain, since their guards would slow ordinary models.
"""

from __future__ import annotations

import numpy as np

from converter.compose.elementwise import clip
from converter.compose.sizes import as_float
from converter.ir import Graph, Node, Program, Value
from converter.ir.dims import is_size
from converter.ir.types import F32, I32, I64
from converter.ops import SPECS, Trait, is_op
from converter.optimize.queries import is_rounded_soon
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Const, Number, Op, Rewrite, rule
from converter.targets.repairs import integers

# XNNPACK's sigmoid gives NaN from 4e26 on. A constant above this one is a mask that may get there.
_MASK_SIZE = 1e15
# Beyond this, a sigmoid is exactly 0 or 1 in float32.
_SATURATED_LOGIT = 128
# A larger constant is a table of weights.
_MOST_INSPECTED = 2**22
# Whatever these are given, a mask does not come out.
_ABSORB_MASKS = {"EXP", "LOG", "LOGISTIC", "RELU6", "SOFTMAX", "TANH"}
# These mark an empty segment with the largest float.
_MAKE_MASKS = {"UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_MIN"}


def clamp_masked_logits(program: Program) -> None:
    """Bound the operand of each sigmoid that a huge constant may reach."""
    sigmoids = [node for node in program.nodes if node.op == "LOGISTIC" and node.out.dtype == F32]
    masked: set[Value] = set()
    for signature in program.signatures if sigmoids else ():
        _follow_masks(signature.graph, masked)
    for node in sigmoids:
        if node.operands[0] in masked:
            b = Builder.at(program, node)
            b.graph.set_input(
                node, 0, clip(b, node.operands[0], -_SATURATED_LOGIT, _SATURATED_LOGIT)
            )


def _follow_masks(graph: Graph, masked: set[Value]) -> None:
    """Add the graph's values that may hold a mask. A subgraph is taken to mix all that it sees."""
    for node in graph.nodes:
        if node.op in _ABSORB_MASKS:
            continue
        is_masked = node.op in _MAKE_MASKS or _reads_mask(node, masked)
        for inner in node.subgraphs:
            is_masked = is_masked or _holds_mask(inner)
        for inner in node.subgraphs:
            masked.update(inner.inputs if is_masked else ())
            _follow_masks(inner, masked)
        if is_masked:
            masked.update(x for x in node.outputs if x.dtype == F32)


def _holds_mask(graph: Graph) -> bool:
    return any(
        _reads_mask(node, set()) or any(map(_holds_mask, node.subgraphs))
        for node in (*graph.nodes, graph.end)
    )


def _reads_mask(node: Node, masked: set[Value]) -> bool:
    # Weights stay on disk.
    has_weights = node.op in SPECS and SPECS[node.op].channel_axis is not None
    weights = node.inputs[1] if has_weights else None
    return any(x in masked or (x is not weights and _is_mask(x)) for x in node.operands)


def _is_mask(x: Value) -> bool:
    if not x.constant or x.dtype != F32 or x.constant.size > _MOST_INSPECTED:
        return False
    sizes = np.abs(x.array())
    return bool(np.any((sizes > _MASK_SIZE) & (sizes < np.inf)))


@rule(Op("RSQRT", "x"))
def invert_root_of_zero(b: Builder, node: Node, x: Value) -> Rewrite:
    """XNNPACK's RSQRT of 0 is NaN. A normalization's epsilon keeps it from that."""
    return None if x.dtype != F32 or _has_epsilon(x) else b.DIV(1, b.SQRT(x))


def _has_epsilon(x: Value) -> bool:
    node = x.producer
    if node and is_op(node, Trait.RESHAPES):
        return _has_epsilon(node.operands[0])
    terms = node.operands if node and node.op in ("ADD", "MAXIMUM") else ()
    return any(term.constant and np.all(term.array() > 0) for term in terms)


@rule(Op(("EQUAL", "LESS"), Op("ABS", Op("DIV"), bind="size"), Number(np.inf)))
def find_clamped_infinity(b: Builder, node: Node, size: Node) -> Rewrite:
    """Without XNNPACK, a division by 0 gives the largest float, which a model may test for."""
    if size.out.dtype != F32:
        return None
    return b.emit("LESS" if node.op == "LESS" else "GREATER_EQUAL", size.out, np.finfo(F32).max)


@rule(Op("POW"))
def wrap_integer_power(b: Builder, node: Node) -> Rewrite:
    """The kernel saturates, where TensorFlow wraps around."""
    return None if node.out.type.quantization else integers.power(b, node)


def avoid_dividing_by_minus_one(program: Program) -> None:
    """The lowest integer over -1 overflows, on which the processor ends the process."""
    for node in [x for x in program.nodes if x.op in ("DIV", "FLOOR_MOD")]:
        x, y = node.operands
        if x.dtype in (I32, I64) and _may_hold(x, np.iinfo(x.dtype).min) and _may_hold(y, -1):
            b = Builder.at(program, node)
            is_minus_one = b.EQUAL(y, -1)
            b.graph.set_input(node, 1, b.where(is_minus_one, 1, y))
            if node.op == "DIV":
                b.graph.set_input(node, 0, b.where(is_minus_one, b.SUB(0, x), x))


def _may_hold(x: Value, negative: int) -> bool:
    if x.constant:
        return negative in x.array()
    if x.contents is not None:
        return not all(dim is not None and is_size(dim) for dim in x.contents.flat)
    floors = x.producer.operands if x.producer and x.producer.op == "MAXIMUM" else ()
    return not any(floor.constant and (floor.array() >= 0).all() for floor in floors)


@rule(Op("SQRT", "x"))
def take_root_exactly(b: Builder, node: Node, x: Value) -> Rewrite:
    """XNNPACK's SQRT is off in the last digit, so that the root of 441 rounds down to 20."""
    return b.POW(x, 0.5) if x.dtype == F32 and is_rounded_soon(node.out) else None


def snap_whole_roots(program: Program) -> None:
    """The same for targets whose POW is no better, or is missing. It mends only whole roots."""
    for node in [x for x in program.nodes if x.op == "SQRT" and x.out.dtype == F32]:
        if is_rounded_soon(node.out):
            b, (x,) = Builder.at(program, node), node.operands
            root = b.SQRT(x)
            whole = b.FLOOR(b.ADD(root, 0.5))
            is_whole = b.EQUAL(b.MUL(whole, whole), x)
            b.graph.replace_uses(node.out, b.where(is_whole, whole, root))


@rule(Op("MEAN", "x", Const("axes")))
def take_mean_exactly(b: Builder, node: Node, x: Value, axes: Value) -> Rewrite:
    """XNNPACK multiplies by the count's inverse, so that the mean of 41 ones is below 1."""
    if x.dtype != F32 or not x.type.dims or not is_rounded_soon(node.out):
        return None
    count = b.product([b.dim(x, axis) for axis in {axis % x.rank for axis in axes.ints()}])
    return b.DIV(b.SUM(x, axes, **node.options), as_float(b, count))


RULES = [invert_root_of_zero, find_clamped_infinity, wrap_integer_power]
# For the CPU alone: a sum may overflow a GPU's float16.
EXACT_RULES = [take_root_exactly, take_mean_exactly]
