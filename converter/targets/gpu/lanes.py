"""The accelerator keeps channels in groups of four, and computes on the spare lanes too.

A sum over the channels multiplies those lanes by 0, which leaves NaN where one is not finite.
"""

from __future__ import annotations

from converter.compose.layout import in_rank, pad_axis
from converter.ir import Node, Program, Value
from converter.ir.types import F32
from converter.ops import Trait, is_op
from converter.rewrite.builder import Builder
from converter.targets.gpu.support import MOST_AXES, is_static, obstacle
from converter.targets.repairs.views import shaped_like

_LANES = 4
# A lane may hold what the model never gives these: 0, or a shifted 0 that overflows float16.
_UNBOUNDED = {"ATAN2", "EXP", "LOG", "POW", "RSQRT", "SQRT", "SQUARE", "SQUARED_DIFFERENCE"}
_DIVISIONS = {"DIV", "FLOOR_DIV", "FLOOR_MOD"}
_PRODUCTS = {"BATCH_MATMUL", "CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"}
_TOTALS = {"MEAN", "REDUCE_PROD", "SUM"}


def clear_spare_lanes(program: Program) -> None:
    for graph in program.graphs:
        spoiled: set[Value] = set()
        cleared: dict[Value, Value] = {}
        for node in graph.nodes:
            if not is_static(node) or obstacle(node):
                continue
            for position, x in enumerate(node.inputs):
                if x and x in spoiled and _joins_channels(node):
                    cleared[x] = cleared.get(x) or _cleared(Builder.at(program, node), x)
                    graph.set_input(node, position, cleared[x])
            if _spoils(node) or any(x in spoiled and _keeps_lanes(node, x) for x in node.operands):
                spoiled.update(x for x in node.outputs if x.dtype == F32 and _spare_lanes(x))


def _channels(x: Value) -> int:
    """A single axis is a batch."""
    return (x.type.sizes or ())[-1] if x.rank > 1 else 1


def _spare_lanes(x: Value) -> int:
    return -_channels(x) % _LANES


def _spoils(node: Node) -> bool:
    if node.op in _DIVISIONS:
        # A divisor that is broadcast fills every lane.
        divisor = node.operands[1]
        is_scalar = divisor.constant and not divisor.rank
        return not is_scalar and (_channels(divisor) == _channels(node.out) or divisor.rank == 1)
    return node.op in _UNBOUNDED or (node.op == "MUL" and node.inputs[0] is node.inputs[1])


def _keeps_lanes(node: Node, x: Value) -> bool:
    return not is_op(node, Trait.ELEMENTWISE) or _channels(x) == _channels(node.out)


def _joins_channels(node: Node) -> bool:
    if node.op not in _TOTALS:
        return node.op in _PRODUCTS
    x, axes = node.operands
    return x.rank > 1 and x.rank - 1 in [axis % x.rank for axis in axes.ints()]


def _cleared(b: Builder, x: Value) -> Value:
    """Padding puts zeros in those lanes, and the slice leaves them there."""
    image = in_rank(b, x, MOST_AXES)
    full = pad_axis(b, image, MOST_AXES - 1, 0, _spare_lanes(x))
    sizes = image.type.sizes or ()
    return shaped_like(b, b.STRIDED_SLICE(full, [0] * MOST_AXES, sizes, [1] * MOST_AXES), x)
