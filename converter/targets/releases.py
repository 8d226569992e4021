"""Keeping each op within what an older LiteRT knows."""

from __future__ import annotations

import dataclasses

from converter.ir import Node, Value
from converter.ir.types import I8, I16
from converter.ops import SPECS, Trait
from converter.ops.versions import OLD_RANK, rank_of
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Op, Rewrite, Rule, rule
from converter.targets.repairs.formulas import Spelling, convolve_each_group
from converter.targets.repairs.missing_kernels import ANY_OP, spell, unfuse
from converter.targets.repairs.ranks import flat_gather, rerank
from converter.targets.repairs.views import shaped_like
from converter.targets.target import Limit, Target
from converter.tflite.versions import release_text, runtime_for, version_of

# The first release that casts to float16.
_HALF_CASTS = (2, 12)
# Kernels that gained a quantized type, or got it right, without a new version to say so. Each has
# the oldest release on which it was seen to work.
_UNANNOUNCED = {
    ("SUM", I8): (2, 14),
    **{(op, I16): (2, 21) for op in ("GELU", "SUM", "TILE")},
}
_WIDENING = (2, 21)


def as_released(target: Target, release: tuple[int, ...]) -> Target:
    return dataclasses.replace(
        target,
        has_float16=target.has_float16 and release >= _HALF_CASTS,
        rules=[*target.rules, *_rules(release)],
        final_rules=[*target.final_rules, *[widen_through_float] * (release < _WIDENING)],
        limits=[Limit(lambda node: refusal(node, release), "--runtime-version"), *target.limits],
    )


def refusal(node: Node, release: tuple[int, ...]) -> str | None:
    """Why that release would not load the node. One without a patch number is the first."""
    quantized = (x.dtype for x in node.outputs if x.type.quantization)
    if any(release < _UNANNOUNCED.get((node.op, dtype), ()) for dtype in quantized):
        return f"runtime {release_text(release)} cannot compute {node.op} in {node.out.dtype}"
    version = version_of(node)
    needed = runtime_for(node.op, version)
    if needed <= (*release, 0, 0):
        return None
    first, wanted = release_text(needed), release_text(release)
    return f"version {version} of {node.op} needs runtime {first}, which is newer than {wanted}"


@rule(Op("QUANTIZE", "x"))
def widen_through_float(b: Builder, node: Node, x: Value) -> Rewrite:
    is_widened = (x.dtype, node.out.dtype) == (I8, I16)
    return b.QUANTIZE(b.DEQUANTIZE(x), out=node.out.type) if is_widened else None


def _rules(release: tuple[int, ...]) -> list[Rule]:
    @rule(ANY_OP)
    def stay_in_old_rank(b: Builder, node: Node) -> Rewrite:
        """Broadcasting and the int16 softmax gained more axes without a new version to say so."""
        is_stretched = len({x.type.dims for x in node.operands}) > 1
        is_bound = node.op == "SOFTMAX" or (is_stretched and SPECS[node.op].has(Trait.ELEMENTWISE))
        return rerank(b, node, OLD_RANK) if is_bound and rank_of(node) > OLD_RANK else None

    @rule(ANY_OP)
    def spell_as_before(b: Builder, node: Node) -> Rewrite:
        if not refusal(node, release):
            return None
        if unfused := unfuse(b, node):
            return unfused
        lower = rerank(b, node, OLD_RANK) if rank_of(node) > OLD_RANK else None
        return lower or _OLDER_FORMS.get(node.op, spell)(b, node)

    return [stay_in_old_rank, spell_as_before]


def _plain_dense(b: Builder, node: Node) -> Rewrite:
    """The first FULLY_CONNECTED needs a bias, and returns a matrix."""
    x, weights, *bias = node.operands
    if bias and not node.options["keep_num_dims"]:
        return None
    bias = bias or [b.fill([b.dim(weights, 0)], 0, x.dtype)]
    return shaped_like(b, b.like(node, x, weights, *bias, keep_num_dims=False), node.out)


def _add_bias_afterward(b: Builder, node: Node) -> Rewrite:
    *operands, bias = node.operands
    return b.ADD(b.like(node, *operands), bias) if len(operands) == 3 else None


_OLDER_FORMS: dict[str, Spelling] = {
    "CONV_2D": convolve_each_group,
    "FULLY_CONNECTED": _plain_dense,
    "GATHER": lambda b, node: flat_gather(b, node) if node.options["batch_dims"] else None,
    "TRANSPOSE_CONV": _add_bias_afterward,
}
