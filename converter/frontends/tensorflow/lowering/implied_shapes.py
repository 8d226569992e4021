"""The shapes of sizes, axes and bounds that a model leaves open, where their op allows only one.

A lowering may then count the elements of such a list, although its placeholder states no length.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from converter.frontends.tensorflow.lowering.edges import Edge
from converter.ir import Dim, Value
from converter.rewrite.builder import Builder

# From an op's operands, the shape of some of them by position.
_Rule: TypeAlias = Callable[[Sequence[Value]], dict[int, Sequence[Dim]]]


def with_implied_shapes(b: Builder, op: str, inputs: list[Edge]) -> list[Edge]:
    if op not in _RULES:
        return inputs
    operands = [edge for edge in inputs if isinstance(edge, Value)]
    if len(operands) < len(inputs):
        return inputs
    for position, shape in _RULES[op](operands).items():
        sizes = [size for size in shape if isinstance(size, int)]
        if len(sizes) == len(shape) and not operands[position].type.is_static:
            operands[position] = b.reshape(operands[position], sizes)
    return list(operands)


def _scalars(*positions: int) -> _Rule:
    return lambda operands: dict.fromkeys(positions, ())


def _for_each_axis(*positions: int, each: Sequence[int] = ()) -> _Rule:
    """Lists with an entry for each axis of the first operand."""

    def rule(operands: Sequence[Value]) -> dict[int, Sequence[Dim]]:
        dims = operands[0].type.dims
        return {} if dims is None else dict.fromkeys(positions, (len(dims), *each))

    return rule


def _alike(*positions: int) -> _Rule:
    def rule(operands: Sequence[Value]) -> dict[int, Sequence[Dim]]:
        known = [operands[at].shape for at in positions if operands[at].type.is_static]
        return dict.fromkeys(positions, known[0]) if known else {}

    return rule


def _sparse(*pairs: tuple[int, int]) -> _Rule:
    """For the positions of indices and their dense shape. All have one rank."""

    def rule(operands: Sequence[Value]) -> dict[int, Sequence[Dim]]:
        lasts = [operands[at].shape[-1] for pair in pairs for at in pair if operands[at].type.dims]
        ranks = [size for size in lasts if isinstance(size, int)]
        return {shape: ranks[:1] for _, shape in pairs if ranks}

    return rule


def _sparse_parts(operands: Sequence[Value]) -> dict[int, Sequence[Dim]]:
    count = len(operands) // 3
    return _sparse(*((at, 2 * count + at) for at in range(count)))(operands)


def _sparse_to_dense(operands: Sequence[Value]) -> dict[int, Sequence[Dim]]:
    dims = operands[0].type.dims
    return {} if dims is None else {1: dims[1:] or [1]}


def _scatter(operands: Sequence[Value]) -> dict[int, Sequence[Dim]]:
    indices, updates = (x.type.dims for x in operands[:2])
    if indices is None or updates is None or len(indices) < 2:
        return {}
    return {2: [indices[-1] + len(updates) - len(indices) + 1]}


def _margins(operands: Sequence[Value]) -> dict[int, Sequence[Dim]]:
    counts = [x.shape[0] for x in operands[1:] if x.type.dims and isinstance(x.shape[0], int)]
    return {1: counts[:1], 2: [counts[0], 2]} if counts else {}


_FAMILIES: dict[str, _Rule] = {
    "Range": _scalars(0, 1, 2),
    "LinSpace": _scalars(2),
    "Multinomial NthElement OneHot StatelessMultinomial TopKV2": _scalars(1),
    "Tile Transpose ConjugateTranspose": _for_each_axis(1),
    "Slice XlaDynamicSlice": _for_each_axis(1, 2),
    "Pad PadV2 MirrorPad MirrorPadGrad": _for_each_axis(1, each=[2]),
    "StridedSlice StridedSliceGrad TensorStridedSliceUpdate": _alike(1, 2, 3),
    "SpaceToBatch BatchToSpace": lambda operands: {1: (2, 2)},
    "SpaceToBatchND BatchToSpaceND": _margins,
    "ScatterNd": _scatter,
    "SparseToDense": _sparse_to_dense,
    "SparseTensorDenseMatMul": lambda operands: {2: [2]},
    "SparseReshape": _sparse((0, 1)),
    "SparseSplit DenseToSparseSetOperation": _sparse((1, 3)),
    "SparseConcat": _sparse_parts,
    "SparseAdd SparseSparseMaximum SparseSparseMinimum": _sparse((0, 2), (3, 5)),
    "SparseToSparseSetOperation": _sparse((0, 2), (3, 5)),
    "SparseDenseCwiseAdd SparseDenseCwiseDiv SparseDenseCwiseMul SparseSoftmax": _sparse((0, 2)),
    "SparseReduceMax SparseReduceMaxSparse SparseReduceSum SparseReduceSumSparse": _sparse((0, 2)),
    "SetSize SparseBincount SparseFillEmptyRows SparseReorder": _sparse((0, 2)),
}
_RULES = {op: rule for ops, rule in _FAMILIES.items() for op in ops.split()}
