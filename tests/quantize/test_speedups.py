"""Quantized files that XNNPACK runs whole, and that are as accurate for it."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from converter.ir.types import F32
from tests.support.quantized import Net


def partitions(result):
    interpreter = Interpreter(model_content=result.model)
    interpreter.allocate_tensors()
    return sum(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details())


@pytest.mark.parametrize(
    ("op", "scale", "is_spelled"),
    [
        *((op, x, True) for op in ("HARD_SWISH", "RELU", "RELU6", "PRELU") for x in (0.05, 1, 30)),
        ("RELU_N1_TO_1", 1, True),
        ("HARD_SWISH", 3000, False),
    ],
)
def test_an_activation_is_spelled_out_unless_that_could_overflow(op, scale, is_spelled):
    def quantized(**options):
        b = Net()
        b.random = np.random.default_rng(0)
        slopes = [b.normal(64, scale=0.3)] * (op == "PRELU")
        return b.quantized(b.emit(op, b.given(b.normal(64, 64, scale=scale)), *slopes), **options)

    result, whole = quantized(), quantized(all_integer=True)
    assert whole.nodes(op)
    assert partitions(result) == (1 if is_spelled else 2)
    assert min(result.sqnr(), result.sqnr(xnnpack=False)) > whole.sqnr() - 1


@pytest.mark.parametrize("mode", ["int8", "dynamic"])
def test_a_large_depthwise_kernel_is_split(mode):
    b = Net()
    x, weights = b.input(2, 12, 12, 32), b.normal(1, 7, 7, 32)
    y = b.conv(x, weights, b.normal(32), "DEPTHWISE_CONV_2D", depth_multiplier=1, padding="SAME")
    result = b.quantized(y, mode)
    assert max(x.operands[1].type.size for x in result.nodes("DEPTHWISE_CONV_2D")) <= 25 * 32
    assert min(result.sqnr(), result.sqnr(xnnpack=False)) > 32


def _normalized(b):
    x = b.input(64, 64)
    mean = b.MEAN(x, [1], keep_dims=True)
    variance = b.MEAN(b.SQUARED_DIFFERENCE(x, mean), [1], keep_dims=True)
    return b.MUL(b.SUB(x, mean), b.RSQRT(b.ADD(variance, 1e-5)))


def test_a_normalization_squares_the_difference_that_it_has():
    b = Net()
    result = b.quantized(_normalized(b))
    assert (len(result.nodes("SUB")), result.nodes("SQUARED_DIFFERENCE")) == (1, [])
    assert result.sqnr() > 32


def test_a_recipe_still_reaches_an_op_that_was_respelled(tmp_path):
    (path := tmp_path / "r.toml").write_text(
        '[[rule]]\nop = "SQUARED_DIFFERENCE"\nmode = "float32"'
    )
    b = Net()
    assert b.quantized(_normalized(b), recipe=path).nodes("MUL")[0].out.dtype == F32
