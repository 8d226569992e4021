"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from converter.ir import Array, DType, Node, Sym, Type, Value
from converter.ir.dims import broadcast, product, unify
from converter.ir.types import F32, I8, I16, I32
from converter.ops.facts import FIRST_TWO, FLOAT, Quant, Trait
from converter.ops.inference import common_dtype, least_sizes, ranked, require
from converter.ops.matrix import Matrix, PackedMatrix
from converter.ops.runs import arithmetic, for_channels
from converter.ops.spec import SPECS, Kernel, Prepared, define, op
from converter.ops.versions import is_hybrid, is_int4, is_per_channel

# From a layer's weights, and a way to lay out a matrix, to the function that applies them.
Load: TypeAlias = "Callable[[Array, Node, Layout], Kernel]"
Layout: TypeAlias = type[Matrix]


def layer_dtype(x: Value, weights: Value, bias: Value | None = None) -> DType:
    """Quantized weights, and their bias, are stored in types of their own."""
    return x.dtype if weights.type.quantization else common_dtype(x, weights, bias)


def check_bias(bias: Value | None, channels: int | Sym) -> None:
    if bias is not None and bias.type.dims is not None:
        unify(product(bias.shape), channels)


def biased(result: Array, bias: Array | None) -> Array:
    """Add the bias in place."""
    return result if bias is None else arithmetic(np.add, result, bias.ravel(), spare=0)


def define_layer(name: str, infer: Callable[..., Type], load: Load, **facts: Any) -> None:
    """Register an op on (x, weights, bias)."""

    def run(x: Array, weights: Array, bias: Array | None = None, *, node: Node) -> Array:
        return biased(load(weights, node, Matrix)(x), bias)

    def prepare(
        x: Value, weights: Value, bias: Value | None = None, *, node: Node
    ) -> Prepared | None:
        """A kernel that runs often repays rearranging its weights."""
        if not weights.constant or (bias and not bias.constant):
            return None
        apply = load(weights.array(), node, PackedMatrix)
        shift = for_channels(np.add, bias.array(), in_place=True) if bias else np.asarray
        return Prepared(lambda x, *packed: shift(apply(x)), packed=(1, 2))

    def cost(node: Node) -> int:
        return math.prod(least_sizes(node.out)[:-1] + least_sizes(node.operands[1]))

    facts |= {"data": slice(0, 3), "weights": (1,), "bias": 2, "dtypes": FLOAT, "step": math.prod}
    define(name, infer, run, traits=Trait.AFFINE, prepare=prepare, cost=cost, **facts)


def cost_by_input(node: Node) -> int:
    """Of an op that applies each of its weights once to each position of its input."""
    x = node.operands[SPECS[node.op].input]
    weights = (least_sizes(each) for each in node.operands if not (each is x or each.is_variable))
    positions = math.prod(least_sizes(x)[:-1])
    return positions * sum(math.prod(sizes) for sizes in weights if len(sizes) > 1)


def states_bias_type(node: Node) -> bool:
    return node.options["quantized_bias_type"] not in (None, F32)


def _dense_type(
    x: Value, weights: Value, bias: Value | None = None, *, keep_num_dims: bool
) -> Type:
    """The weights are (outputs, inputs). Without `keep_num_dims`, x is cut into rows of inputs."""
    units, depth = ranked(weights, 2, "the weights")
    dtype = layer_dtype(x, weights, bias)
    check_bias(bias, units)
    if x.type.dims is None:
        return Type(dtype, None if keep_num_dims else (Sym(), units))
    require(x.rank, "the input must have at least one axis")
    if keep_num_dims:
        unify(x.shape[-1], depth)
        return Type(dtype, (*x.shape[:-1], units))
    if x.shape[-1] == depth:
        return Type(dtype, (product(x.shape[:-1]), units))
    require(depth != 0, f"{x.type} does not fit the weights {weights.type}")
    rows = product(x.shape) // depth
    unify(rows * depth, product(x.shape))
    return Type(dtype, (rows, units))


def _load_dense(weights: Array, node: Node, layout: Layout) -> Kernel:
    matrix, (units, depth) = layout(weights.T), weights.shape

    def apply(x: Array) -> Array:
        rows = x.reshape(x.size // depth if depth else math.prod(x.shape[:-1]), depth)
        result = matrix.multiply(rows)
        return result.reshape(*x.shape[:-1], units) if node.options["keep_num_dims"] else result

    return apply


def _dense_version(node: Node) -> int:
    x, weights = node.operands[:2]
    if weights.type.quantization and weights.type.quantization.block_size:
        return 14
    if x.dtype == I16 and is_int4(weights):
        return 13
    # Older runtimes would silently use the first scale for every channel.
    if is_per_channel(weights):
        return 12
    if x.dtype == I16:
        return 11 if states_bias_type(node) else 7
    if is_int4(weights):
        return 10
    if is_hybrid(x, weights) and node.options["asymmetric_quantize_inputs"]:
        return 9
    if len(node.inputs) == 2:
        return 6
    if node.options["keep_num_dims"]:
        return 5
    return 3 if is_hybrid(x, weights) else {I8: 4}.get(x.dtype, 1)


define_layer(
    "FULLY_CONNECTED",
    _dense_type,
    _load_dense,
    versions=_dense_version,
    quant=Quant.RESCALES,
    hybrid=lambda node: True,
    channel_axis=0,
)


@op(
    "BATCH_MATMUL",
    data=FIRST_TWO,
    weights=(0, 1),
    dtypes=FLOAT,
    max_rank=5,
    quant=Quant.RESCALES,
    step=math.prod,
)
class BatchMatMul:
    @staticmethod
    def infer(x: Value, y: Value, *, adj_x: bool, adj_y: bool, node: Node) -> Type:
        dtype = layer_dtype(x, y)
        if dtype == I8 and node.outputs and node.out.dtype == I32:
            dtype = I32
        if x.type.dims is None or y.type.dims is None:
            return Type(dtype, None)
        require(min(x.rank, y.rank) >= 2, f"{x.type} and {y.type} must both hold matrices")
        rows, inner = x.shape[-2:][:: -1 if adj_x else 1]
        depth, columns = y.shape[-2:][:: -1 if adj_y else 1]
        unify(inner, depth)
        return Type(dtype, (*broadcast(x.shape[:-2], y.shape[:-2]), rows, columns))

    @staticmethod
    def run(x: Array, y: Array, *, adj_x: bool, adj_y: bool, node: Node) -> Array:
        result: Array = np.matmul(x.mT if adj_x else x, y.mT if adj_y else y, dtype=node.out.dtype)
        return result

    @staticmethod
    def versions(node: Node) -> int:
        x, y = node.operands
        if is_hybrid(x, y) and node.options["asymmetric_quantize_inputs"]:
            return 4
        return {I8: 2, I16: 3}.get(x.dtype, 1)

    @staticmethod
    def cost(node: Node) -> int:
        sizes = least_sizes(node.operands[0])
        depth = sizes[-2 if node.options["adj_x"] else -1] if len(sizes) >= 2 else 0
        return math.prod(least_sizes(node.out)) * depth
