"""Making a call fail where a convolution would crash as it quantizes an empty input.

A guard on each layer would cost a fifth of the time or more. A float convolution refuses an image
without pixels, so one that changes nothing goes ahead of a network's first such layer.
"""

from __future__ import annotations

from converter.ir import Dim, Node, Program, Value
from converter.ir.dims import exact_quotient, may_be_zero
from converter.ir.types import F32
from converter.ops.versions import is_hybrid
from converter.optimize.reshapes import has_constant_shape, reshape_to
from converter.rewrite.builder import Builder
from converter.targets.emptiness import guarded_axes
from converter.targets.size_sources import SizeSources

_NEED_PIXELS = {"AVERAGE_POOL_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D"}
_FAST_DEPTH = 256


def fail_ahead_of_crashes(program: Program) -> None:
    if not any(map(_quantizes_input, program.nodes)):
        return
    sources = SizeSources(program)
    # For each tensor, the sizes for which an op on the way to it refuses 0.
    checked: dict[Value, set[Dim]] = {}
    for node in list(program.nodes):
        known = set[Dim]().union(*(checked.get(x, ()) for x in node.operands))
        if node.op in _NEED_PIXELS and (x := node.operands[0]).type.dims:
            exposed = {x.shape[axis] for axis in {0, 1, 2}.difference(guarded_axes(x, sources))}
            unchecked = {dim for dim in exposed if may_be_zero(dim) and not _divides(dim, known)}
            if unchecked and _quantizes_input(node):
                b = Builder.at(program, node)
                b.graph.set_input(node, 0, _checked(b, x, x.shape[0] in unchecked))
                known |= unchecked
            known |= {*x.shape[1:3], *node.out.shape[1:3]}
        checked |= dict.fromkeys(node.outputs, known)


def _divides(dim: Dim, others: set[Dim]) -> bool:
    return any(exact_quotient(other, dim) for other in others)


def _quantizes_input(node: Node) -> bool:
    return node.op == "CONV_2D" and is_hybrid(*node.operands[:2])


def _checked(b: Builder, x: Value, with_batch: bool) -> Value:
    """The kernel takes an empty batch, so the pixels of all images are stacked into one column."""
    *_, width, depth = (max(size, 1) for size in x.type.sizes or ())
    if not with_batch and x.shape[3] == depth:
        return _convolved(b, x, depth)
    # Several pixels go into each place, since the kernel is slow on few channels.
    row = width * depth
    depth = next((n for n in range(_FAST_DEPTH, row) if not row % n), row)
    column = _convolved(b, b.reshape(x, [1, -1, 1, depth]), depth)
    if has_constant_shape(x.type):
        return reshape_to(b, column, x.type)
    return b.RESHAPE(column, b.shape(x), out=x.type)


def _convolved(b: Builder, x: Value, depth: int) -> Value:
    ones, zeros = b.fill([1, 1, 1, depth], 1, F32), b.fill([depth], 0, F32)
    window = {"stride_h": 1, "stride_w": 1, "depth_multiplier": 1}
    return b.DEPTHWISE_CONV_2D(x, ones, zeros, out=x.type, **window)
