"""Networks that a quantizer easily turns into noise."""

import numpy as np
import pytest

from converter.ir import Type
from converter.ir.types import F32, I8, I32, RESOURCE
from converter.options import Options
from converter.rewrite.control import while_loop
from tests.support.quantized import Net, Quantized, several_signatures, two_layers

LOWEST = np.finfo(F32).min
CAUSAL = np.tril(np.ones((8, 8), F32))


def _added(b, scores, keep, level):
    return b.ADD(scores, b.MUL(b.SUB(1.0, keep), level))


def _subtracted(b, scores, keep, level):
    return b.SUB(scores, b.MUL(b.SUB(1.0, keep), -level))


def _constant(b, scores, keep, level):
    return b.ADD(scores, np.where(CAUSAL, 0, level).astype(F32))


def _selected(b, scores, keep, level):
    return b.where(b.given(CAUSAL > 0), scores, level)


def _scaled_afterwards(b, scores, keep, level):
    return b.MUL(_constant(b, scores, keep, level), 0.5)


@pytest.mark.parametrize("level", [-1e4, -1e9, LOWEST])
@pytest.mark.parametrize("mask", [_added, _subtracted, _constant, _selected, _scaled_afterwards])
def test_a_mask_saturates_instead_of_setting_the_range(mask, level):
    b = Net()
    scores, keep = b.input(16, 8, 8), b.given(CAUSAL)
    result = b.quantized(b.SOFTMAX(mask(b, scores, keep, level), beta=1.0))
    assert not result.report.float_ops
    assert result.sqnr() > 30


@pytest.mark.parametrize("mask", [_added, _subtracted])
def test_a_mask_works_although_no_sample_set_it(mask):
    b = Net()
    scores, keep = b.input(16, 8, 8), b.given(np.ones_like(CAUSAL))
    result = b.quantized(b.SOFTMAX(mask(b, scores, keep, -1e9), beta=1.0))
    assert result.sqnr([b.samples[0], CAUSAL]) > 30


def test_huge_values_that_a_selection_takes_out_do_not_set_the_range():
    b = Net()
    marked = _constant(b, b.input(16, 8, 8), None, -1e9)
    result = b.quantized(b.where(b.given(CAUSAL > 0), marked, 0.0), output_type="int8")
    assert result.sqnr() > 30


def test_a_mask_that_reaches_an_output_stays_in_float():
    b = Net()
    masked = _constant(b, b.input(16, 8, 8), None, -1e9)
    result = b.quantized([masked, b.EXP(masked)])
    assert "mask" in result.reasons["ADD"]
    assert result.sqnr() > 30


@pytest.mark.parametrize("padding", [LOWEST, -np.inf])
def test_padding_ahead_of_a_max_pool_does_not_set_the_range(padding):
    b = Net()
    x = b.conv(b.input(4, 8, 8, 4), b.normal(4, 1, 1, 4), b.normal(4))
    padded = b.PADV2(x, [[0, 0], [1, 1], [1, 1], [0, 0]], np.float32(padding))
    window = {"filter_width": 3, "filter_height": 3, "stride_w": 2, "stride_h": 2}
    result = b.quantized(b.MAX_POOL_2D(padded, padding="VALID", **window))
    assert not result.report.float_ops
    assert result.sqnr() > 35


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_a_dead_channel_keeps_its_bias(mode):
    b = Net()
    weights = b.normal(6, 3, 3, 4, scale=0.1)
    weights[2] *= 1e-12
    result = b.quantized(b.conv(b.input(4, 8, 8, 4), weights, np.full(6, 2, F32)), mode)
    assert result.sqnr() > 38


def test_a_layer_that_is_always_off_still_loads():
    b = Net()
    x = b.given(np.abs(b.normal(8, 32, scale=1e4)))
    off = b.dense(x, 32, activation="RELU", weights=-np.abs(b.normal(32, 32)))
    assert b.quantized(b.ADD(off, x)).sqnr() > 40


def test_a_long_tail_is_clipped_where_that_loses_less():
    b = Net()
    sample = b.random.laplace(size=(1024, 256)).astype(F32)
    result = b.quantized(b.dense(b.given(sample), 8))
    scale = result.nodes("QUANTIZE")[0].out.type.quantization.scales[0]
    assert 0.5 < 255 * scale / np.ptp(sample) < 0.95


def _outlying(b):
    b.random = np.random.default_rng(0)
    gains, weights = np.ones(64, F32), b.normal(64, 64)
    gains[5], weights[:, 5] = 100, weights[:, 5] / 100
    hidden = b.dense(b.input(256, 64), 64, "hidden", "RELU", b.normal(64, 64) * gains[:, None])
    return b.dense(hidden, 64, weights=weights)


def test_an_outlying_channel_moves_into_the_weights():
    b = Net()
    assert b.quantized(_outlying(b)).sqnr() > 32


@pytest.mark.parametrize("is_alike", [True, False])
def test_outliers_move_only_if_shared_weights_stay_shared(is_alike):
    b = Net()
    several_signatures(b, first=_outlying, second=_outlying)
    samples = b.samples[:1]
    sources = {None: lambda: [samples], "second": lambda: [samples if is_alike else [-samples[0]]]}
    result = Quantized(
        b.program, Options(quantize="int8", calibration=sources, all_integer=True), samples
    )
    assert len({node.operands[1] for node in result.nodes("FULLY_CONNECTED")}) == 2
    assert (result.sqnr(key="first") > 32) == is_alike


def test_an_outlying_gain_moves_into_the_weights():
    b = Net()
    gains, weights = np.ones(64, F32), b.normal(64, 64)
    gains[5], weights[:, 5] = 100, weights[:, 5] / 100
    normalized = b.ADD(b.MUL(b.input(256, 64), gains), b.normal(64))
    assert b.quantized(b.dense(normalized, 64, weights=weights)).sqnr() > 32


@pytest.mark.parametrize(("shape", "op"), [((16,), "DEPTHWISE_CONV_2D"), ((4, 16), "MUL")])
def test_a_lone_batch_normalization_rounds_once(shape, op):
    b = Net()
    scaled = b.MUL(b.input(8, 4, 4, 16), b.normal(*shape))
    result = b.quantized(b.ADD(scaled, b.normal(*shape), fused_activation_function="RELU"))
    assert result.nodes(op)
    assert result.sqnr() > 30


def test_a_narrow_tensor_is_not_coarsened_by_a_concatenation():
    b = Net()
    small = b.dense(b.input(64, 16), 16)
    joined = b.concat([small, b.MUL(b.input(64, 16), 500.0)], 1)
    assert b.quantized([joined, b.dense(small, 16)]).sqnr() > 32


def test_ops_without_an_integer_kernel_are_reported_and_not_wrapped_in_rounding():
    b = Net()
    waves = b.COS(b.transpose(b.SIN(two_layers(b)), [1, 0]))
    result = b.quantized(waves)
    assert result.reasons == {
        "SIN": "the op has no int8 kernel",
        "TRANSPOSE": "it only rearranges data between float ops",
        "COS": "the op has no int8 kernel",
    }
    assert "2 left in float, because the op has no int8 kernel" in result.report.lines()[1]


def test_a_loop_body_is_quantized_but_not_what_ends_the_loop():
    b = Net()
    weights, x, limit = b.normal(32, 32, scale=0.2), b.input(16, 32), b.given(np.float32(3))

    def body(inner, time, state):
        return [inner.ADD(time, 1.0), inner.TANH(inner.FULLY_CONNECTED(state, weights, None))]

    start = [b.const(np.float32(0)), x]
    result = b.quantized(while_loop(b, lambda inner, t, _: inner.LESS(t, limit), body, start))
    assert result.nodes("FULLY_CONNECTED")[0].out.dtype == I8
    assert result.reasons["ADD"] == "it decides when a loop ends"
    assert result.sqnr([b.samples[0], np.float32(6)]) > 25


def test_a_running_total_stays_in_float():
    b = Net()
    handle = b.VAR_HANDLE(container="", shared_name="total", out=Type(RESOURCE, ()))
    b.emit_all("ASSIGN_VARIABLE", handle, np.zeros(4, F32))
    total = b.ADD(b.READ_VARIABLE(handle, out=Type(F32, (4,))), b.input(4))
    b.emit_all("ASSIGN_VARIABLE", handle, total)
    reasons = b.quantized(b.MUL(total, 3.0)).reasons
    assert "accumulates" in reasons["ADD"]
    assert "accumulates" in reasons["MUL"]


def test_arithmetic_that_yields_an_index_stays_exact():
    b = Net()
    row, column = (b.given(b.random.integers(0, 30, 64).astype(F32)) for _ in range(2))
    flat = b.cast(b.ADD(b.MUL(row, 30.0), column), I32)
    result = b.quantized(b.dense(b.GATHER(b.normal(900, 16), flat), 16))
    assert "an index" in result.reasons["MUL"]
    assert result.sqnr() > 30


def test_a_formula_with_a_float_step_is_not_rounded_in_between():
    b = Net()
    x = two_layers(b)
    b.source = "erf"
    result = b.quantized(b.ERF(x))
    assert "formula" in result.reasons["MUL"]
    assert result.sqnr() > 30


@pytest.mark.parametrize("op", ["L2_NORMALIZATION", "SOFTMAX"])
@pytest.mark.parametrize("width", [16, 20_000])
def test_a_long_vector_is_not_normalized_onto_fixed_steps(op, width):
    b = Net()
    x = b.input(4, width)
    result = b.quantized(b.SOFTMAX(x, beta=1.0) if op == "SOFTMAX" else b.L2_NORMALIZATION(x))
    assert result.sqnr() > 30
    assert (op in result.reasons) == (width > 16)


def test_a_call_that_the_runtime_refuses_is_named_as_such():
    b = Net()
    x = b.input(64, 32)
    halves = b.FULLY_CONNECTED(x, np.eye(32, dtype=F32) / 2, None)
    # The index is 0 in float, and far beyond the table once the layer is rounded.
    size = b.REDUCE_MAX(b.ABS(b.SUB(b.MUL(x, 0.5), halves)), [0, 1])
    result = b.quantized(b.GATHER(b.input(4), b.cast(b.MUL(size, 1e4), I32)))
    assert "the file fails on litert in 1 of 1 calls" in result.program.warnings[0]
