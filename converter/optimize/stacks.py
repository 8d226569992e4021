"""Taking apart what was only just stacked or joined."""

from __future__ import annotations

from converter.ir import Node, Value
from converter.optimize.slices import part_read_by
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Op, Rewrite, rule

_SLICES = ("SLICE", "STRIDED_SLICE")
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


@rule(Op(_SLICES, Op("CONCATENATION", bind="joined")))
def slice_joined(b: Builder, node: Node, joined: Node) -> Rewrite:
    whole = joined.out
    if any(x.type.dims is None for x in (whole, *joined.operands)):
        return None
    return _pieces(joined).get(_span_read_by(node, whole, joined.options["axis"] % whole.rank))


def _pieces(joined: Node) -> dict[range | None, Value]:
    """The operands of a concatenation by their indices in it, as far as those are known."""
    pieces: dict[range | None, Value] = {}
    start = 0
    for piece in joined.operands:
        if not isinstance(size := piece.shape[joined.options["axis"]], int):
            break
        pieces[range(start, start + size)] = piece
        start += size
    return pieces


def _span_read_by(slicer: Node, x: Value, axis: int) -> range | None:
    """The indices that a slice keeps, if it cuts only this axis, and keeps the axis too."""
    if slicer.op not in _SLICES or slicer.out.type.dims is None or slicer.out.rank != x.rank:
        return None
    part = part_read_by(slicer, x)
    return part.indices[axis] if part and part.indices.keys() == {axis} else None


@rule(Op("GATHER", Op("CONCATENATION", bind="joined"), "indices", batch_dims=0))
def gather_before_joining(b: Builder, node: Node, joined: Node, indices: Value) -> Rewrite:
    """Where the result is only sliced, which may then take it apart again for nothing."""
    whole, readers = joined.out, node.out.users
    if not all(x.type.is_static for x in (whole, indices, *joined.operands)) or indices.rank != 1:
        return None
    axis, spans = joined.options["axis"] % whole.rank, _pieces(joined).keys()
    if axis == node.options["axis"] % whole.rank or not all(spans):
        return None
    if not (readers and all(_span_read_by(each, node.out, axis) in spans for each in readers)):
        return None
    return b.concat([b.like(node, piece, indices) for piece in joined.operands], axis)


RULES = [unpack_stack, index_stack, slice_joined, gather_before_joining]
