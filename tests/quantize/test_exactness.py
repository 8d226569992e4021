"""What no mode may round, and what is stored in integers already."""

import numpy as np
import pytest

from converter.compose.eigenvalues import eigenvalues
from converter.compose.linalg import inverse
from converter.errors import ConverterError
from converter.ir.types import F32, I32
from converter.options import QUANTIZE_MODES, Options
from converter.rewrite.control import choose, while_loop
from tests.support.pipeline import built
from tests.support.quantized import Net, decibels, run_real, two_layers
from tests.support.small_programs import file_of


@pytest.mark.parametrize("mode", QUANTIZE_MODES)
@pytest.mark.parametrize("dtype", [F32, I32])
def test_ids_in_a_table_stay_whole(mode, dtype):
    b = Net()
    ids = b.random.permutation(5000).astype(F32).reshape(-1, 10)
    result = b.quantized(b.cast(b.GATHER(ids, b.given([3, 4])), dtype), mode)
    np.testing.assert_array_equal(run_real(result.model, b.samples)["y0"], ids[3:5])


@pytest.mark.parametrize("mode", ["int8", "int16x8", "float16"])
@pytest.mark.parametrize("is_stored", [True, False])
def test_ids_reach_an_output_whole_beside_scores(mode, is_stored):
    b = Net()
    scores, ids = two_layers(b), b.random.permutation(100_000)[:640].reshape(640, 1)
    places = b.given(np.arange(64, dtype=I32)[:, None])
    picked = b.GATHER_ND(ids.astype(F32) if is_stored else ids.astype(I32), places)
    result = b.quantized(b.concat([b.ADD(b.cast(picked, F32), 1.0), scores], 1), mode)
    np.testing.assert_array_equal(run_real(result.model, b.samples)["y0"][:, :1], ids[:64] + 1)


@pytest.mark.parametrize("mode", QUANTIZE_MODES)
@pytest.mark.parametrize(
    ("shape", "is_looked_up"), [((2048,), False), ((2048,), True), ((64, 32), True)]
)
def test_thresholds_are_not_rounded(mode, shape, is_looked_up):
    b = Net()
    limits = b.normal(*shape)
    margins = np.resize(F32.type([1e-5, -1e-5]), shape)
    picked = b.GATHER(limits, b.given(np.arange(shape[0], dtype=I32))) if is_looked_up else limits
    result = b.quantized(b.GREATER(b.given(limits + margins), picked), mode)
    np.testing.assert_array_equal(run_real(result.model, b.samples)["y0"], margins > 0)


@pytest.mark.parametrize("mode", ["int8", "int16x8", "float16"])
def test_boxes_are_decoded_in_float(mode):
    b = Net()
    corners = b.random.uniform(0, 5000, (128, 2))
    anchors = np.hstack([corners, corners + 3]).astype(F32).repeat(2, axis=0)
    boxes = b.ADD(b.MUL(b.dense(b.input(256, 16), 4), 0.05), anchors)
    scores = b.given(b.random.uniform(0.5, 1, 256).astype(F32))
    limits = np.int32(256), np.float32(0.5), np.float32(0)
    chosen, count = b.emit_all("NON_MAX_SUPPRESSION_V4", boxes, scores, *limits)
    result = b.quantized([chosen, count, b.GATHER(boxes, chosen)], mode)
    assert run_real(result.model, b.samples)["y1"] == 128
    assert result.sqnr() > 100


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_a_factorization_is_computed_in_float(mode):
    b = Net()
    x = b.input(6, 6)
    model = b.quantized(inverse(b, x, adjoint=False), mode).model
    assert decibels(np.linalg.inv(b.samples[0]), run_real(model, b.samples)["y0"]) > 100


def test_eigenvalues_are_found_in_float():
    b = Net()
    x = b.normal(5, 5)
    program = b.finish(eigenvalues(b, b.given(x + x.T)))
    options = Options(quantize="int8", calibration={None: lambda: [b.samples]})
    model = file_of(built(program, options).program)
    assert decibels(np.linalg.eigvalsh(x + x.T), run_real(model, b.samples)["y0"]) > 100


def test_a_mask_that_no_sample_sets_leaves_an_output_its_steps():
    b = Net()
    x = b.input(64)
    masked = b.where(b.given(np.ones(64, bool)), x, -np.inf)
    model = b.quantized(masked, output_type="int8").model
    assert decibels(b.samples[0], run_real(model, b.samples)["y0"]) > 35


def test_an_output_that_holds_the_lowest_float_cannot_be_an_integer():
    b = Net()
    x = b.input(64)
    with pytest.raises(ConverterError, match="no finite range\nClip it"):
        b.quantized(b.where(b.GREATER(x, 0), x, np.finfo(F32).min), output_type="int8")


def in_a_branch(b, x, use):
    is_taken = b.GREATER(b.given(np.int32(1)), 0)
    return choose(b, is_taken, lambda b: [use(b, x)], lambda b: [use(b, b.NEG(x))])[0]


def in_a_loop(b, x, use):
    count, first = b.given(np.int32(1)), use(b, b.const(np.zeros(x.shape, F32)))
    return while_loop(
        b,
        lambda b, at, _: b.LESS(at, count),
        lambda b, at, _: [b.ADD(at, 1), use(b, x)],
        [b.const(0), first],
    )[1]


@pytest.mark.parametrize("nested", [in_a_branch, in_a_loop])
@pytest.mark.parametrize("is_cast_inside", [True, False])
def test_ids_stay_whole_across_loops_and_branches(nested, is_cast_inside):
    b = Net()
    ids = b.random.permutation(5000)[:64].astype(F32)
    if is_cast_inside:
        whole = nested(b, b.ADD(b.given(ids), ids), lambda b, x: b.cast(x, I32))
    else:
        whole = b.cast(nested(b, b.given(ids), lambda b, x: b.ADD(x, ids)), I32)
    np.testing.assert_array_equal(run_real(b.quantized(whole).model, b.samples)["y0"], 2 * ids)


@pytest.mark.parametrize("nested", [in_a_branch, in_a_loop])
def test_ids_from_a_loop_or_branch_reach_an_output_whole(nested):
    b = Net()
    scores, ids = two_layers(b), b.random.permutation(5000)[:64].reshape(64, 1).astype(I32)
    floats = nested(b, b.given(ids), lambda b, x: b.cast(x, F32))
    result = b.quantized(b.concat([floats, scores], 1))
    np.testing.assert_array_equal(run_real(result.model, b.samples)["y0"][:, :1], ids)


def test_distinct_values_stay_distinct():
    b = Net()
    shifted = b.ADD(b.input(512), b.normal(512))
    result = b.quantized(b.emit_all("UNIQUE", shifted, idx_out_type=I32)[1])
    np.testing.assert_array_equal(run_real(result.model, b.samples)["y0"], np.arange(512))


def test_a_network_ahead_of_a_threshold_is_still_quantized():
    b = Net()
    rows = b.GATHER(b.normal(500, 64), b.given([1, 2]))
    result = b.quantized(b.GREATER(b.dense(rows, 64), 0.0), "dynamic", samples=None)
    assert len(result.model) < 0.35 * len(result.float_model)


def test_an_input_that_is_passed_through_has_a_range():
    b = Net()
    assert b.quantized(b.input(4, 64), input_type="int8", output_type="int8").sqnr() > 35


@pytest.mark.parametrize("mode", [None, "float16"])
@pytest.mark.parametrize(
    ("dtype", "zero_point", "shape"),
    [("int8", 0, ()), ("int8", 0, (96, 1)), ("int8", 0, (128,)), ("uint8", 100, (96, 1))],
)
def test_weights_that_are_stored_as_bytes_stay_small(mode, dtype, zero_point, shape):
    b = Net()
    stored = b.random.integers(0, 256, (96, 128)).astype(dtype)
    scales = np.asarray(b.random.uniform(0.01, 0.02, shape), F32)
    weights = b.MUL(b.SUB(b.cast(b.const(stored), F32), zero_point), scales)
    program = b.finish(b.FULLY_CONNECTED(b.input(4, 128), weights, None))
    model = file_of(built(program, Options(quantize=mode)).program)
    assert len(model) < 1.3 * stored.size
    expected = b.samples[0] @ ((stored.astype(F32) - zero_point) * scales).T
    for xnnpack in (True, False):
        actual = run_real(model, b.samples, xnnpack=xnnpack)["y0"]
        np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(), (96, 1)])
@pytest.mark.parametrize("op", ["FULLY_CONNECTED", "CONV_2D", "GATHER"])
def test_bytes_with_a_fractional_offset_stay_small(op, shape):
    b = Net()
    stored, bias = b.random.integers(0, 256, (96, 256)).astype("uint8"), b.normal(96)
    scales, lows = (np.asarray(b.random.uniform(x, 2 * x, shape), F32) for x in (0.01, 1))
    weights, real = b.SUB(b.MUL(b.cast(b.const(stored), F32), scales), lows), stored * scales - lows
    if op == "GATHER":
        y, expected = b.GATHER(weights, b.given([3, 4])), real[3:5]
    else:
        x, relu = b.input(4, 256), {"fused_activation_function": "RELU"}
        expected = (b.samples[0] @ real.T + bias).clip(0)
        if op == "CONV_2D":
            x, weights = (b.reshape(each, [-1, 2, 2, 64]) for each in (x, weights))
            y = b.reshape(b.conv(x, weights, bias, padding="VALID", **relu), [4, 96])
        else:
            y = b.FULLY_CONNECTED(x, weights, bias, **relu)
    model = file_of(built(b.finish(y), Options()).program)
    assert len(model) < 1.3 * stored.size
    for xnnpack in (True, False):
        actual = run_real(model, b.samples, xnnpack=xnnpack)["y0"]
        np.testing.assert_allclose(actual, expected, atol=2e-4)


@pytest.mark.parametrize("mode", QUANTIZE_MODES)
@pytest.mark.parametrize("first", ["int8", "dynamic", "weights-int8", "weights-int4"])
def test_what_is_quantized_already_stays_as_it_is(first, mode):
    b = Net()
    once = b.quantized(two_layers(b), first)
    expected = run_real(once.model, b.samples)["y0"]
    options = Options(quantize=mode, calibration={None: lambda: [b.samples]}, no_optimize=True)
    again = file_of(built(once.program, options).program)
    np.testing.assert_array_equal(run_real(again, b.samples)["y0"], expected)


def test_the_logarithm_of_a_probability_is_taken_in_float():
    b = Net()
    probabilities = b.SOFTMAX(b.MUL(b.dense(b.input(64, 32), 40), 3), beta=1.0)
    result = b.quantized(b.emit_all("TOPK_V2", b.LOG(b.ADD(probabilities, 1e-7)), 40)[1])
    assert "small probabilities" in result.reasons["LOG"]


def _mean_square(b, x):
    return b.ADD(b.MEAN(b.MUL(x, x), [1], keep_dims=True), 1e-5)


@pytest.mark.parametrize(
    "normalize",
    [
        lambda b, x: b.DIV(x, b.SQRT(_mean_square(b, x))),
        lambda b, x: b.MUL(x, b.POW(_mean_square(b, x), -0.25)),
        lambda b, x: b.DIV(x, b.MAXIMUM(b.SUM(b.MUL(x, x), [1], keep_dims=True), 1e-9)),
    ],
    ids=["root", "power", "sum"],
)
def test_a_small_divisor_does_not_round_to_zero(normalize):
    b = Net()
    rows = b.random.uniform(-1, 1, (64, 32)).astype(np.float32)
    rows[0] *= 0.03
    # An infinite factor saturates at the largest that was seen, which must not be the right one.
    rows[1] *= 0.005
    result = b.quantized(normalize(b, b.given(rows)))
    wanted, found = (run_real(model, [rows])["y0"] for model in (result.float_model, result.model))
    assert decibels(wanted[0], found[0]) > 12


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize("origin", ["floats", "integers", "network"])
def test_ids_are_sorted_as_they_are(mode, origin):
    b = Net()
    ids = b.random.permutation(100_000)[:512].astype(F32 if origin == "floats" else I32)
    keys = b.given(ids)
    if origin == "network":
        picked = b.cast(b.ARG_MAX(b.dense(b.input(1, 8), 4), 1, output_type=I32), I32)
        keys = b.ADD(keys, picked)
    order = b.emit_all("TOPK_V2", b.NEG(b.ADD(b.cast(keys, F32), 1.0)), 512)[1]
    result = b.quantized(order, mode)
    np.testing.assert_array_equal(run_real(result.model, b.samples)["y0"], np.argsort(ids))


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_a_norm_without_an_epsilon_is_never_zero(mode):
    b = Net()
    rows = b.normal(64, 32)
    rows[0] *= 1e-6
    x = b.ADD(b.given(rows), b.given(rows))
    unit = b.DIV(x, b.SQRT(b.SUM(b.MUL(x, x), [1], keep_dims=True)))
    result = b.quantized(unit, mode)
    for xnnpack in (True, False):
        assert (np.abs(run_real(result.model, b.samples, xnnpack=xnnpack)["y0"]) <= 1).all()


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_the_logarithm_of_a_power_is_taken_in_float(mode):
    b = Net()
    waves = b.given(b.normal(256, 32) * np.geomspace(1, 0.03, 256, dtype=F32)[:, None])
    real, imaginary = (b.FULLY_CONNECTED(waves, b.normal(32, 32), None) for _ in range(2))
    power = b.ADD(b.MUL(real, real), b.MUL(imaginary, imaginary))
    assert b.quantized(b.LOG(power), mode).sqnr() > (35 if mode == "int16x8" else 14)
