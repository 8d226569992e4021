"""Keeping XNNPACK from the int8 sums and means for which it would plan too little memory.

It plans anew only when a tensor outgrows the largest size that it ever had, and then gives a sum
just the accumulators of that call. A later call with a larger result writes beyond them.
"""

from __future__ import annotations

from converter.ir import Node, Program
from converter.ir.dims import may_be_zero
from converter.ir.types import I8, U8
from converter.rewrite.builder import Builder
from converter.targets.copies import real_copy
from converter.targets.size_sources import SizeSources


def may_outgrow_plan(node: Node, sources: SizeSources) -> bool:
    """Where all sizes move together, only an empty first call leaves too small a plan.

    Every pooled network would pay for a guard against that, so none behind weights has one.
    """
    if node.op not in ("MEAN", "SUM"):
        return False
    dims = node.out.type.dims
    if dims is None or not sources.untied.isdisjoint(dims):
        return True
    return node.out not in sources.learned and any(map(may_be_zero, dims))


def keep_sums_from_xnnpack(program: Program) -> None:
    """For those that must be in integers. The quantizer leaves the others in float."""
    sums = [x for x in program.nodes if x.op in ("MEAN", "SUM") and x.out.dtype in (I8, U8)]
    if not sums:
        return
    sources = SizeSources(program)
    for node in sums:
        axes = node.operands[1]
        if axes.constant and may_outgrow_plan(node, sources):
            # XNNPACK takes only constant axes.
            b = Builder.at(program, node)
            b.graph.set_input(node, 1, real_copy(b, axes))
