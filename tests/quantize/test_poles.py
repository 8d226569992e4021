"""Zeros and signs that a model counts on, on inputs that no sample was like."""

import numpy as np
import pytest

from converter.options import QUANTIZE_MODES
from tests.support.quantized import Net, decibels, run_real


@pytest.mark.parametrize("mode", QUANTIZE_MODES)
def test_silence_has_a_logarithm(mode):
    b = Net()
    x = b.given(np.abs(b.normal(64, 257)))
    energies = b.FULLY_CONNECTED(x, np.abs(b.normal(40, 257)) ** 4, None)
    model = b.quantized(b.LOG(b.ADD(energies, 1e-6)), mode).model
    got = run_real(model, [np.zeros_like(b.samples[0])])["y0"]
    # An integer result stops at the least that the samples gave.
    assert np.isfinite(got).all() and (got <= np.log(b.samples[0].sum(1).min())).all()
    if mode not in ("int8", "int16x8"):
        np.testing.assert_allclose(got, np.log(1e-6), 1e-3)


@pytest.mark.parametrize("mode", QUANTIZE_MODES)
def test_padding_is_still_zero_behind_a_layer_without_a_bias(mode):
    b = Net()
    projected = b.FULLY_CONNECTED(b.given(b.normal(64, 64) + 3), b.normal(32, 64), None)
    model = b.quantized([b.REDUCE_ANY(b.NOT_EQUAL(projected, 0), [1]), projected], mode).model
    padded = b.samples[0] * np.float32(np.arange(64) < 40)[:, None]
    np.testing.assert_array_equal(run_real(model, [padded])["y0"], np.arange(64) < 40)


def test_a_softmax_that_is_written_out_keeps_its_small_powers():
    b = Net()
    logits = b.normal(64, 12, scale=4)
    powers = b.EXP(b.given(logits))
    model = b.quantized(b.DIV(powers, b.SUM(powers, [1], keep_dims=True)), "int16x8").model
    expected = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    assert decibels(expected, run_real(model, b.samples)["y0"]) > 60
