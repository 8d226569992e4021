"""Convolutions in about half the multiplications, by Winograd's method along one axis.

A tile of input rows is mixed into as many rows again, each of which meets one mixture of the
kernel's rows. The output rows are mixtures of those results. The mixed kernels are larger than the
original, so only the layers that gain most for each added weight are rewritten.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from converter.ir import Array, Constant, Node, Program, Value
from converter.ir.types import F32
from converter.ops import Trait, is_op
from converter.optimize.costs import LEAST_SAVING, PASS, elements, uncached, work
from converter.optimize.depthwise import depthwise
from converter.optimize.fastest_forms import concat_in_fives
from converter.optimize.layers import bias_of, has_constant_parameters, is_tame
from converter.optimize.queries import is_float, is_rounded_soon, nearby, size_of
from converter.optimize.windows import strides_of, window_of
from converter.rewrite.builder import Builder
from converter.rewrite.driver import replace_nodes
from converter.rewrite.patterns import ACTIVATION

# As a share of the program's constants.
_MOST_GROWTH = 0.04
# As a share of the layer's time. The estimate is too rough to trust with less.
_LEAST_GAIN = 0.15
# How many output rows a tile may have. A longer tile saves more, and adds more weights.
_TILES = (2, 3, 4)
# With more input rows in a tile, mixing loses digits and has no fast kernel.
_MOST_ROWS = 9
# Mixing slows down only once a tensor is this many times what the cache holds.
_SLACK = 4


class _Plan(NamedTuple):
    """For all users of some weights, which change only if they all change alike."""

    weights: Value
    axis: int
    tile: int

    @property
    def taps(self) -> int:
        return size_of(self.weights, self.axis)

    @property
    def added_weights(self) -> int:
        return elements(self.weights) * (self.tile - 1) // self.taps


def multiply_less(program: Program) -> int:
    """Returns how many convolutions were rewritten."""
    kernels = dict.fromkeys(node.operands[1] for node in program.nodes if node.op == "CONV_2D")
    savings = {plan: saving for weights in kernels for plan, saving in _plans(weights)}
    if not savings:
        return 0
    constants = {x.constant for node in program.nodes for x in node.operands if x.constant}
    room = _MOST_GROWTH * sum(each.nbytes for each in constants) / F32.itemsize
    chosen: dict[Value, _Plan] = {}
    for plan in sorted(savings, key=lambda each: each.added_weights / savings[each]):
        earlier = chosen.get(plan.weights)
        added = plan.added_weights - (earlier.added_weights if earlier else 0)
        is_better = earlier is None or savings[plan] > savings[earlier]
        if is_better and added <= room and (earlier or all(map(is_tame, plan.weights.users))):
            chosen[plan.weights], room = plan, room - added
    rewrites = [(conv, plan) for plan in chosen.values() for conv in plan.weights.users]
    for conv, plan in rewrites:
        _rewrite(Builder.at(program, conv), conv, plan)
    return len(rewrites)


def _plans(weights: Value) -> Iterator[tuple[_Plan, float]]:
    """Those that pay, with what they save."""
    convs = weights.users
    if not all(_is_plain(conv) and conv.inputs[1] is weights for conv in convs):
        return
    least = max(_LEAST_GAIN * sum(map(work, convs)), LEAST_SAVING)
    for axis, tile in itertools.product((1, 2), _TILES):
        plan = _Plan(weights, axis, tile)
        if not 1 < plan.taps <= _MOST_ROWS + 1 - tile:
            continue
        saving = sum(_saving(conv, plan) for conv in convs)
        if saving >= least and all(map(_tolerates_mixing, convs)):
            yield plan, saving


def _is_plain(node: Node) -> bool:
    """Whether it is a convolution of known size, without strides, gaps or groups."""
    if node.op != "CONV_2D" or not (is_float(node.out) and has_constant_parameters(node)):
        return False
    x, weights = node.operands[:2]
    if not (is_float(x) and min(size_of(x, 1), size_of(x, 2)) > 0 and elements(node.out)):
        return False
    is_dense = window_of(node) == weights.shape[1:3] and strides_of(node) == (1, 1)
    return is_dense and x.shape[3] == weights.shape[3]


def _saving(conv: Node, plan: _Plan) -> float:
    x, out = conv.operands[0], conv.out
    read, written = size_of(x, plan.axis), size_of(out, plan.axis)
    mixed_rows = -(-read // plan.tile) * (plan.tile + plan.taps - 1)
    mixed = mixed_rows * (elements(x) / read + 2 * elements(out) / written)
    slowness = 1 + uncached(max(elements(x), elements(out)) / _SLACK)
    return work(conv) * (1 - mixed_rows / (plan.taps * written)) - PASS * mixed * slowness


def _tolerates_mixing(conv: Node) -> bool:
    """Raw data may mark gaps with NaN or a huge number, which would spoil the rest of its tile."""

    def sources(node: Node) -> list[Node]:
        return [x.producer for x in node.operands if x.producer]

    follows_layer = any(is_op(node, Trait.AFFINE) for node in nearby(sources(conv), sources))
    return follows_layer and not is_rounded_soon(conv.out)


@functools.cache
def _mixtures(tile: int, taps: int) -> tuple[Array, Array, Array]:
    """For the input's rows, the kernel's and the results, each with a row for each new row.

    They come from evaluating polynomials at points that are evenly spread over the projective
    line, which loses fewer digits than the usual small integers.
    """
    count = tile + taps - 1
    angles = np.pi * np.arange(count)[:, None] / count

    def evaluated(terms: int) -> Array:
        powers = np.arange(terms)
        return np.asarray(np.sin(angles) ** powers * np.cos(angles) ** powers[::-1])

    interpolation = np.linalg.inv(evaluated(count)).T
    # With this scale, a mixed row is no larger than the input's.
    scale = np.abs(interpolation).sum(1, keepdims=True)
    return interpolation / scale, evaluated(taps), (evaluated(tile) * scale).T


def _rewrite(b: Builder, conv: Node, plan: _Plan) -> None:
    x, (weights, axis, tile), taps = conv.operands[0], plan, plan.taps
    of_input, of_kernel, of_results = _mixtures(tile, taps)
    along = "hw"[axis - 1]
    results = [
        b.like(
            conv,
            _mix(b, x, row, axis, None, padding="SAME", **{f"stride_{along}": tile}),
            kernel,
            None,
            fused_activation_function="NONE",
        )
        for row, kernel in zip(of_input, _mixed_kernels(b, weights, of_kernel, axis), strict=True)
    ]
    # The results stand side by side, where one dilated kernel reaches all of them.
    across = 3 - axis
    stacked, breadth = concat_in_fives(b, results, across), results[0].shape[across]
    options = {f"dilation_{'hw'[across - 1]}_factor": breadth, ACTIVATION: conv.options[ACTIVATION]}
    rows = [_mix(b, stacked, row, across, bias_of(conv), **options) for row in of_results]

    sizes = list(conv.out.type.sizes or ())
    read, written = size_of(x, axis), sizes[axis]
    sizes[axis] = -(-read // tile) * tile
    # SAME padding has put half of the spare rows in front.
    first = (sizes[axis] - read + taps - 1) // 2
    first -= (taps - 1) // 2 if conv.options["padding"] == "SAME" else 0
    tiled = b.reshape(b.concat(rows, axis + 1), sizes)
    replace_nodes([conv], b.slice(tiled, axis, first, first + written))


def _mix(
    b: Builder, x: Value, factors: Array, axis: int, bias: Value | None, **options: object
) -> Value:
    """The sum of neighbours along an axis, each times its factor."""
    taps = np.expand_dims(factors.astype(F32), [each for each in range(4) if each != axis])
    return depthwise(b, x, b.const(taps.repeat(size_of(x, 3), 3)), bias, **options)


def _mixed_kernels(b: Builder, weights: Value, mixtures: Array, axis: int) -> list[Value]:
    """They stay lazy, and share one load of the weights until the last of them is computed."""
    assert weights.constant
    load = functools.cache(weights.constant.load)
    source = dataclasses.replace(weights.constant, compute=load)
    shape = [1 if each == axis else size for each, size in enumerate(source.shape)]
    kept = [each for each in range(4) if each != axis]

    def mix(row: int, kernel: Array) -> Array:
        if row == len(mixtures) - 1:
            load.cache_clear()
        mixed: Array = np.einsum(kernel, [0, 1, 2, 3], mixtures[row].astype(F32), [axis], kept)
        return mixed.reshape(shape)

    steps = [("mix", axis, len(mixtures), row) for row in range(len(mixtures))]
    return [
        b.const(Constant.derived(step, [source], F32, shape, functools.partial(mix, step[-1])))
        for step in steps
    ]
