"""Matrix products."""

from __future__ import annotations

import math

import numpy as np

from converter.ir import Array, DType, Node, Sym, Type, Value
from converter.ir.dims import broadcast, product, unify
from converter.ir.types import F32, I8, I16, I32
from converter.ops.common import (
    FIRST_TWO,
    FLOAT,
    common_dtype,
    is_hybrid,
    is_int4,
    is_per_channel,
    ranked,
    require,
)
from converter.ops.matrix import Matrix, packed_matrix
from converter.ops.spec import Kernel, Quant, Trait, op

# The operands of a layer: its input, its weights and its bias.
LAYER = slice(0, 3)


def layer_dtype(x: Value, weights: Value, bias: Value | None = None) -> DType:
    """Quantized weights, and their bias, are stored in types of their own."""
    return x.dtype if weights.type.quantization else common_dtype(x, weights, bias)


def check_bias(bias: Value | None, channels: int | Sym) -> None:
    if bias is not None and bias.type.dims is not None:
        unify(product(bias.shape), channels)


def biased(result: Array, bias: Array | None) -> Array:
    """Add the bias in place."""
    if bias is not None:
        result += bias.reshape(-1)
    return result


class Layer:
    """The kernel of an op on (x, weights, bias), with the weights and the bias built in."""

    packed = (1, 2)

    def __init__(self, weights: Array, bias: Array | None, node: Node, *, packs: bool) -> None:
        """`packs` says whether the kernel runs often enough to repay rearranging the weights."""
        self._bias = bias
        self._options = node.options
        self._packs = packs
        self._rows = node.out.type.with_shape((node.out.type.dims or (Sym(),) * 2)[:-1]).size
        self._load(weights, node)

    def _load(self, weights: Array, node: Node) -> None:
        raise NotImplementedError

    def __call__(self, x: Array, *packed: Array | None) -> Array:
        raise NotImplementedError

    def _matrix(self, weights: Array) -> Matrix:
        return packed_matrix(weights, self._rows) if self._packs else Matrix(weights)

    @classmethod
    def run(cls, x: Array, weights: Array, bias: Array | None = None, *, node: Node) -> Array:
        return cls(weights, bias, node, packs=False)(x)

    @classmethod
    def prepare(
        cls, x: Value, weights: Value, bias: Value | None = None, *, node: Node
    ) -> Kernel | None:
        if not weights.constant or (bias and not bias.constant):
            return None
        return cls(weights.array(), bias.array() if bias else None, node, packs=True)


def states_bias_type(node: Node) -> bool:
    return node.options["quantized_bias_type"] not in (None, F32)


@op(
    "FULLY_CONNECTED",
    traits=Trait.AFFINE,
    data=LAYER,
    dtypes=FLOAT,
    quant=Quant.RESCALES,
    channel_axis=0,
)
class FullyConnected(Layer):
    """The weights are (outputs, inputs). Without `keep_num_dims`, x is cut into rows of inputs."""

    @staticmethod
    def infer(x: Value, weights: Value, bias: Value | None = None, *, keep_num_dims: bool) -> Type:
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

    def _load(self, weights: Array, node: Node) -> None:
        self._weights = self._matrix(weights.T)

    def __call__(self, x: Array, *packed: Array | None) -> Array:
        depth, units = self._weights.depth, self._weights.width
        rows = x.reshape(x.size // depth if depth else math.prod(x.shape[:-1]), depth)
        result = biased(self._weights.multiply(rows), self._bias)
        return result.reshape(*x.shape[:-1], units) if self._options["keep_num_dims"] else result

    @staticmethod
    def versions(node: Node) -> int:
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


@op("BATCH_MATMUL", data=FIRST_TWO, dtypes=FLOAT, max_rank=5, quant=Quant.RESCALES)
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
