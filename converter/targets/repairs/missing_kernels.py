"""The repairs that follow from any runtime's table of kernels."""

from __future__ import annotations

from converter.errors import ConverterError, listing
from converter.ir import DType, Node, Program
from converter.ir.types import BOOL, C64, F32, I32, I64, STRING, dtype_name
from converter.ops import SPECS, Trait
from converter.ops.versions import rank_of
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import ACTIVATION, Op, Rewrite, Rule, is_activated, rule
from converter.targets.repairs import complexes, dtypes
from converter.targets.repairs.formulas import FORMULAS
from converter.targets.repairs.kernels import Kernels
from converter.targets.repairs.layouts import LAYOUTS
from converter.targets.repairs.ranks import rerank

ANY_OP = Op(None, activated=True)
_SPELLINGS = FORMULAS | LAYOUTS


def unfuse(b: Builder, node: Node) -> Rewrite:
    """The op, and then its activation. A recurrent op's activation acts inside it."""
    if not is_activated(node) or SPECS[node.op].has(Trait.RECURRENT):
        return None
    plain = b.like(node, *node.inputs, out=node.out.type, **{ACTIVATION: "NONE"})
    return b.emit(node.options[ACTIVATION], plain)


def spell(b: Builder, node: Node) -> Rewrite:
    """The same results from more basic ops, if there are such."""
    if node.op not in _SPELLINGS:
        return None
    return unfuse(b, node) or _SPELLINGS[node.op](b, node)


def avoid_missing_kernels(kernels: Kernels) -> Rule:
    @rule(ANY_OP)
    def avoid_missing_kernel(b: Builder, node: Node) -> Rewrite:
        # The quantizer reads FAKE_QUANT, so `finish` sees to it.
        if node.op == "FAKE_QUANT":
            return None
        dtype = kernels.refused_dtype(node)
        if dtype is not None:
            return _avoid(b, node, dtype, kernels)
        return None if kernels.takes_rank(node) else rerank(b, node, kernels.max_rank(node.op))

    return avoid_missing_kernel


def _avoid(b: Builder, node: Node, dtype: DType, kernels: Kernels) -> Rewrite:
    """Exact ways come first."""
    if node.subgraphs or SPECS[node.op].has(Trait.IMPURE | Trait.EFFECT):
        # Its type is shared with other nodes.
        return None
    if node.op == "CAST":
        return dtypes.cast_indirectly(b, node, kernels)
    return (
        dtypes.carry_exactly(b, node, dtype, kernels)
        or (complexes.by_parts(b, node) if dtype == C64 else None)
        or spell(b, node)
        or dtypes.carry_roughly(b, node, dtype, kernels)
    )


def check_kernels(program: Program, kernels: Kernels, way_out: str) -> None:
    """Refuse the first node that has no kernel. `way_out` ends each remedy."""
    for node in program.nodes:
        if error := _misfit(node, kernels, way_out):
            raise error.locate(node=node.source, op=node.op)


def _misfit(node: Node, kernels: Kernels, way_out: str) -> ConverterError | None:
    dtype = kernels.refused_dtype(node)
    if dtype is not None:
        usable = [each for each in (F32, I32, I64, BOOL) if kernels.takes(node.op, each)]
        if not usable:
            remedy = f"Change the model, or {way_out}"
            return ConverterError(f"{kernels.name} has no kernel for this op", remedy)
        change = (
            "Pass --text-as-bytes" if dtype == STRING else f"Use {listing(usable)} in the model"
        )
        return ConverterError(
            f"{kernels.name} has no kernel for this op on {dtype_name(dtype)}",
            f"{change}, or {way_out}",
        )
    if not kernels.takes_rank(node):
        most = kernels.max_rank(node.op)
        cause = f"{kernels.name}'s kernel takes {most} axes at most, and here has {rank_of(node)}"
        return ConverterError(cause, f"Merge axes with a reshape in the model, or {way_out}")
    return None
