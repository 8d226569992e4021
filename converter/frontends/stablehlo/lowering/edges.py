"""What a value of the module can stand for while it is lowered. Only values enter the graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from converter.compose.layout import in_rank
from converter.frontends.stablehlo.format.cursor import damaged
from converter.ir import Sym, Type, Value
from converter.rewrite.builder import Builder, Size


@dataclass(frozen=True)
class Spread:
    """A broadcast that is put off, since elementwise builtins need none.

    StableHLO states every broadcast. Carried out, each would turn a bias into a large constant.
    """

    compact: Value
    sizes: Sequence[Size]

    @property
    def type(self) -> Type:
        return self.compact.type.with_shape(n if isinstance(n, int) else Sym() for n in self.sizes)


@dataclass(frozen=True)
class Bundle:
    """A tuple. A token, which only orders effects, is an empty one."""

    items: Sequence[Edge] = ()


Tensor: TypeAlias = Value | Spread
Edge: TypeAlias = Value | Spread | Bundle


def spread(compact: Value, sizes: Sequence[Size]) -> Tensor:
    if compact.rank > len(sizes):
        raise damaged(f"{compact.type} is broadcast to rank {len(sizes)}")
    is_whole = compact.rank == len(sizes) and all(
        dim != 1 or size == 1 for dim, size in zip(compact.shape, sizes, strict=True)
    )
    return compact if is_whole else Spread(compact, sizes)


def tensor(edge: Edge) -> Tensor:
    if isinstance(edge, Bundle):
        raise damaged("a tuple or a token stands where a tensor must")
    return edge


def compact(edge: Edge) -> Value:
    """A value that broadcasts to the tensor."""
    found = tensor(edge)
    return found.compact if isinstance(found, Spread) else found


def sizes_of(b: Builder, edge: Edge) -> list[Size]:
    found = tensor(edge)
    return list(found.sizes) if isinstance(found, Spread) else b.dims(found)


def compact_in_rank(b: Builder, edge: Edge) -> Value:
    """The same with all of the tensor's axes, for an op that names them."""
    return in_rank(b, compact(edge), len(tensor(edge).type.shape))


def whole(b: Builder, edge: Edge) -> Value:
    """The tensor with all of its elements."""
    found = tensor(edge)
    if isinstance(found, Value):
        return found
    x, sizes = found.compact, found.sizes
    dims = (1,) * (len(sizes) - x.rank) + x.shape
    if all(dim != 1 or size == 1 for dim, size in zip(dims, sizes, strict=True)):
        return b.reshape(x, [*sizes[: len(sizes) - x.rank], *b.dims(x)])
    return b.broadcast_to(x, sizes) if x.rank else b.fill(sizes, x, x.dtype)


def leaves(b: Builder, edges: Sequence[Edge]) -> list[Value]:
    return [
        leaf
        for edge in edges
        for leaf in (leaves(b, edge.items) if isinstance(edge, Bundle) else [whole(b, edge)])
    ]


def rebuilt(like: Sequence[Edge], leaves: list[Value]) -> list[Edge]:
    """The inverse of `leaves`, which takes the leaves that it uses from the list."""
    return [
        Bundle(rebuilt(edge.items, leaves)) if isinstance(edge, Bundle) else leaves.pop(0)
        for edge in like
    ]
