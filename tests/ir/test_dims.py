"""Arithmetic on sizes that are known only at run time."""

import math
import operator
import random

import pytest

from converter.ir import Sym
from converter.ir.dims import exact_quotient, is_size, products
from converter.ir.types import F32
from tests.support.small_programs import program_of

S, T = Sym(), Sym()


def value_of(dim, sizes):
    if not isinstance(dim, Sym):
        return dim
    return sum(n * math.prod(sizes[x] for x in symbols) for n, *symbols in products(dim))


def test_sums_cancel():
    assert (S + 1) - 1 == S
    assert (S + 3) - S == 3
    assert (S + T) * (S - T) == S * S - T * T


@pytest.mark.parametrize("seed", range(20))
def test_arithmetic_agrees_with_integers(seed):
    draw = random.Random(seed)
    sizes = {S: draw.randrange(5), T: draw.randrange(5)}
    pool = [*sizes.items(), (2, 2), (-1, -1)]
    for _ in range(12):
        (x, x_value), (y, y_value) = draw.choices(pool, k=2)
        op = draw.choice([operator.add, operator.sub, operator.mul])
        pool.append((op(x, y), op(x_value, y_value)))
        assert y == 0 or exact_quotient(x * y, y) == x
    for dim, value in pool:
        assert value_of(dim, sizes) == value
        assert value >= 0 or not is_size(dim)


def test_a_quotient_is_a_size_only_if_its_operands_are():
    assert exact_quotient(2 * S + 1, 2) is None
    assert (S + 1) // 2 == (1 + S) // 2
    assert is_size((S + 1) // 2)
    assert not is_size((S - 1) // 2)
    assert not is_size(-3 // S)


def shapes_of(body):
    """Of the input, and of the result."""
    graph = program_of(body, x=(F32, [-1, 4])).signatures[0].graph
    return graph.inputs[0].shape, graph.outputs[0].shape


@pytest.mark.parametrize("bounds", [(1, None), (None, -1)])
def test_a_cache_that_grows_and_is_cut_keeps_its_size(bounds):
    given, result = shapes_of(lambda b, x: b.slice(b.PAD(x, [[0, 1], [0, 0]]), 0, *bounds))
    assert result == given


def test_a_difference_may_be_the_minus_one_of_a_reshape():
    (rows, _), result = shapes_of(lambda b, x: b.RESHAPE(x, b.vector([b.SUB(b.dim(x, 0), 1), 2])))
    assert result == (2 * rows, 2)
