"""Questions about values that several families of rules ask."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from converter.ir import Node, Value
from converter.ir.types import BOOL, F32
from converter.ops import Trait, is_op
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Decline, Op, Rewrite, Rule

# Searches look at no more nodes than this, which keeps optimizing linear in the graph's size.
_MOST_SEARCHED = 24

ROUNDED = Decline("the result is rounded or compared, so its last digit matters")
WIDENS = Decline("broadcasting may change the shape")


def is_float(value: Value) -> bool:
    """Whether the value is a float32 tensor of known rank, which is what fused kernels take."""
    return value.dtype == F32 and value.type.dims is not None


def float_rule(*patterns: Op) -> Callable[[Callable[..., Rewrite]], Rule]:
    """A rule that is tried only where the result is float32, and every bound value has a rank."""

    def guarded(rewrite: Callable[..., Rewrite]) -> Rule:
        def on_floats(b: Builder, node: Node, **found: object) -> Rewrite:
            are_ranked = all(
                x.type.dims is not None for x in found.values() if isinstance(x, Value)
            )
            return rewrite(b, node, **found) if are_ranked and is_float(node.out) else None

        return Rule(rewrite.__name__, patterns, on_floats)

    return guarded


def size_of(x: Value, axis: int) -> int:
    """-1 for a dynamic dimension."""
    return (x.type.sizes or ())[axis]


def has_type_of(value: Value, other: Value) -> bool:
    """Whether the two are certain to have one type at run time."""
    return value.type == other.type and value.type.dims is not None


def is_per_channel(constant: Value, x: Value) -> bool:
    """Whether the constant holds one number, or one for each index of the last axis of `x`."""
    if x.type.dims is None or constant.rank > x.rank:
        return False
    *leading, last = constant.shape or (1,)
    return all(dim == 1 for dim in leading) and (last == 1 or last == x.shape[-1])


def is_within(constant: Value, bound: float) -> bool:
    """Whether no element is NaN or larger in magnitude than the bound."""
    return bool((np.abs(constant.array()) <= bound).all())


def sole_user(value: Value) -> Node | None:
    return value.users[0] if len(value.uses) == 1 else None


def nearby(start: Iterable[Node], following: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """The first few nodes of a breadth-first search."""
    found = list(start)
    for count, node in enumerate(found):
        if count == _MOST_SEARCHED:
            return
        yield node
        found += [each for each in following(node) if each not in found[:_MOST_SEARCHED]]


def is_rounded_soon(value: Value) -> bool:
    """Whether an error in the last place could become a whole step, as in `floor(x / 3)`."""

    def readers(node: Node) -> list[Node]:
        passes_on = is_op(node, Trait.ELEMENTWISE | Trait.MOVES_DATA | Trait.REDUCTION)
        return [user for out in node.outputs for user in out.users] if passes_on else []

    return any(_is_stepwise(node) for node in nearby(value.users, readers))


def _is_stepwise(node: Node) -> bool:
    if node.op == "CAST":
        return node.out.dtype.kind != "f"
    return is_op(node, Trait.ROUNDS) or (is_op(node, Trait.ELEMENTWISE) and node.out.dtype == BOOL)
