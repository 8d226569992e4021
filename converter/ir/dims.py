"""Dimensions: an int, or a sum of products of symbols that stand for sizes known at run time."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import TypeAlias

from converter.errors import ConverterError

# A product of sums with more terms than this is not multiplied out.
_MOST_TERMS = 256
_serials = itertools.count()


class _Symbol(int):
    """One unknown size. It remembers what was derived from it, so equal formulas are equal."""

    def __init__(self, serial: int) -> None:
        self.derived: dict[object, Sym] = {}
        # The dimensions of which this one is the broadcast, if it is one.
        self.members: frozenset[Sym] = frozenset()


# Symbols in ascending order, and their coefficient.
_Term: TypeAlias = tuple[tuple[_Symbol, ...], int]


class Sym:
    """An integer that depends on sizes. Two that compare unequal may be equal at run time.

    A difference, such as an index computed from a size, may be negative: see `is_size`.
    """

    __slots__ = ("terms",)

    def __init__(self, *terms: _Term) -> None:
        """Without arguments, a new size that nothing is known about."""
        # Those of the highest degree come first.
        self.terms = terms or (((_Symbol(next(_serials)),), 1),)

    def derive(self, *formula: object) -> Sym:
        """The size that a named function gives for this one: the same for the same formula."""
        return _first_symbol(self).derived.setdefault((self, *formula), Sym())

    def _opaque(self, op: str, other: Dim) -> Dim:
        """A result that is no sum of products. Two sizes' difference stands for either sign."""
        result = self.derive(op, other)
        return result if is_size(self) and is_size(other) else result - result.derive("less")

    def __add__(self, other: Dim) -> Dim:
        return _sum([*self.terms, *_terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        if other == 1:
            return self
        if isinstance(other, Sym) and (len(self.terms) - 1) * (len(other.terms) - 1) > _MOST_TERMS:
            return self._opaque("*", other)
        return _sum((x + y, m * n) for x, m in self.terms for y, n in _terms(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Dim) -> Dim:
        return self + other * -1

    def __rsub__(self, other: int) -> Dim:
        return self * -1 + other

    def __floordiv__(self, other: Dim) -> Dim:
        quotient = exact_quotient(self, other)
        return self._opaque("//", other) if quotient is None else quotient

    def __rfloordiv__(self, other: int) -> Dim:
        return self._opaque("into", other)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sym) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self.terms)

    def spelled(self, number: Callable[[int], int] = int) -> str:
        """As text, with the symbols numbered anew."""
        products = ("*".join([str(n), *(f"s{number(x)}" for x in xs)]) for xs, n in self.terms)
        return "+".join(each.removeprefix("1*") for each in products).replace("+-", "-")

    __repr__ = spelled


Dim: TypeAlias = "int | Sym"
Shape: TypeAlias = "tuple[Dim, ...]"


def _terms(dim: Dim) -> tuple[_Term, ...]:
    return dim.terms if isinstance(dim, Sym) else (((), int(dim)),)


def _sum(terms: Iterable[_Term]) -> Dim:
    totals: defaultdict[tuple[_Symbol, ...], int] = defaultdict(int)
    for symbols, coefficient in terms:
        totals[tuple(sorted(symbols))] += coefficient
    kept = sorted(((xs, n) for xs, n in totals.items() if n), key=lambda t: (-len(t[0]), t[0]))
    return Sym(*kept) if kept and kept[0][0] else totals[()]


def _first_symbol(dim: Sym) -> _Symbol:
    return dim.terms[0][0][0]


def is_size(dim: Dim) -> bool:
    """Whether it is known not to be negative."""
    return all(coefficient >= 0 for _, coefficient in _terms(dim))


def may_be_zero(dim: Dim) -> bool:
    """Whether a size is 0, or may turn out to be."""
    return not is_size(dim - 1)


def products(dim: Sym) -> list[list[Dim]]:
    """The factors of each term: its coefficient, then its plain symbols."""
    return [[n, *(Sym(((symbol,), 1)) for symbol in symbols)] for symbols, n in dim.terms]


def product(dims: Iterable[Dim]) -> Dim:
    # With the numbers first, a symbol is multiplied only once.
    return functools.reduce(operator.mul, sorted(dims, key=lambda dim: isinstance(dim, Sym)), 1)


def exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """The quotient, where long division shows that the divisor leaves no remainder."""
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor if divisor and not dividend % divisor else None
    quotient: Dim = 0
    below, bottom = _terms(divisor)[0]
    while bottom and dividend:
        above, top = _terms(dividend)[0]
        if top % bottom or Counter(below) - Counter(above):
            return None
        term = _sum([(tuple((Counter(above) - Counter(below)).elements()), top // bottom)])
        quotient, dividend = quotient + term, dividend - term * divisor
    return quotient if bottom else None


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
    result = min(map(_first_symbol, members)).derived.setdefault(members, Sym())
    _first_symbol(result).members = members
    return result


def is_broadcast_of(dim: Dim, part: Sym) -> bool:
    return isinstance(dim, Sym) and _members(part) <= _members(dim)


def _members(dim: Sym) -> frozenset[Sym]:
    symbol = _first_symbol(dim)
    return (dim.terms == (((symbol,), 1),) and symbol.members) or frozenset([dim])


def static_size(shape: Shape) -> int | None:
    sizes = [dim for dim in shape if not isinstance(dim, Sym)]
    return math.prod(sizes) if len(sizes) == len(shape) or 0 in sizes else None


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ConverterError(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank
