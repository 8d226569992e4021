"""Integers stay exact where LiteRT lacks their kernels."""

import itertools

import numpy as np
import pytest

from tests.support.conformed import check, ops_of
from tests.support.single_ops import Sketch

LOWEST, HIGHEST = -(2**63), 2**63 - 1


def operand_pairs():
    random = np.random.default_rng(0)
    edges = [LOWEST, LOWEST + 1, -(2**33), -3, -1, 1, 2, 2**24 + 1, 2**53 + 1, HIGHEST - 1, HIGHEST]
    drawn = random.integers(LOWEST, HIGHEST, (4000, 2)) >> random.integers(0, 63, (4000, 2))
    pairs = [*itertools.product([0, *edges], edges), *map(tuple, drawn.tolist())]
    return [(x, y) for x, y in pairs if y and (x, y) != (LOWEST, -1)]


@pytest.mark.parametrize(
    ("op", "exact"),
    [
        ("FLOOR_DIV", lambda x, y: x // y),
        ("FLOOR_MOD", lambda x, y: x % y),
        ("DIV", lambda x, y: abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)),
        ("BITWISE_XOR", lambda x, y: x ^ y),
    ],
)
def test_int64_is_exact_over_its_whole_range(op, exact):
    pairs, b = operand_pairs(), Sketch()
    result = b.emit(op, *(b.given(column.copy()) for column in np.array(pairs).T))
    assert not check(b, result, [np.array([exact(*pair) for pair in pairs])]).warnings


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_64_bits_are_shifted_by_every_count(dtype):
    x = np.array([[LOWEST], [-12345678901234567], [0], [HIGHEST]]).astype(dtype)
    counts, b = np.arange(64, dtype=dtype), Sketch()
    check(b, b.RIGHT_SHIFT(b.given(x), b.given(counts)), [x >> counts])


def test_int64_powers():
    x, y, b = np.array([3, -7, -1, 0, 1]), np.array([39, 21, 1001, 0, 2**40]), Sketch()
    check(b, b.POW(b.given(x), b.given(y)), [np.array([3**39, -(7**21), -1, 1, 1])])


def test_int64_that_came_from_int32_is_divided_as_such():
    b = Sketch("int32")
    program = check(b, b.FLOOR_DIV(b.cast(b.x(), np.dtype("int64")), 3))
    assert ops_of(program) == ["CAST", "CAST", "FLOOR_DIV", "CAST"]


def test_argmax_sees_the_high_bits():
    b = Sketch()
    x = b.given(np.array([2**40 + 1, 2**41, 7, 2**41]))
    assert not check(b, b.ARG_MAX(x, 0, output_type=x.dtype), [np.array(1)]).warnings


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint16", "uint32", "uint64"])
def test_arithmetic_wraps_around_and_order_is_kept(dtype):
    limits, b = np.iinfo(dtype), Sketch()
    x = np.array([limits.max, limits.min, limits.max // 2 + 1], dtype)
    y = np.array([3, 1, 2], dtype)
    first, second = b.given(x), b.given(y)
    outputs = [b.emit(op, first, second) for op in ("ADD", "SUB", "MUL", "MAXIMUM", "LESS")]
    check(b, outputs, [x + y, x - y, x * y, np.maximum(x, y), x < y])


def test_narrowing_warns():
    b = Sketch()
    total = b.MEAN(b.given(np.array([2, 4], np.uint64)), [0])
    (warning,) = check(b, total, [np.array(3, np.uint64)]).warnings
    assert "no MEAN for uint64, so it is computed in int64" in warning


def test_segment_products_keep_64_bits():
    b = Sketch()
    x, ids = np.array([[2**31, 3], [5, 7], [9, 9], [-6, 2**40]]), np.int32([2, 0, -1, 2])
    products = b.UNSORTED_SEGMENT_PROD(b.given(x), b.given(ids), 3)
    assert not check(b, products, [np.array([[5, 7], [1, 1], [-6 * 2**31, 3 * 2**40]])]).warnings


def test_uint64_is_divided_over_its_whole_range():
    x, y = np.array(operand_pairs()).T.astype(np.uint64)
    b = Sketch()
    first, second = b.given(x), b.given(y)
    check(b, [b.FLOOR_DIV(first, second), b.FLOOR_MOD(first, second)], [x // y, x % y])


@pytest.mark.parametrize(
    ("op", "exact", "if_empty"),
    [("SUM", np.sum, 0), ("MAX", np.max, LOWEST), ("MIN", np.min, HIGHEST)],
)
def test_int64_segments_are_exact(op, exact, if_empty):
    x, b = np.array([2**40 + 1, 2**40 + 2**31, -(2**53) - 1, -(2**53) - 2, 5]), Sketch()
    result = b.emit(f"UNSORTED_SEGMENT_{op}", b.given(x), b.given([0, 0, 2, 2, -1]), 3)
    assert not check(b, result, [np.array([exact(x[:2]), if_empty, exact(x[2:4])])]).warnings


def test_a_huge_int64_bound_reaches_the_end():
    b = Sketch(shape=(5,))
    x, (start, stop, step) = b.x(), (b.given(np.array([n])) for n in (1, 2**40, 1))
    check(b, b.STRIDED_SLICE(x, start, stop, step), [b.samples[0][1:]])
