"""The table from TensorFlow op to lowering.

A lowering is called as `lowering(b, *inputs)`, and gets the node's attributes that it names as
keyword-only parameters, or the node itself as `node`. It returns the node's output, or a sequence
of them. An attribute that it neither names nor lists under `ignores` must be at its default.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Lowering(NamedTuple):
    function: Callable[..., Any]
    # For docs/ops.md: what the lowering refuses, or where it is approximate.
    limits: str
    # Attributes that cannot change the result. Types and list lengths need not be listed.
    ignores: frozenset[str]
    # Whether inputs may be lists, resources and the like, rather than only tensors.
    takes_handles: bool


LOWERINGS: dict[str, Lowering] = {}


def lowers(
    *ops: str, limits: str = "", ignores: str = "", takes_handles: bool = False
) -> Callable[[Function], Function]:
    """Register the lowering of these ops. `ignores` holds names with spaces between them."""

    def register(function: Function) -> Function:
        for op in ops:
            assert op not in LOWERINGS, f"{op} has two lowerings"
            LOWERINGS[op] = Lowering(function, limits, frozenset(ignores.split()), takes_handles)
        return function

    return register
