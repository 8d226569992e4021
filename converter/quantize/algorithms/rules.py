"""Spellings that lose less in integers than the ones that are fastest in float."""

from __future__ import annotations

import math

from converter.compose.windows import Window
from converter.ir import Node, Value
from converter.ir.dims import may_be_zero
from converter.ir.types import F32
from converter.ops.windows import KernelWindow
from converter.quantize.modes import INT8, WEIGHTS_INT4
from converter.quantize.recipe import Recipe
from converter.quantize.schemes.weights import BLOCK_SIZE
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import ACTIVATION, Const, Op, Rewrite, Rule, rule

_PLACES_PER_UNIT = 2
_SCALED = Op("MUL", "x", Const("factors"), sole_use=True)


@rule(Op("ADD", _SCALED, Const("offsets"), activated=True))
def scale_channels_in_one_step(
    b: Builder, add: Node, x: Value, factors: Value, offsets: Value
) -> Rewrite:
    """A lone batch normalization then rounds once, and has a scale for each channel."""
    sizes = x.type.sizes or ()
    if x.dtype != F32 or x.constant or len(sizes) != 4 or add.out.type != x.type:
        return None
    free = set(filter(may_be_zero, x.shape))
    convolved = (node.out.type.dims or () for node in b.graph.nodes if node.op == "CONV_2D")
    if free and not any(map(free.issubset, convolved)):
        # A convolution fails on an empty axis, on which this model does not fail yet.
        return None
    channels = sizes[-1]
    if any(
        x.shape[-1:] != each.shape[-1:] or each.type.size != channels for each in (factors, offsets)
    ):
        return None
    return b.DEPTHWISE_CONV_2D(
        x,
        b.reshape(factors, [1, 1, 1, channels]),
        b.reshape(offsets, [channels]),
        padding="VALID",
        stride_w=1,
        stride_h=1,
        depth_multiplier=1,
        fused_activation_function=add.options[ACTIVATION],
    )


@rule(Op("CONV_2D", "x", Const("kernel"), activated=True))
def multiply_patches_by_matrix(b: Builder, conv: Node, x: Value, kernel: Value) -> Rewrite:
    """Only a dense layer has a fast kernel for int4, and a convolution is one over its patches."""
    units, *sizes, depth = kernel.type.sizes or ()
    width, known = math.prod(sizes) * depth, x.type.sizes or ()
    if width % BLOCK_SIZE or known[-1:] != (depth,):
        return None
    _, strides, dilations, _ = KernelWindow.of(conv, sizes)
    if (*sizes, *strides) != (1, 1, 1, 1):
        places = conv.out.type.with_shape(conv.out.shape[1:3]).size
        # Patches repeat the input, which only pays where the weights are the larger of the two.
        if min(known[1:3]) < 0 or not places or places > _PLACES_PER_UNIT * units:
            return None
        patches = Window(sizes, strides, dilations, conv.options["padding"]).patches(b, x)
        x = b.reshape(patches, [-1, *(conv.out.type.sizes or ())[1:3], width])
    return b.FULLY_CONNECTED(
        x,
        b.reshape(kernel, [units, width]),
        conv.inputs[2],
        keep_num_dims=True,
        fused_activation_function=conv.options[ACTIVATION],
    )


# By the model's mode. Each needs finer scales than one for a tensor.
_RULES = {INT8: scale_channels_in_one_step, WEIGHTS_INT4: multiply_patches_by_matrix}


def rules_for(recipe: Recipe) -> list[Rule]:
    """They leave alone what the recipe gives another mode."""
    if (plain := _RULES.get(recipe.mode)) is None:
        return []

    def rewrite(b: Builder, node: Node, **bindings: Value) -> Rewrite:
        scaling = [x.producer for x in node.operands if x.producer and x.producer.op == "MUL"]
        replaced = [node, *scaling] if node.op == "ADD" else [node]
        is_excepted = any(recipe.override_for(each).mode != recipe.mode for each in replaced)
        return None if is_excepted else plain.rewrite(b, node, **bindings)

    return [plain._replace(rewrite=rewrite)]
