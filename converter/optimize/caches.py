"""Variables that grow with each call, such as attention's cache, kept so that little is copied.

LiteRT copies a variable whole at each read and write, and a concatenation copies it again. So new
rows go to a short *tail*, which joins the *bulk* only when it is full, and a matrix product reads
the two as they are.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from converter.ir import Graph, Node, Program, Sym, Type, Value
from converter.ir.types import F32, I32
from converter.ir.walk import reachable
from converter.ops import has_effect
from converter.ops.inference import with_dim
from converter.optimize.stacks import RULES as UNSTACKING
from converter.optimize.transposes import axes_of
from converter.rewrite.builder import Builder, Size
from converter.rewrite.control import close_condition
from converter.rewrite.driver import RuleLog, apply_rules
from converter.rewrite.variables import Accesses, Variable, accesses

# Each call copies the tail, and each full tail copies the bulk. This balances them at 1,000 rows.
_TAIL_ROWS = 32


def optimize_caches(program: Program, log: RuleLog) -> None:
    for step in (_unstack, _append_in_blocks):
        changed = [step(program, variable, uses) for variable, uses in _resized(program)]
        log.fired[step.__name__.lstrip("_")] += sum(changed)
        if any(changed):
            apply_rules(program, UNSTACKING, log)
            for graph in program.graphs:
                graph.prune(has_effect)


def _resized(program: Program) -> list[tuple[Variable, Accesses]]:
    found = []
    for name, uses in accesses(program).items():
        types = {(read.out.dtype, read.out.type.sizes) for read in uses.reads}
        if len(types) == 1 and (type := uses.reads[0].out.type).dims and not type.is_static:
            found += [(Variable(name, type), uses)] * (type.dtype == F32)
    return found


def _replace_read(read: Node, b: Builder, value: Value, sizes: Sequence[Size]) -> None:
    """Whoever wants only its shape does not get that from the whole."""
    value.type = read.out.type
    for user in read.out.users:
        if user.op == "SHAPE":
            b.graph.replace_uses(user.out, b.cast(b.vector(sizes), user.out.dtype))
    b.graph.replace_uses(read.out, value)
    b.graph.remove(read)


def _unstack(program: Program, variable: Variable, uses: Accesses) -> bool:
    """Keys and values that are stacked only to be stored get a variable each."""
    computed = [x for x in (write.operands[1] for write in uses.writes) if not x.constant]
    stacks = [x.producer for x in computed if x.producer and x.producer.op == "PACK"]
    axes = {stack.options["axis"] % stack.out.rank for stack in stacks}
    if len(stacks) < len(computed) or len(axes) != 1:
        return False
    axis, shape = axes.pop(), variable.declared.shape
    if not isinstance(count := shape[axis], int):
        return False
    type = Type(F32, (*shape[:axis], *shape[axis + 1 :]))
    parts = [Variable(f"{variable.name}/{at}", type) for at in range(count)]
    for write in uses.writes:
        b = Builder.at(program, write)
        for at, part in enumerate(parts):
            part.write(b, b.index(write.operands[1], axis, at))
        b.graph.remove(write)
    for read in uses.reads:
        b = Builder.at(program, read)
        values = [part.read(b) for part in parts]
        for value in values:
            value.type = type.with_shape((*read.out.shape[:axis], *read.out.shape[axis + 1 :]))
        sizes = b.dims(values[0])
        _replace_read(read, b, b.stack(values, axis), [*sizes[:axis], count, *sizes[axis:]])
    return True


class _Growth(NamedTuple):
    """`write(join(read, rows))`, where nothing but matrix products needs the joined tensor."""

    read: Node
    join: Node
    write: Node
    # The order of the axes in which the products take it, and each with its side that does.
    order: tuple[int, ...]
    products: list[tuple[Node, int]]


def _growth(read: Node, uses: Accesses) -> _Growth | None:
    joins = [user for user in read.out.users if user.op != "SHAPE"]
    # A loop or a branch that touches the variable would see its parts half updated.
    graphs = set(reachable([read.graph], _called))
    beside = [node for node in (*uses.reads, *uses.writes) if node.graph in graphs]
    if len(joins) != 1 or len(beside) != 2 or (join := joins[0]).op != "CONCATENATION":
        return None
    if beside[1].graph is not read.graph:
        return None
    if len(join.inputs) != 2 or join.inputs[0] is not read.out or join.out not in beside[1].inputs:
        return None
    taken, order = join.out, tuple(range(join.out.rank))
    users = [user for user in taken.users if user is not beside[1] and user.op != "SHAPE"]
    if len(users) == 1 and users[0].op == "TRANSPOSE" and users[0].operands[1].constant:
        taken, order = users[0].out, tuple(axes_of(users[0].operands[1]))
        users = taken.users
    is_row = order.index(join.options["axis"] % len(order)) >= len(order) - 2
    if not (users and is_row and all(_multiplies(user, taken) for user in users)):
        return None
    return _Growth(read, join, beside[1], order, [(x, x.operands.index(taken)) for x in users])


def _called(graph: Graph | None) -> list[Graph]:
    return [x for node in graph or () if node.op != "CALL_ONCE" for x in node.subgraphs]


def _multiplies(node: Node, operand: Value) -> bool:
    is_product = node.op == "BATCH_MATMUL" and node.operands.count(operand) == 1
    return is_product and all(x.type.dims for x in node.operands)


def _append_in_blocks(program: Program, variable: Variable, uses: Accesses) -> bool:
    growths = [growth for read in uses.reads if (growth := _growth(read, uses))]
    layouts = {(x.order, x.join.options["axis"] % len(x.order)) for x in growths}
    if len(layouts) != 1:
        return False
    cache = _Cache(variable, *layouts.pop())
    for write in (x for x in uses.writes if x not in [growth.write for growth in growths]):
        b = Builder.at(program, write)
        cache.write(b, b.transpose(write.operands[1], cache.order))
        b.graph.remove(write)
    for read in uses.reads:
        b = Builder.at(program, read)
        count, tail = cache.count.read(b), cache.tail.read(b)
        whole = b.transpose(b.concat([cache.bulk.read(b), tail], cache.axis), cache.back)
        growth = next((growth for growth in growths if growth.read is read), None)
        _replace_read(read, b, whole, cache.sizes(b, count, tail))
        if growth:
            _append(program, cache, growth, count, tail)
    return True


class _Cache:
    """Its axes are in the order in which the products take them."""

    def __init__(self, variable: Variable, order: tuple[int, ...], axis: int) -> None:
        self.order, self.axis = order, order.index(axis)
        self.back = [order.index(each) for each in range(len(order))]
        type = variable.declared.with_shape(variable.declared.shape[each] for each in order)
        self.bulk, self.tail = (Variable(f"{variable.name}/{x}", type) for x in ("bulk", "tail"))
        # The rows of the bulk, which would take a copy of it to find out.
        self.count = Variable(f"{variable.name}/count", Type(I32, ()))

    def sizes(self, b: Builder, count: Value, tail: Value) -> list[Size]:
        sizes = b.dims(tail)
        sizes[self.axis] = b.ADD(count, sizes[self.axis])
        return [sizes[axis] for axis in self.back]

    def write(self, b: Builder, rows: Value) -> None:
        """All go to the tail, so a short cache never needs its bulk."""
        self._hold(b, self._none_of(b, rows), rows)

    def flush(self, b: Builder) -> None:
        rows = b.concat([self.bulk.read(b), self.tail.read(b)], self.axis)
        self._hold(b, rows, self._none_of(b, rows))

    def _hold(self, b: Builder, bulk: Value, tail: Value) -> None:
        self.bulk.write(b, bulk)
        self.count.write(b, b.const(b.dim(bulk, self.axis)))
        self.tail.write(b, tail)

    def _none_of(self, b: Builder, rows: Value) -> Value:
        sizes = [0 if axis == self.axis else b.dim(rows, axis) for axis in range(rows.rank)]
        return b.fill(sizes, 0, F32)


def _append(program: Program, cache: _Cache, growth: _Growth, count: Value, tail: Value) -> None:
    b = Builder.at(program, growth.join)
    tail = b.concat([tail, b.transpose(growth.join.operands[1], cache.order)], cache.axis)
    for user in growth.join.out.users:
        if user.op == "SHAPE":
            sizes = b.vector(cache.sizes(b, count, tail))
            b.graph.replace_uses(user.out, b.cast(sizes, user.out.dtype))
    cache.tail.write(b, tail)
    b.graph.remove(growth.write)
    for product, side in growth.products:
        result = _by_parts(Builder.at(program, product), product, side, cache, count, tail)
        result.type, result.name = product.out.type, product.out.name
        b.graph.replace_uses(product.out, result)
    b.before = None
    cache.flush(full := b.inside(Graph("flush")))
    is_full = b.GREATER_EQUAL(b.dim(tail, cache.axis), _TAIL_ROWS)
    close_condition(b, is_full, full.graph, Graph("wait"))


def _by_parts(
    b: Builder, product: Node, side: int, cache: _Cache, count: Value, tail: Value
) -> Value:
    """The product whose operand `side` is the bulk and the tail, joined.

    The bulk has a branch of its own. XNNPACK multiplies no empty matrix, and LiteRT copies all of
    a graph's tensors whenever one of them grows.
    """

    def times(b: Builder, part: Value, other: Value) -> Value:
        dims = list(other.shape)
        if is_summed:
            dims[inner[1 - side]] = part.shape[cache.axis]
        other.type = other.type.with_shape(dims)
        return b.like(product, *((other, part) if side else (part, other)))

    # Each operand's axis that is summed over.
    inner = -2 if product.options["adj_x"] else -1, -1 if product.options["adj_y"] else -2
    other, is_summed = product.operands[1 - side], cache.axis - tail.rank == inner[side]
    late = times(b, tail, b.slice(other, inner[1 - side], count, None) if is_summed else other)
    filled, empty = b.inside(Graph("bulk")), Graph("no bulk")
    bulk = cache.bulk.read(filled)
    bulk.type = bulk.type.with_shape(with_dim(bulk.shape, cache.axis, Sym() + 1))
    if is_summed:
        early = times(filled, bulk, filled.slice(other, inner[1 - side], None, count))
        filled.graph.outputs = [filled.ADD(early, late)]
    else:
        filled.graph.outputs = [filled.concat([times(filled, bulk, other), late], side - 2)]
    empty.outputs = [late]
    return close_condition(b, b.GREATER(count, 0), filled.graph, empty)[0]
