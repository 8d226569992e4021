"""Quantization-aware models."""

import numpy as np
import pytest

from converter import ConverterError, convert
from converter.quantize.schemes.trained import has_trained_ranges
from tests.support.quantized import Net, run_real


def _rounded(b, x, low, high):
    return b.FAKE_QUANT(x, min=low, max=high, num_bits=8)


def _aware(b):
    # The largest weight is short of the 127th step, as after a last update.
    weights = (b.random.integers(-100, 101, (16, 32)) * 0.003).astype(np.float32)
    x = b.reshape(_rounded(b, b.input(64, 4, 8), -3.0, 3.1), [64, 32])
    return _rounded(b, b.FULLY_CONNECTED(x, weights, None), -2.0, 4.0)


@pytest.mark.parametrize("samples", [None, True])
def test_trained_ranges_and_weights_are_kept_exactly(samples):
    b = Net()
    output = _aware(b)
    assert has_trained_ranges(b.finish(output))
    result = b.quantized(output, samples=samples, input_type="int8", output_type="int8")
    assert [node.op for node in result.program.nodes] == ["RESHAPE", "FULLY_CONNECTED"]
    expected, actual = (run_real(m, b.samples)["y0"] for m in (result.float_model, result.model))
    assert np.mean(np.abs(expected - actual) > 1e-5) < 0.005


def test_a_tensor_without_a_range_is_named():
    b = Net()
    result = b.quantized(b.dense(_aware(b), 8, "untrained"), samples=None)
    assert [each.name for each in result.report.float_ops] == ["untrained"]
    assert "no range: untrained" in result.program.warnings[0]
    assert result.sqnr() > 40


def test_an_integer_output_needs_a_range():
    b = Net()
    with pytest.raises(ConverterError, match="output y0 cannot be int8"):
        b.quantized(b.dense(_aware(b), 8), samples=None, output_type="int8")


def test_ranges_carry_through_a_concatenation():
    b = Net()
    joined = b.concat([_aware(b), _rounded(b, b.input(64, 8), -5.0, 1.0)], 1)
    result = b.quantized(joined, samples=None, output_type="int8")
    assert not result.report.float_ops
    assert result.sqnr() > 35


@pytest.mark.tensorflow
@pytest.mark.parametrize("narrow_range", [True, False])
@pytest.mark.parametrize("version", ["V2", "V3"])
def test_quantize_and_dequantize_states_a_trained_range(tmp_path, version, narrow_range):
    import tensorflow as tf

    def ranged(x, bound):
        op = getattr(tf.raw_ops, f"QuantizeAndDequantize{version}")
        limits = {"input_min": -bound, "input_max": bound, "range_given": True, "num_bits": 8}
        return op(input=x, narrow_range=narrow_range, **limits)

    random = np.random.default_rng(0)
    x, weights = (random.uniform(-1, 1, (64, 64)).astype(np.float32) for _ in range(2))
    model = tf.function(lambda x0: {"y0": ranged(ranged(x0, 0.9) @ ranged(weights, 1.0), 5.0)})
    signature = model.get_concrete_function(tf.TensorSpec(x.shape, name="x0"))
    tf.saved_model.save(tf.Module(), tmp_path / "model", signatures=signature)
    report = convert(tmp_path / "model", tmp_path / "m.tflite", quantize="int8", input_type="int8")
    assert not report.quantization.float_ops
    actual = run_real((tmp_path / "m.tflite").read_bytes(), [x])["y0"]
    assert np.mean(np.abs(actual - model(x)["y0"]) > 1e-5) < 0.01
