"""Patterns over the graph, and rules: a pattern with the function that rewrites what it matches."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from converter.ir import Node, Value
from converter.ops import SPECS, Trait

ACTIVATION = "fused_activation_function"
_CONSTANT = "constant"

Bindings: TypeAlias = "dict[str, Any]"
# A name binds any operand, and must be the same value wherever it recurs. None ignores one.
Pattern: TypeAlias = "Op | Const | Number | Either | str | None"


class Decline(NamedTuple):
    """Why a rule leaves a match alone."""

    reason: str


# New outputs for nodes other than the matched one, all of which come after it.
Replacements: TypeAlias = "dict[Node, Sequence[Value]]"
# What replaces the outputs of the matched node. None says that the rule has nothing to do here.
Rewrite: TypeAlias = "Value | Sequence[Value] | Replacements | Decline | None"


class Const(NamedTuple):
    """Binds a constant as a `Value`, so that its data stays unloaded."""

    name: str

    def match(self, value: Value, found: Bindings) -> Iterator[Bindings]:
        return _bind(self.name, value, found) if value.constant else iter(())


class Number(NamedTuple):
    """A constant of one element that equals `number`, within a relative tolerance."""

    number: float
    tolerance: float = 0.0

    def match(self, value: Value, found: Bindings) -> Iterator[Bindings]:
        element = scalar_of(value)
        if element is not None and math.isclose(element, self.number, rel_tol=self.tolerance):
            yield found


class Either:
    """Any of several spellings."""

    def __init__(self, *spellings: Pattern) -> None:
        self.spellings = spellings

    def match(self, value: Value, found: Bindings) -> Iterator[Bindings]:
        for spelling in self.spellings:
            yield from matches(spelling, value, found)


class Op:
    """A node of one of these ops or traits (None is any), whose first operands match.

    Both orders of a commutative op are tried. A node with a fused activation matches only if
    `activated` allows it. `sole_use` asks that nothing but the enclosing match reads the result.
    """

    def __init__(
        self,
        ops: str | tuple[str, ...] | Trait | None,
        *operands: Pattern,
        bind: str | None = None,
        sole_use: bool = False,
        activated: bool = False,
        **options: object,
    ) -> None:
        self.ops = (ops,) if isinstance(ops, str) else ops
        self.operands = operands
        self.bind = bind
        self.sole_use = sole_use
        self.activated = activated
        self.options = options

    def covers(self, op: str) -> bool:
        if isinstance(self.ops, Trait):
            return op in SPECS and SPECS[op].has(self.ops)
        return self.ops is None or op in self.ops

    def may_take(self, makers: Sequence[str]) -> bool:
        """False where no node can match whose operands have these makers, in any order."""
        return all(any(_may_come_from(each, x) for x in makers) for each in self.operands)

    def match(self, value: Value, found: Bindings) -> Iterator[Bindings]:
        node = value.producer
        if node is None or not self.covers(node.op) or (self.sole_use and len(value.uses) > 1):
            return iter(())
        return self.match_node(node, found)

    def match_node(self, node: Node, found: Bindings) -> Iterator[Bindings]:
        if len(node.inputs) < len(self.operands) or (is_activated(node) and not self.activated):
            return
        if self.options and any(node.options.get(k) != v for k, v in self.options.items()):
            return
        if self.bind:
            if found.get(self.bind, node) is not node:
                return
            found = {**found, self.bind: node}
        yield from _match_all(self.operands, node.inputs, found)
        if self.operands and len(node.inputs) == 2 and SPECS[node.op].has(Trait.COMMUTATIVE):
            yield from _match_all(self.operands, node.inputs[::-1], found)


class Rule(NamedTuple):
    name: str
    patterns: tuple[Op, ...]
    # Called with a builder that stands before the matched node, that node, and the bindings.
    rewrite: Callable[..., Rewrite]


def rule(*patterns: Op) -> Callable[[Callable[..., Rewrite]], Rule]:
    """Make a rule of a function. It is tried on each match of each pattern until it fires."""
    return lambda rewrite: Rule(rewrite.__name__, patterns, rewrite)


def matches(pattern: Pattern, value: Value | None, found: Bindings) -> Iterator[Bindings]:
    """Each way in which the value fits the pattern, as `found` with the new bindings."""
    if pattern is None:
        return iter([found])
    if isinstance(pattern, str):
        return _bind(pattern, value, found)
    return iter(()) if value is None else pattern.match(value, found)


def makers_of(node: Node) -> list[str]:
    """For each operand the op that computes it, if any, or else whether it is a constant."""
    return [
        x.producer.op if x and x.producer else _CONSTANT if x and x.constant else ""
        for x in node.inputs
    ]


def _may_come_from(pattern: Pattern, maker: str) -> bool:
    if isinstance(pattern, Either):
        return any(_may_come_from(spelling, maker) for spelling in pattern.spellings)
    if isinstance(pattern, Op):
        return pattern.covers(maker)
    return maker == _CONSTANT or not isinstance(pattern, Const | Number)


def is_activated(node: Node) -> bool:
    return bool(node.options.get(ACTIVATION, "NONE") != "NONE")


def scalar_of(value: Value) -> float | None:
    """The number in a real constant of one element."""
    if value.constant and value.constant.size == 1 and value.dtype.kind in "fiu":
        return float(value.array().item())
    return None


def _bind(name: str, value: Value | None, found: Bindings) -> Iterator[Bindings]:
    if found.get(name, value) is value:
        yield {**found, name: value}


def _match_all(
    patterns: Sequence[Pattern], values: Sequence[Value | None], found: Bindings
) -> Iterator[Bindings]:
    if not patterns:
        yield found
        return
    for partial in matches(patterns[0], values[0], found):
        yield from _match_all(patterns[1:], values[1:], partial)
