"""Extreme values, on which LiteRT's kernels go wrong unless they are guarded."""

import numpy as np
import pytest

from converter.rewrite.control import while_loop
from tests.support.conformed import check, ops_of
from tests.support.single_ops import Sketch


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("mask", [-1e30, -1e37, np.finfo(np.float32).min])
def test_a_masked_logit_has_a_sigmoid_of_zero(mask):
    b = Sketch()
    logits = b.ADD(b.given(floats(0, 2)), b.MUL(b.given(floats(0, 1)), mask))
    check(b, b.LOGISTIC(logits), [floats(0.5, 0)])


def test_a_mask_is_followed_out_of_a_loop():
    b = Sketch()
    _, logits = while_loop(
        b,
        lambda b, step, x: b.LESS(step, 2),
        lambda b, step, x: [b.ADD(step, 1), b.ADD(x, floats(0, -1e30))],
        [b.given(0), b.given(floats(0, 2))],
    )
    check(b, b.LOGISTIC(logits), [floats(0.5, 0)])


def test_the_inverse_root_of_zero_is_no_nan():
    b = Sketch()
    check(b, b.TANH(b.RSQRT(b.given(floats(0, 4)))), [np.tanh(floats(np.inf, 0.5))])


def test_a_division_by_zero_is_found_to_be_infinite():
    b = Sketch()
    quotients = b.DIV(1, b.given(floats(0, 2)))
    check(b, b.EQUAL(b.ABS(quotients), np.inf), [np.array([True, False])])


def test_roots_and_means_that_are_rounded_are_exact():
    whole, b = np.arange(1, 128, dtype=np.float32), Sketch()
    roots = b.SQRT(b.given(whole**2))
    means = b.MEAN(b.given(np.tile(whole[:, None], 41)), [1])
    check(b, [b.FLOOR(roots), b.FLOOR(means)], [whole, whole])


@pytest.mark.parametrize("target", ["gpu", "web"])
def test_whole_roots_are_exact_for_other_targets(target):
    whole, b = np.arange(1, 999, dtype=np.float32), Sketch()
    roots = b.SQRT(b.given(np.stack([whole**2, whole**2 - 1])))
    check(b, b.FLOOR(roots), [np.stack([whole, whole - 1])], target=target)


def test_a_constant_argmax_passes_over_nan():
    b = Sketch()
    best = b.ARG_MAX(floats(1, np.nan, 2), 0, output_type=np.dtype(np.int32))
    check(b, b.ADD(b.given(0), best), [np.array(2, np.int32)])


def test_an_int32_power_wraps_around():
    exponents, b = np.arange(12, dtype=np.int32), Sketch()
    check(b, b.POW(np.int32(31), b.given(exponents)), [np.int32(31) ** exponents])


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_lowest_integer_is_divided_by_minus_one(dtype):
    b, lowest = Sketch(), np.iinfo(dtype).min
    x, y = b.given(dtype([lowest, 7, 7])), b.given(dtype([-1, -1, -2]))
    quotients = [b.DIV(x, y), b.FLOOR_DIV(x, y), b.FLOOR_MOD(x, y)]
    check(b, quotients, [dtype(each) for each in ([lowest, -7, -3], [lowest, -7, -4], [0, 0, -1])])


def test_an_index_beyond_int32_stays_out_of_range():
    b = Sketch()
    rows = b.ONE_HOT(b.given(np.array([2**32 + 1, 1])), 2, b.const(1.0), b.const(0.0), axis=-1)
    check(b, rows, [floats([0, 0], [0, 1])])


def test_ordinary_layers_get_no_guard():
    b = Sketch()
    x = b.SQRT(b.LOGISTIC(b.RSQRT(b.ADD(b.MEAN(b.x(low=1), [1]), 1e-3))))
    assert ops_of(check(b, x)) == ["MEAN", "ADD", "RSQRT", "LOGISTIC", "SQRT"]
