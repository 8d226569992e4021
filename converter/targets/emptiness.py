"""Keeping the kernels that fail on an empty axis from meeting one, as when nothing is detected."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator

import numpy as np

from converter.ir import Dim, Graph, Node, Program, Sym, Value
from converter.ir.types import F32
from converter.rewrite.builder import Builder

# The ops that may find nothing.
_SEARCHES = {"NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "WHERE"}


def guard_empty_axes(program: Program) -> None:
    """Add an element to each axis whose size comes from a search, and cut it off the result."""
    for graph in program.graphs:
        for node, dims in list(_nodes_at_risk(graph)):
            result = _GUARDS[node.op](Builder.at(program, node), node, dims)
            if result is not None:
                result.type = node.out.type
                graph.replace_uses(node.out, result)
                graph.remove(node)


def _nodes_at_risk(graph: Graph) -> Iterator[tuple[Node, set[Dim]]]:
    """With the dimensions of their operands that appear only downstream of a search."""
    if not any(node.op in _SEARCHES for node in graph.nodes):
        return
    downstream: set[Value] = set()
    given = {dim for value in graph.inputs for dim in value.type.dims or ()}
    for node in graph.nodes:
        if node.op not in _SEARCHES and downstream.isdisjoint(node.operands):
            given.update(dim for value in node.outputs for dim in value.type.dims or ())
            continue
        downstream.update(node.outputs)
        if node.op in _GUARDS and all(x.dtype == F32 and x.type.dims for x in node.operands):
            dims = {dim for x in node.operands for dim in x.shape} - given
            yield node, {dim for dim in dims if isinstance(dim, Sym)}


def _softmax(b: Builder, node: Node, dims: set[Dim]) -> Value | None:
    """The kernels divide by the length of the last axis, which kills the process."""
    (x,) = node.operands
    if x.shape[-1] not in dims:
        return None
    return _trimmed(b, b.like(node, _extended(b, x, [-1], -np.inf)), [-1])


def _matmul(b: Builder, node: Node, dims: set[Dim]) -> Value | None:
    """XNNPACK refuses empty matrices."""
    x, y = node.operands
    rows, x_inner = (-1, -2) if node.options["adj_x"] else (-2, -1)
    y_inner, columns = (-1, -2) if node.options["adj_y"] else (-2, -1)
    x_axes = [rows] if x.shape[rows] in dims else []
    y_axes = [columns] if y.shape[columns] in dims else []
    grown = [-2] * len(x_axes) + [-1] * len(y_axes)
    if x.shape[x_inner] in dims and y.shape[y_inner] in dims:
        x_axes.append(x_inner)
        y_axes.append(y_inner)
    if not (x_axes or y_axes):
        return None
    return _trimmed(b, b.like(node, _extended(b, x, x_axes, 0), _extended(b, y, y_axes, 0)), grown)


def _windowed(b: Builder, node: Node, dims: set[Dim]) -> Value | None:
    """XNNPACK gives the result of an empty batch an arbitrary height and width."""
    x, *parameters = node.inputs
    if not x or x.shape[0] not in dims:
        return None
    return _trimmed(b, b.like(node, _extended(b, x, [-x.rank], 0), *parameters), [-x.rank])


def _extended(b: Builder, x: Value, axes: Collection[int], element: float) -> Value:
    """With one more element at the end of these axes, which count from the back."""
    paddings = [[0, int(axis in axes)] for axis in range(-x.rank, 0)]
    return b.PADV2(x, paddings, element) if axes else x


def _trimmed(b: Builder, x: Value, axes: Collection[int]) -> Value:
    for axis in axes:
        x = b.slice(x, axis, None, -1)
    return x


_GUARDS: dict[str, Callable[[Builder, Node, set[Dim]], Value | None]] = {
    "BATCH_MATMUL": _matmul,
    "LOG_SOFTMAX": _softmax,
    "SOFTMAX": _softmax,
    **dict.fromkeys(["AVERAGE_POOL_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D"], _windowed),
}
