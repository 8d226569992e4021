"""Keeping seeded random ops from drawing the same numbers again.

LiteRT starts an op's stream anew whenever it prepares the op: each time that a loop or a branch is
entered, and after any change of sizes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from converter.compose import philox
from converter.compose.sizes import as_size, size_of
from converter.ir import Node, Program, Type, Value
from converter.ir.types import F32, I64, RESOURCE
from converter.ops.state import DRAW_COUNTER
from converter.rewrite.builder import Builder, Size
from converter.rewrite.control import initializer

_COUNTER = Type(I64, ())


def keep_draws_apart(program: Program) -> None:
    """All ops are treated alike, since a model may count on two with one seed to agree."""
    seeded = [node for node in program.nodes if _is_seeded(node)]
    if not seeded:
        return
    if set(seeded) <= set(_prepared_once(program)):
        _reseed_copies(seeded)
        return
    start = initializer(program)
    for name in dict.fromkeys(map(_counter_name, seeded)):
        start.emit_all("ASSIGN_VARIABLE", _open(start, name), np.int64(0), out=[])
    for node in seeded:
        b = Builder.at(program, node)
        drawn = _DRAWS[node.op](b, node)
        drawn.type = node.out.type
        b.graph.replace_uses(node.out, drawn)
        b.graph.remove(node)


def _is_seeded(node: Node) -> bool:
    return node.op in _DRAWS and bool(node.options["seed"] or node.options["seed2"])


def _prepared_once(program: Program) -> Iterator[Node]:
    """The nodes of each signature that run ahead of any tensor whose size may change."""
    for graph in (signature.graph for signature in program.signatures):
        for node in graph.nodes if all(x.type.is_static for x in graph.inputs) else ():
            if not all(x.type.is_static for x in node.outputs):
                break
            yield node


def _reseed_copies(seeded: list[Node]) -> None:
    """The steps of an unrolled loop share one stream in TensorFlow. Here each has its own."""
    copies: Counter[object] = Counter()
    for node in seeded:
        original = node.graph, _counter_name(node)
        # The kernels read 32 bits of a seed. A large odd stride keeps clear of the model's others.
        node.options["seed2"] ^= copies[original] * 0x3C6EF373 % 2**31
        copies[original] += 1


def _counter_name(node: Node) -> str:
    return f"{DRAW_COUNTER}{node.source}/{node.options['seed']}/{node.options['seed2']}"


def _open(b: Builder, name: str) -> Value:
    """Once in a graph: XNNPACK reorders the reads and writes of two handles to one variable."""
    for node in b.graph.nodes:
        if node.op == "VAR_HANDLE" and node.options["shared_name"] == name:
            return node.out
    return b.VAR_HANDLE(container="", shared_name=name, out=Type(RESOURCE, ()))


def _next_words(b: Builder, node: Node, count: Size) -> philox.Words:
    """TensorFlow's stream for the op's seeds, whose place is kept in a variable."""
    handle = _open(b, _counter_name(node))
    place = b.READ_VARIABLE(handle, out=_COUNTER)
    reserved = b.MUL(b.cast(b.const(count), I64), philox.RESERVED_PER_NUMBER)
    b.emit_all("ASSIGN_VARIABLE", handle, b.ADD(place, reserved), out=[])
    key = b.const([node.options["seed"]], I64)
    return philox.stream(b, key, b.stack([place, node.options["seed2"]]))


def _floats(distribution: Callable[..., Value]) -> Callable[[Builder, Node], Value]:
    def draw(b: Builder, node: Node) -> Value:
        shape = node.operands[0]
        count = size_of(b, shape)
        return b.reshape(distribution(b, _next_words(b, node, count), count, F32), shape)

    return draw


def _classes(b: Builder, node: Node) -> Value:
    logits, count = node.operands[0], as_size(b, node.operands[1])
    # TensorFlow reserves two numbers for each sample, and rounds a row's samples up to fours.
    reserved = b.product([b.dim(logits, 0), b.FLOOR_DIV(b.ADD(count, 3), 4), 8])
    return b.cast(philox.classes(b, _next_words(b, node, reserved), logits, count), node.out.dtype)


_DRAWS = {
    "MULTINOMIAL": _classes,
    "RANDOM_STANDARD_NORMAL": _floats(philox.normal),
    "RANDOM_UNIFORM": _floats(philox.uniform),
}
