"""The limits of LiteRT's integer kernels, which wrap around or misread without a word."""

import numpy as np
import pytest

from converter.ir.types import F32, I8, I16
from tests.support.quantized import Net, run_real


def _positive(b, *shape):
    return b.random.uniform(0.9, 1, shape).astype(F32)


def _worst(result, samples=None):
    return min(result.sqnr(samples, xnnpack=xnnpack) for xnnpack in (True, False))


def _dense(b, depth):
    return b.FULLY_CONNECTED(b.given(_positive(b, 2, depth)), _positive(b, 4, depth), None)


def _convolution(b, depth):
    x, weights = b.given(_positive(b, 1, 4, 4, depth // 16)), _positive(b, 2, 4, 4, depth // 16)
    return b.conv(x, weights, b.normal(2), padding="VALID")


def _transposed_convolution(b, depth):
    x, weights = b.given(_positive(b, 1, 2, 2, depth)), _positive(b, 2, 1, 1, depth)
    return b.TRANSPOSE_CONV([1, 2, 2, 2], weights, x, stride_w=1, stride_h=1)


def _product(b, depth):
    return b.BATCH_MATMUL(*(b.given(_positive(b, 1, 2, depth)) for _ in range(2)), adj_y=True)


def _weights_as_input(b, depth):
    return b.FULLY_CONNECTED(*(b.given(_positive(b, 2, depth)) for _ in range(2)), None)


@pytest.mark.parametrize(
    ("mode", "depth"), [("int16x8", 1536), ("int8", 2**17), ("dynamic", 2**18), ("dynamic", 3072)]
)
@pytest.mark.parametrize(
    "layer", [_dense, _convolution, _transposed_convolution, _product, _weights_as_input]
)
def test_a_long_sum_of_products_does_not_wrap(layer, mode, depth):
    b = Net()
    assert _worst(b.quantized(layer(b, depth), mode)) > 35


@pytest.mark.parametrize(("mode", "depth", "dtype"), [("int16x8", 1536, I16), ("int8", 2**17, I8)])
def test_a_deep_layer_still_computes_in_integers(mode, depth, dtype):
    b = Net()
    assert b.quantized(_dense(b, depth), mode).nodes("FULLY_CONNECTED")[0].out.dtype == dtype


@pytest.mark.parametrize("samples", [True, None])
def test_a_hybrid_layer_gives_way_only_if_its_row_sums_would_wrap(samples):
    b = Net()
    x = b.given(_positive(b, 64, 4096))
    outputs = [b.FULLY_CONNECTED(x, w, None) for w in (_positive(b, 4, 4096), b.normal(4, 4096))]
    result = b.quantized(outputs, "dynamic", samples=samples)
    assert [node.operands[1].dtype for node in result.nodes("FULLY_CONNECTED")] == [F32, I8]
    assert _worst(result) > 30


def test_an_int16_logarithm_of_a_wide_range_stays_in_float():
    b = Net()
    powers = np.geomspace(1e-6, 10, 4096, dtype=F32)
    assert _worst(b.quantized(b.LOG(b.given(powers)), "int16x8")) > 40


def _pooled(b, x):
    window = {"filter_width": 400, "filter_height": 400, "stride_w": 1, "stride_h": 1}
    return b.AVERAGE_POOL_2D(x, padding="VALID", **window)


@pytest.mark.parametrize(
    "reduce", [lambda b, x: b.MEAN(x, [1, 2]), lambda b, x: b.SUM(x, [1, 2]), _pooled]
)
def test_a_long_sum_of_int16_stays_in_float(reduce):
    b = Net()
    result = b.quantized(reduce(b, b.given(_positive(b, 1, 400, 400, 1))), "int16x8")
    assert _worst(result) > 35
    assert "so many terms" in result.report.float_ops[0].reason


def test_a_mean_over_a_dynamic_axis_takes_more_than_the_samples_had():
    b = Net()
    result = b.quantized(b.MEAN(b.given(_positive(b, 8), dynamic=True), [0]), "int16x8")
    assert _worst(result, [_positive(b, 200_000)]) > 35


@pytest.mark.parametrize("xnnpack", [True, False])
def test_a_sum_over_an_empty_axis_is_zero(xnnpack):
    b = Net()
    result = b.quantized(b.SUM(b.given(_positive(b, 8, 3), dynamic=True), [0]))
    answers = run_real(result.model, [_positive(b, 0, 3)], xnnpack=xnnpack)
    np.testing.assert_array_equal(answers["y0"], np.zeros(3))


def test_a_long_vector_is_normalized():
    b = Net()
    assert _worst(b.quantized(b.L2_NORMALIZATION(b.given(_positive(b, 1, 50_000))))) > 35


@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("limits", [(-0.0082, 0.0082), (-0.004, 0.001), (0.0, 0.02)])
def test_a_result_beyond_a_trained_range_saturates(op, limits):
    b = Net()
    x, y = (b.FAKE_QUANT(b.input(256), min=-2.0, max=2.0, num_bits=8) for _ in range(2))
    result = b.FAKE_QUANT(b.emit(op, x, y), min=limits[0], max=limits[1], num_bits=8)
    assert _worst(b.quantized(result)) > 25


def test_a_product_beyond_the_samples_saturates():
    b = Net()
    ramp = np.linspace(0, 1, 256, dtype=F32) ** 8
    result = b.quantized(b.MUL(b.given(-ramp), b.given(ramp[::-1] - 1e-3)))
    full = np.ones(256, F32)
    for xnnpack in (True, False):
        assert 0 <= result.sqnr([-full, full], xnnpack=xnnpack) < 1


def test_hard_swish_of_a_wide_input():
    b = Net()
    x = np.concatenate([np.linspace(-200, -3, 64), np.linspace(-3, 0.5, 64)]).astype(F32)
    assert _worst(b.quantized(b.HARD_SWISH(b.given(x)))) > 25
    b = Net()
    x = b.given(x)
    assert _worst(b.quantized([b.HARD_SWISH(x), b.ABS(x)])) > 0


@pytest.mark.parametrize("width", [1, 25, 26, 32])
def test_int4_rows_of_any_width_are_looked_up(width):
    b = Net()
    rows = b.GATHER(b.normal(1100, width), b.given(np.arange(40, dtype=np.int32)))
    assert _worst(b.quantized(rows, "weights-int4")) > 17


@pytest.mark.parametrize("units", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("depth", [1025, 1026, 1280])
def test_int4_layers_of_any_shape_run(units, depth):
    b = Net()
    assert _worst(b.quantized(b.dense(b.input(64, depth), units), "weights-int4")) > 15
