"""Reshaped and transposed constants: their keys, and the bytes that they stream."""

import itertools

import numpy as np
import pytest

from converter.ir import Constant

DATA = np.arange(3 * 150 * 200, dtype=np.float32).reshape(3, 150, 200)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_transposes_compose_and_stream_in_row_major_order(order):
    constant = Constant.of(DATA).transposed([1, 2, 0]).transposed(order)
    expected = DATA.transpose(1, 2, 0).transpose(order)
    np.testing.assert_array_equal(constant.load(), expected)
    assert b"".join(constant.chunks()) == expected.tobytes()
    assert b"".join(constant.reshaped([DATA.size]).chunks()) == expected.tobytes()


def test_rearrangements_that_cancel_give_the_same_key():
    constant = Constant.of(DATA)
    assert constant.transposed([1, 2, 0]).transposed([-1, 0, 1]).key == constant.key
    padded = constant.reshaped([1, *DATA.shape]).transposed([1, 2, 3, 0])
    assert padded.reshaped(DATA.shape).key == constant.key
