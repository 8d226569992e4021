"""The table from StableHLO op, or custom call, to lowering.

A lowering is called as `lowering(b, *operands)`, and gets the attributes that it names as
keyword-only parameters, the op itself as `op`, and the type of its first result as `out`. It
returns the op's result, or a list of them.
"""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from converter.frontends.stablehlo.format.module import Op
from converter.frontends.stablehlo.format.tables import Dense

Function = TypeVar("Function", bound=Callable[..., Any])


class Takes(enum.Enum):
    """What a lowering gets for operands."""

    VALUES = enum.auto()
    # Values that broadcast against one another, for an op that works element by element.
    ELEMENTS = enum.auto()
    EDGES = enum.auto()


class Lowering(NamedTuple):
    function: Callable[..., Any]
    takes: Takes
    keywords: tuple[str, ...]

    def arguments(self, op: Op) -> dict[str, Any]:
        """The keyword arguments that it names. Lists of sizes and axes become Python's lists."""
        found: dict[str, Any] = {}
        for name in self.keywords:
            if name in ("op", "out"):
                found[name] = op if name == "op" else op.results[0].tensor
            elif name in op.attributes:
                value = op.attributes[name]
                found[name] = value.tolist() if isinstance(value, Dense) else value
        return found


# A custom call is listed as `@target`.
LOWERINGS: dict[str, Lowering] = {}


def lowers(*ops: str, takes: Takes = Takes.VALUES) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        parameters = inspect.signature(function).parameters.values()
        keywords = tuple(each.name for each in parameters if each.kind is each.KEYWORD_ONLY)
        for op in ops:
            assert op not in LOWERINGS, f"{op} has two lowerings"
            LOWERINGS[op] = Lowering(function, takes, keywords)
        return function

    return register


def lowers_elements(*ops: str) -> Callable[[Function], Function]:
    return lowers(*ops, takes=Takes.ELEMENTS)
