"""Taking apart what was only just stacked."""

from __future__ import annotations

from converter.ir import Node
from converter.optimize.slices import part_read_by
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Op, Rewrite, rule

_STACK = Op("PACK", bind="stack")


@rule(Op("UNPACK", _STACK))
def unpack_stack(b: Builder, node: Node, stack: Node) -> Rewrite:
    if stack.out.type.dims is None:
        return None
    is_undone = (node.options["axis"] - stack.options["axis"]) % stack.out.rank == 0
    return stack.operands if is_undone else None


@rule(Op("STRIDED_SLICE", _STACK))
def index_stack(b: Builder, node: Node, stack: Node) -> Rewrite:
    if stack.out.type.dims is None or not (part := part_read_by(node, stack.out)):
        return None
    axis = stack.options["axis"] % stack.out.rank
    if part.indices.keys() != {axis} or node.options["shrink_axis_mask"] != 1 << axis:
        return None
    return stack.operands[part.indices[axis].start]


RULES = [unpack_stack, index_stack]
