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

    def match(self, value: Value, found: Bindings) -> list[Bindings]:
        return _bind(self.name, value, found) if value.constant else []


class Number(NamedTuple):
    """A constant of one element that equals `number`, within a relative tolerance."""

    number: float
    tolerance: float = 0.0

    def match(self, value: Value, found: Bindings) -> list[Bindings]:
        element = scalar_of(value)
        fits = element is not None and math.isclose(element, self.number, rel_tol=self.tolerance)
        return [found] if fits else []


class Either:
    """Any of several spellings."""

    def __init__(self, *spellings: Pattern) -> None:
        self.spellings = spellings

    def match(self, value: Value, found: Bindings) -> list[Bindings]:
        return [way for spelling in self.spellings for way in _ways(spelling, value, found)]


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

    def match(self, value: Value, found: Bindings) -> list[Bindings]:
        node = value.producer
        if node is None or not self.covers(node.op) or (self.sole_use and len(value.uses) > 1):
            return []
        return self.match_node(node, found)

    def match_node(self, node: Node, found: Bindings) -> list[Bindings]:
        operands, inputs = self.operands, node.inputs
        if len(inputs) < len(operands) or (not self.activated and is_activated(node)):
            return []
        if self.options and any(node.options.get(k) != v for k, v in self.options.items()):
            return []
        if self.bind:
            if found.get(self.bind, node) is not node:
                return []
            found = {**found, self.bind: node}
        ways = _match_all(operands, inputs, found)
        if operands and len(inputs) == 2 and SPECS[node.op].has(Trait.COMMUTATIVE):
            ways += _match_all(operands, inputs[::-1], found)
        return ways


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
    return iter(_ways(pattern, value, found))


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


def _ways(pattern: Pattern, value: Value | None, found: Bindings) -> list[Bindings]:
    if pattern is None:
        return [found]
    if isinstance(pattern, str):
        return _bind(pattern, value, found)
    return [] if value is None else pattern.match(value, found)


def _bind(name: str, value: Value | None, found: Bindings) -> list[Bindings]:
    return [{**found, name: value}] if found.get(name, value) is value else []


def _match_all(
    patterns: Sequence[Pattern], values: Sequence[Value | None], found: Bindings
) -> list[Bindings]:
    ways = [found]
    for position, pattern in enumerate(patterns):
        partials, ways = ways, []
        for partial in partials:
            ways += _ways(pattern, values[position], partial)
    return ways
