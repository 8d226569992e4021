"""Dimensions: an int, or a coefficient times symbols that stand for sizes known at run time."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable
from typing import TypeAlias

from converter.errors import ConverterError

_serials = itertools.count()


class _Symbol:
    """One unknown size. It remembers what was derived from it, so equal formulas are equal."""

    __slots__ = ("derived", "members", "serial")

    def __init__(self) -> None:
        self.serial = next(_serials)
        self.derived: dict[object, Sym] = {}
        # The dimensions of which this one is the broadcast, if it is one.
        self.members: frozenset[Sym] = frozenset()


class Sym:
    """A size that is not negative. Two that compare unequal may still be equal at run time."""

    __slots__ = ("coefficient", "symbols")

    def __init__(self, coefficient: int = 1, symbols: Iterable[_Symbol] | None = None) -> None:
        """Without arguments, a new size that nothing is known about."""
        self.coefficient = coefficient
        factors = [_Symbol()] if symbols is None else symbols
        self.symbols = tuple(sorted(factors, key=lambda symbol: symbol.serial))

    def derive(self, *formula: object) -> Sym:
        """The size that a named function gives for this one: the same for the same formula."""
        return self.symbols[0].derived.setdefault((self, *formula), Sym())

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, Sym):
            return Sym(self.coefficient * other.coefficient, self.symbols + other.symbols)
        return Sym(self.coefficient * int(other), self.symbols) if other else 0

    def __add__(self, other: Dim) -> Dim:
        if isinstance(other, Sym) and other.symbols == self.symbols:
            return Sym(self.coefficient + other.coefficient, self.symbols)
        return self.derive("+", other) if other else self

    __rmul__ = __mul__
    __radd__ = __add__

    def __sub__(self, other: Dim) -> Dim:
        if other == self:
            return 0
        return self.derive("-", other) if other else self

    def __rsub__(self, other: int) -> Dim:
        return self.derive("from", other)

    def __floordiv__(self, other: Dim) -> Dim:
        quotient = exact_quotient(self, other)
        return self.derive("//", other) if quotient is None else quotient

    def __rfloordiv__(self, other: int) -> Dim:
        return self.derive("into", other)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Sym)
            and self.coefficient == other.coefficient
            and self.symbols == other.symbols
        )

    def __hash__(self) -> int:
        return hash((self.coefficient, self.symbols))

    def __repr__(self) -> str:
        factors = [f"s{symbol.serial}" for symbol in self.symbols]
        return "*".join(factors if self.coefficient == 1 else [str(self.coefficient), *factors])


Dim: TypeAlias = "int | Sym"
Shape: TypeAlias = "tuple[Dim, ...]"


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """The quotient, where the divisor is known to leave no remainder."""
    (top, above), (bottom, below) = _factors(dividend), _factors(divisor)
    if not bottom or top % bottom or below - above:
        return None
    rest = list((above - below).elements())
    return Sym(top // bottom, rest) if rest else top // bottom


def _factors(dim: Dim) -> tuple[int, Counter[_Symbol]]:
    return (dim.coefficient, Counter(dim.symbols)) if isinstance(dim, Sym) else (dim, Counter())


def unify(first: Dim, second: Dim) -> Dim:
    """The better known of two dimensions that an op requires to be equal."""
    if isinstance(first, Sym):
        return first if isinstance(second, Sym) else second
    if not isinstance(second, Sym) and first != second:
        raise ConverterError(f"dimensions {first} and {second} must be equal")
    return first


def broadcast(*shapes: Shape) -> Shape:
    """The shape of an elementwise op's result."""
    result = shapes[0]
    for shape in shapes[1:]:
        if shape != result:
            pairs = itertools.zip_longest(reversed(result), reversed(shape), fillvalue=1)
            result = tuple(_broadcast_dim(*pair) for pair in pairs)[::-1]
    return result


def _broadcast_dim(first: Dim, second: Dim) -> Dim:
    if first == 1 or first == second:
        return second
    if second == 1:
        return first
    if not (isinstance(first, Sym) and isinstance(second, Sym)):
        return unify(first, second)
    members = _members(first) | _members(second)
    oldest = min((member.symbols[0] for member in members), key=lambda symbol: symbol.serial)
    result = oldest.derived.setdefault(members, Sym())
    result.symbols[0].members = members
    return result


def _members(dim: Sym) -> frozenset[Sym]:
    is_plain = dim.coefficient == 1 and len(dim.symbols) == 1
    return (is_plain and dim.symbols[0].members) or frozenset([dim])


def static_size(shape: Shape) -> int | None:
    sizes = [dim for dim in shape if not isinstance(dim, Sym)]
    return math.prod(sizes) if len(sizes) == len(shape) or 0 in sizes else None


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ConverterError(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank
