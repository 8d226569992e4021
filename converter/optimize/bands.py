"""Running chains of layers on one band of rows at a time, so that their tensors stay in the cache.

Each band computes the rows that its windows share with the next one anew.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from converter.ir import Array, Graph, Node, Program, Value
from converter.ops import Trait, is_op
from converter.ops.windows import KernelWindow
from converter.optimize.costs import elements, uncached, work
from converter.optimize.layers import has_constant_parameters
from converter.optimize.queries import is_float, size_of
from converter.optimize.windows import CONVOLUTIONS
from converter.rewrite.builder import Builder
from converter.rewrite.driver import replace_nodes

_BAND_COUNTS = np.array([3.0, 5.0, 9.0])
_MOST_NODES = 24
# XNNPACK joins no more tensors at once.
_MOST_JOINED = 5
# In the units of `costs`: an access to an element beyond the cache, and a copy within it.
_MISS, _COPY = 8, 6
# One more op in the file, and one more copy of a weight, which XNNPACK packs for each user.
_OP, _WEIGHT = 60_000, 20
# As a share of the chain's time, and in all. Less is not worth several times the ops.
_LEAST_GAIN, _LEAST_SAVING = 0.06, 5_000_000


class _Reach(NamedTuple):
    """Which rows of its operands a node reads: from `stride * row - before`, `extent` of them."""

    operands: list[Value]
    stride: int = 1
    extent: int = 1
    before: int = 0

    def rows_for(self, rows: range) -> range:
        """Those beyond the operand's ends are padding."""
        first, last = (row * self.stride - self.before for row in (rows[0], rows[-1]))
        return range(first, last + self.extent)


class _Link(NamedTuple):
    """A node that a chain may take. Each array has a time for each count of bands."""

    reach: _Reach
    place: int
    work: int
    # What its result loses for want of cache.
    missing: float
    # Of having the node once for each band.
    repeating: Array
    # From keeping its result within the chain.
    gain: Array


class _Chain(NamedTuple):
    # Last to first. Only the last one's result is read elsewhere.
    nodes: list[Node]
    bands: int
    saving: float


def compute_in_bands(program: Program) -> int:
    """Returns how many chains were split."""
    return sum(_split_chains(program, graph) for graph in program.graphs)


def _split_chains(program: Program, graph: Graph) -> int:
    large = {x for node in graph for x in node.outputs if uncached(elements(x))}
    links = {
        node: _link(node, reach, place)
        for place, node in enumerate(graph)
        if not large.isdisjoint((*node.inputs, *node.outputs)) and (reach := _reach(node))
    }
    chains = [chain for last in links for chain in _chains_to(last, links)]
    taken: set[Node] = set()
    count = 0
    for chain in sorted(chains, key=lambda each: -each.saving):
        if taken.isdisjoint(chain.nodes) and _split(Builder.at(program, chain.nodes[0]), chain):
            taken.update(chain.nodes)
            count += 1
    return count


def _height(x: Value) -> int:
    return size_of(x, 1)


def _reach(node: Node) -> _Reach | None:
    """None for a node whose rows cannot be computed apart."""
    if len(node.outputs) != 1 or not is_float(node.out) or node.out.rank < 3:
        return None
    if any(x.type.dims is None for x in node.operands) or not (reach := _reach_of_op(node)):
        return None
    tensors = (node.out, *reach.operands)
    are_alike = all(is_float(x) and x.rank == node.out.rank and not x.constant for x in tensors)
    return reach if are_alike and min(map(_height, tensors)) > 1 else None


def _reach_of_op(node: Node) -> _Reach | None:
    rank, operands = node.out.rank, node.operands
    if is_op(node, Trait.ELEMENTWISE):
        # The other operands are broadcast along the rows.
        return _Reach([x for x in operands if x.rank >= rank - 1 and x.shape[1 - rank] != 1])
    if node.op in CONVOLUTIONS:
        return _window_reach(node)
    if node.op == "PAD":
        return _Reach(operands[:1], before=operands[1].ints()[2]) if operands[1].constant else None
    if node.op == "CONCATENATION":
        return _Reach(operands) if node.options["axis"] % rank > 1 else None
    return _Reach(operands[:1]) if _keeps_rows(node) else None


def _keeps_rows(node: Node) -> bool:
    if is_op(node, Trait.REDUCTION):
        axes = node.operands[1]
        return bool(axes.constant) and all(axis % node.out.rank > 1 for axis in axes.ints())
    return node.op == "FULLY_CONNECTED" and has_constant_parameters(node)


def _window(conv: Node) -> tuple[KernelWindow, list[tuple[int, int]]]:
    x, weights = (each.type.sizes or () for each in conv.operands[:2])
    window = KernelWindow.of(conv, weights[1:3])
    return window, window.paddings(x[1:3])


def _window_reach(conv: Node) -> _Reach | None:
    x = conv.operands[0]
    if not has_constant_parameters(conv) or min((x.type.sizes or ())[1:3]) < 1:
        return None
    window, paddings = _window(conv)
    return _Reach([x], window.strides[0], window.extents[0], paddings[0][0])


def _link(node: Node, reach: _Reach, place: int) -> _Link:
    out = node.out
    weights = sum(elements(x) for x in node.operands if x.constant)
    missing, *in_bands = (_missing(out, count) for count in (1, *_BAND_COUNTS.tolist()))
    repeating = (_BAND_COUNTS - 1) * (_OP + _WEIGHT * weights)
    gain = missing - np.array(in_bands) + _slicing(out)
    return _Link(reach, place, work(node), missing, repeating, gain)


def _chains_to(last: Node, links: dict[Node, _Link]) -> Iterator[_Chain]:
    """Those that pay, as the chain grows backwards from its last node."""
    nodes: list[Node] = []
    # How many rows of each value neighbouring bands both need.
    overlaps = {last.out: 0}
    pending = [(0, last)]
    savings, total, height = -_joining(last.out), 0.0, _height(last.out)
    while pending and len(nodes) < _MOST_NODES:
        _, node = heapq.heappop(pending)
        link, out = links[node], node.out
        if nodes and not all(user in nodes for user, _ in out.uses):
            continue
        again = (_BAND_COUNTS - 1) * link.work * overlaps[out] / _height(out)
        savings += (link.gain if nodes else 0) - link.repeating - again
        total += link.work + link.missing
        nodes.append(node)
        operands, stride, extent, _ = link.reach
        for x in operands:
            if x not in overlaps:
                savings -= _slicing(x)
                if x.producer in links:
                    heapq.heappush(pending, (-links[x.producer].place, x.producer))
            overlaps[x] = max(overlaps.get(x, 0), overlaps[out] * stride + max(extent - stride, 0))
        best = savings.argmax()
        pays = savings[best] > max(_LEAST_GAIN * total, _LEAST_SAVING)
        if pays and height >= 2 * _BAND_COUNTS[best]:
            yield _Chain(nodes.copy(), int(_BAND_COUNTS[best]), savings[best])


def _missing(x: Value, bands: int) -> float:
    """The time that writing and reading the value loses for want of cache."""
    count = elements(x)
    return _MISS * count * (1 + len(x.uses)) * uncached(count / bands)


def _slicing(x: Value) -> Array:
    return np.asarray(_OP * _BAND_COUNTS + _COPY * elements(x))


def _joining(result: Value) -> Array:
    """It writes and reads the result once more, and of many bands half of it twice."""
    once = elements(result) * (_COPY + 2 * _MISS * uncached(elements(result)))
    return np.where(_BAND_COUNTS > _MOST_JOINED, 1.5 * once, once)


def _split(b: Builder, chain: _Chain) -> bool:
    # Found anew, since splitting another chain may have replaced an operand.
    reaches = {node: reach for node in chain.nodes if (reach := _reach(node))}
    result = chain.nodes[0].out
    edges = [_height(result) * index // chain.bands for index in range(chain.bands + 1)]
    needs = [_needs(reaches, {result: range(*span)}) for span in itertools.pairwise(edges)]
    if not all(needs):
        return False
    bands = [_band(b, reaches, needed)[result] for needed in needs]
    replace_nodes(chain.nodes, _joined(b, bands))
    return True


def _joined(b: Builder, bands: list[Value]) -> Value:
    while len(bands) > _MOST_JOINED:
        count = min(_MOST_JOINED, len(bands) - _MOST_JOINED + 1)
        bands = [b.concat(bands[:count], 1), *bands[count:]]
    return b.concat(bands, 1)


def _needs(reaches: dict[Node, _Reach], needed: dict[Value, range]) -> dict[Value, range]:
    """The rows of each value that some rows of the result need. Empty if any are all padding."""
    for node, reach in reaches.items():
        for x in reach.operands:
            if not (read := _within(x, reach.rows_for(needed[node.out]))):
                return {}
            other = needed.get(x, read)
            needed[x] = range(min(read.start, other.start), max(read.stop, other.stop))
    return needed


def _band(
    b: Builder, reaches: dict[Node, _Reach], needed: dict[Value, range]
) -> dict[Value, Value]:
    """The needed rows of each node's result."""
    made: dict[Value, Value] = {}
    for node, reach in reversed(reaches.items()):
        b.source, b.origins = node.source, node.origins
        wanted, parts = reach.rows_for(needed[node.out]), {}
        read = _within(reach.operands[0], wanted)
        for x in dict.fromkeys(reach.operands):
            source, start = (made[x], needed[x].start) if x in made else (x, 0)
            parts[x] = b.slice(source, 1, read.start - start, read.stop - start)
        inputs = [x and parts.get(x, x) for x in node.inputs]
        above, below = read.start - wanted.start, wanted.stop - read.stop
        made[node.out] = _on_band(b, node, inputs, above, below)
    return made


def _within(x: Value, rows: range) -> range:
    return range(max(rows.start, 0), min(rows.stop, _height(x)))


def _on_band(b: Builder, node: Node, inputs: list[Value | None], above: int, below: int) -> Value:
    """Only the outer bands have padding above or below. XNNPACK fuses it into a convolution."""
    if node.op == "PAD":
        paddings = node.operands[1].array().copy()
        paddings[1] = above, below
        return b.PAD(inputs[0], paddings)
    if node.op not in CONVOLUTIONS:
        return b.like(node, *inputs)
    x, columns = inputs[0], _window(node)[1][1]
    if above or below or any(columns):
        x = b.PAD(x, [(0, 0), (above, below), columns, (0, 0)])
    return b.like(node, x, *inputs[1:], padding="VALID")
