"""Running chains of layers on one band of rows at a time, so that their tensors stay in the cache.

Each band computes the rows that its windows share with the next one anew. The results are the same
to the last bit.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from converter.ir import Graph, Node, Program, Value
from converter.ops import Trait, is_op
from converter.ops.windows import KernelWindow
from converter.optimize.costs import elements, uncached, work
from converter.optimize.fastest_forms import concat_in_fives
from converter.optimize.layers import has_constant_parameters
from converter.optimize.queries import is_float
from converter.optimize.windows import CONVOLUTIONS
from converter.rewrite.builder import Builder
from converter.rewrite.driver import replace_nodes

_BAND_COUNTS = (3, 5, 9)
_MOST_NODES = 24
# In the units of `costs`: an access to an element beyond the cache, and a copy within it.
_MISS, _COPY = 8, 6
# One more op in the file, and one more copy of a weight, which XNNPACK packs for each user.
_OP, _WEIGHT = 60_000, 20
# As a share of the chain's time.
_LEAST_GAIN = 0.06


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


class _Chain(NamedTuple):
    # Last to first. Only the last one's result is read elsewhere.
    nodes: list[Node]
    bands: int
    saving: float


def compute_in_bands(program: Program) -> int:
    """Returns how many chains were split."""
    return sum(_split_chains(program, graph) for graph in program.graphs)


def _split_chains(program: Program, graph: Graph) -> int:
    if not any(uncached(elements(x)) for node in graph for x in node.outputs):
        return 0
    reaches = {node: reach for node in graph if (reach := _reach(node))}
    places = {node: place for place, node in enumerate(graph)}
    chains = [chain for last in reaches for chain in _chains_to(last, reaches, places)]
    taken: set[Node] = set()
    count = 0
    for chain in sorted(chains, key=lambda each: -each.saving):
        if taken.isdisjoint(chain.nodes) and _split(Builder.at(program, chain.nodes[0]), chain):
            taken.update(chain.nodes)
            count += 1
    return count


def _height(x: Value) -> int:
    return (x.type.sizes or ())[1]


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


def _chains_to(
    last: Node, reaches: dict[Node, _Reach], places: dict[Node, int]
) -> Iterator[_Chain]:
    """Those that pay, as the chain grows backwards from its last node."""
    nodes: list[Node] = []
    # How many rows of each value neighbouring bands both need.
    overlaps = {last.out: 0}
    pending = [(0, last)]
    savings = {count: -_copying(last.out, count) for count in _BAND_COUNTS}
    total = 0.0
    while pending and len(nodes) < _MOST_NODES:
        _, node = heapq.heappop(pending)
        reach, out = reaches[node], node.out
        if nodes and not all(user in nodes for user in out.users):
            continue
        nodes.append(node)
        total += work(node) + _missing(out, 1)
        weights = sum(elements(x) for x in node.operands if x.constant)
        for count in savings:
            again = work(node) * overlaps[out] / _height(out) + _OP + _WEIGHT * weights
            savings[count] -= (count - 1) * again
            if node is not last:
                savings[count] += _missing(out, 1) - _missing(out, count) + _slicing(out, count)
        for x in dict.fromkeys(reach.operands):
            if x not in overlaps:
                savings = {count: each - _slicing(x, count) for count, each in savings.items()}
                if x.producer in reaches:
                    heapq.heappush(pending, (-places[x.producer], x.producer))
            overlap = overlaps[out] * reach.stride + max(reach.extent - reach.stride, 0)
            overlaps[x] = max(overlaps.get(x, 0), overlap)
        count = max(savings, key=savings.__getitem__)
        if savings[count] > _LEAST_GAIN * total and _height(last.out) >= 2 * count:
            yield _Chain(nodes.copy(), count, savings[count])


def _missing(x: Value, bands: int) -> float:
    """The time that writing and reading the value loses for want of cache."""
    count = elements(x)
    return _MISS * count * (1 + len(x.uses)) * uncached(count / bands)


def _slicing(x: Value, bands: int) -> float:
    return _COPY * elements(x) + _OP * bands


def _copying(result: Value, bands: int) -> float:
    """Joining writes and reads the result once more, and some of it twice."""
    count = elements(result)
    return count * (_COPY + 2 * _MISS * uncached(count)) * (1 if bands <= 5 else 1.5)


def _split(b: Builder, chain: _Chain) -> bool:
    # Found anew, since splitting another chain may have replaced an operand.
    reaches = {node: reach for node in chain.nodes if (reach := _reach(node))}
    result = chain.nodes[0].out
    edges = [_height(result) * index // chain.bands for index in range(chain.bands + 1)]
    needs = [_needs(reaches, {result: range(*span)}) for span in itertools.pairwise(edges)]
    if not all(needs):
        return False
    bands = [_band(b, reaches, needed)[result] for needed in needs]
    replace_nodes(chain.nodes, concat_in_fives(b, bands, 1))
    return True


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
        made[node.out] = _on_band(
            b, node, inputs, read.start - wanted.start, wanted.stop - read.stop
        )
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
