"""What the layers lower to, and what they refuse. The differential test checks their values."""

import numpy as np
import pytest

from converter import ConverterError
from converter.compose.convolution import convolve_transposed
from converter.compose.einsum import einsum
from converter.compose.matmul import matmul
from converter.compose.windows import Window
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.data_format import normalize
from converter.frontends.tensorflow.lowering.layers.convolution import conv
from converter.frontends.tensorflow.lowering.layers.fake_quant import fake_quant
from converter.frontends.tensorflow.lowering.tensors.diagonals import matrix_diag_part
from converter.ir import Constant, Graph, Program, Type, Value
from converter.ir.types import F32, I32
from converter.ops.spec import has_effect
from converter.rewrite.builder import Builder


@pytest.fixture
def b():
    return Builder(Program(), Graph("main"))


def given(*sizes, dtype=F32):
    return Value(Type.declared(dtype, sizes))


def weights(b, *sizes):
    def load():
        raise AssertionError("lowering must leave the weights on disk")

    return b.const(Constant(object(), F32, sizes, load))


def ops(b, result):
    b.graph.outputs = [result]
    b.graph.prune(has_effect)
    return [node.op for node in b.graph.nodes]


def convolve(b, x, filters, **changes):
    attrs = {"strides": [1] * 4, "padding": "SAME", "data_format": "NHWC"} | changes
    node = TfNode("conv", "Conv2D", (), attrs=attrs)
    return conv(b, x, filters, node=node)


@pytest.mark.parametrize("sizes", [(32, 64), (1, 32, 64)])
def test_a_product_with_weights_is_one_dense_layer(b, sizes):
    assert ops(b, matmul(b, given(-1, 5, 32), weights(b, *sizes))) == ["FULLY_CONNECTED"]


@pytest.mark.parametrize(
    ("equation", "sizes", "filters", "expected"),
    [
        ("abc,cd->abd", (-1, 5, 32), (32, 64), "FULLY_CONNECTED"),
        ("abc,cde->abde", (-1, 5, 32), (32, 4, 8), "FULLY_CONNECTED RESHAPE"),
        ("abcd,dce->abe", (-1, 5, 4, 8), (8, 4, 32), "RESHAPE FULLY_CONNECTED"),
    ],
)
def test_einsum_rearranges_the_weights_and_not_the_input(b, equation, sizes, filters, expected):
    result = einsum(b, given(*sizes), weights(b, *filters), equation=equation)
    assert ops(b, result) == expected.split()


def test_attention_scores_need_no_transpose_of_the_result(b):
    result = einsum(b, given(2, 5, 4, 8), given(2, 6, 4, 8), equation="aecd,abcd->acbe")
    assert ops(b, result) == ["TRANSPOSE", "TRANSPOSE", "BATCH_MATMUL"]


@pytest.mark.parametrize(("channels", "op"), [(1, "DEPTHWISE_CONV_2D"), (8, "CONV_2D")])
def test_a_grouped_convolution_is_one_op(b, channels, op):
    assert ops(b, convolve(b, given(-1, -1, -1, 32), weights(b, 3, 3, channels, 64))) == [op]


def test_a_transposed_convolution_of_no_channels_is_zero(b):
    window = Window([1, 1], [1, 1], [1, 1], "SAME")
    zeros = convolve_transposed(b, given(2, 3, 3, 0), weights(b, 1, 1, 4, 0), window, [3, 3])
    np.testing.assert_array_equal(zeros.array(), np.zeros((2, 3, 3, 4), F32), strict=True)


def test_batch_normalization_is_a_scale_and_a_shift(b):
    """The offset stays on disk. The other three tell whether the mean is too large for that."""
    ones = b.const(np.ones(512, F32))
    vectors = [ones, weights(b, 512), ones, ones]
    assert ops(b, normalize(b, given(-1, 8, 8, 512), *vectors, 1e-3)) == ["MUL", "ADD"]


def test_fake_quantization_folds_into_weights_and_stays_on_activations(b):
    limits, options = (b.const(-1.0), b.const(2.0)), {"num_bits": 8, "narrow_range": False}
    assert fake_quant(b, weights(b, 32, 64), *limits, **options).constant
    node = fake_quant(b, given(-1, 4), *limits, **options).producer
    assert node.op == "FAKE_QUANT"
    np.testing.assert_allclose([node.options["min"], node.options["max"]], [-1, 2], rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"strides": [2, 1, 1, 1]}, "must be 1 for the batch and the channels"),
        ({"strides": [1, 0, 1, 1]}, "must be 4 positive numbers"),
        ({"padding": "EXPLICIT"}, "padding EXPLICIT .* is invalid"),
        ({"data_format": "NCHW_VECT_C"}, "data format NCHW_VECT_C"),
    ],
)
def test_a_window_that_makes_no_sense_is_refused(b, changes, cause):
    with pytest.raises(ConverterError, match=cause):
        convolve(b, given(1, 8, 8, 32), weights(b, 3, 3, 32, 64), **changes)


def test_diagonals_that_are_chosen_at_run_time_are_refused(b):
    with pytest.raises(ConverterError, match="offset k must be a constant"):
        matrix_diag_part(b, given(3, 3), given(dtype=I32))
