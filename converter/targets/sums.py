"""Keeping XNNPACK from planning too little memory for an int8 sum or mean.

It plans anew only when a tensor outgrows the largest size that it ever had, and then gives a sum
just the accumulators of that call. A later call with a larger result writes beyond them.
"""

from __future__ import annotations

from converter.ir import Node, Program
from converter.ir.dims import may_be_zero
from converter.ir.types import I8, U8
from converter.rewrite.builder import Builder
from converter.targets.copies import real_copy, sliced_copy
from converter.targets.size_sources import SizeSources


def may_outgrow_plan(node: Node, sources: SizeSources) -> bool:
    """Where all sizes move together, each plan is for the largest result so far."""
    if node.op not in ("MEAN", "SUM"):
        return False
    return node.out.type.dims is None or not sources.untied.isdisjoint(node.out.type.dims)


def protect_integer_sums(program: Program) -> None:
    """The quantizer leaves in float those that may outgrow the plan, unless all must be integer."""
    sums = [x for x in program.nodes if x.op in ("MEAN", "SUM") and x.out.dtype in (I8, U8)]
    if not sums:
        return
    sources = SizeSources(program)
    for node in (node for node in sums if node.operands[1].constant):
        b = Builder.at(program, node)
        if may_outgrow_plan(node, sources):
            # XNNPACK takes only constant axes.
            b.graph.set_input(node, 1, real_copy(b, node.operands[1]))
        elif any(map(may_be_zero, node.out.shape)):
            _grow_from_nothing(b, node)


def _grow_from_nothing(b: Builder, node: Node) -> None:
    """The file's own shapes count as sizes once had, so one row after none would be no growth."""
    result, readers = node.out, list(node.out.uses)
    result.starts_empty = True
    # XNNPACK declines most other readers of an empty shape.
    if any(reader.op not in ("FULLY_CONNECTED", "STRIDED_SLICE") for reader, _ in readers):
        b.before = next((x for x in b.graph.nodes if result in x.operands), None)
        copy = sliced_copy(b, result)
        for reader, position in readers:
            b.graph.set_input(reader, position, copy)
