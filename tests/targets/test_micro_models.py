"""Models of the kinds that microcontrollers run, against TensorFlow and in the printed arena."""

import functools

import numpy as np
import pytest

from converter import convert
from tests.differential.comparison import sqnr
from tests.differential.draw import tf
from tests.differential.isolation import run_isolated
from tests.differential.runtimes import on_micro
from tests.support.models import save

pytestmark = pytest.mark.tensorflow
rng = np.random.default_rng(0)


def floats(*shape, size=1.0):
    return np.float32(rng.uniform(-size, size, shape))


@pytest.fixture
def on_device(tmp_path, out):
    """Calibrates on all samples but the last, and gives the report and the SQNR on that one."""
    pytest.importorskip("tflite_micro")

    def run(function, samples, **options):
        spec = tf.TensorSpec(samples[0].shape, name="x")
        want = save(tmp_path / "model", function, spec)(tf.constant(samples[-1])).numpy()
        if "quantize" in options:
            options["calibration"] = lambda: [{"x": x} for x in samples[:-1]]
        report = convert(tmp_path / "model", out, target="micro", **options)
        micro = {"Micro": functools.partial(on_micro, report.arena.size_bytes)}
        (results,) = run_isolated(micro, out, [{"x": samples[-1]}])["Micro"]
        return report, sqnr([(results["output_0"], want)])

    return run


def test_a_recurrent_layer_stays_a_loop_and_holds_no_floats(on_device):
    weights = floats(24, 16, size=0.3)

    def layer(x):
        def step(state, row):
            return tf.tanh(tf.concat([state, row], 1) @ weights)

        return tf.scan(step, x, tf.zeros([1, 16]))

    options = {"quantize": "int8", "input_type": "int8", "output_type": "int8"}
    report, decibels = on_device(layer, floats(5, 40, 1, 8), **options)
    assert report.ops["WHILE"] == report.ops["TANH"] == 1
    assert "DEQUANTIZE" not in report.ops
    assert decibels > 25


def test_a_loop_whose_shapes_change_is_unrolled(on_device):
    def doubled(x):
        return tf.while_loop(
            lambda i, _: i < 3,
            lambda i, y: (i + 1, tf.concat([y, y * 2], 0)),
            (0, x),
            (tf.TensorShape([]), tf.TensorShape([None])),
        )[1]

    report, decibels = on_device(doubled, floats(1, 2))
    assert "WHILE" not in report.ops
    assert decibels > 120


def with_signal_module(x):
    mel = tf.signal.linear_to_mel_weight_matrix(20, 257, 16000, 20, 4000)
    energies = tf.abs(tf.signal.stft(x, 480, 320)) @ mel
    return tf.signal.mfccs_from_log_mel_spectrograms(tf.math.log(energies + 1e-6))[..., :13]


def with_audio_ops(x):
    power = tf.raw_ops.AudioSpectrogram(
        input=tf.transpose(x), window_size=480, stride=320, magnitude_squared=True
    )
    return tf.raw_ops.Mfcc(spectrogram=power, sample_rate=16000)


@pytest.mark.parametrize("front_end", [with_signal_module, with_audio_ops])
def test_a_keyword_spotter_converts_whole(on_device, front_end):
    """A loud tone over faint noise, which 8 bits ahead of the logarithm would lose."""
    tones = np.sin(np.outer(rng.uniform(0.1, 1, 9), np.arange(4000)))[:, None]
    samples, weights = np.float32(0.7 * tones + floats(9, 1, 4000, size=1e-3)), floats(13, 12)
    report, decibels = on_device(lambda x: front_end(x) @ weights, samples, quantize="int8")
    assert decibels > 25
    assert report.size_bytes < 80_000


@pytest.mark.parametrize("lengths", [(1, 8), (1, 64), (4, 128), (1, 1024)])
def test_a_fourier_transform_needs_no_kernel(on_device, lengths):
    def parts(x):
        spectrum = tf.signal.rfft2d(x, lengths)
        return tf.stack([tf.math.real(spectrum), tf.math.imag(spectrum)])

    assert on_device(parts, floats(1, 2, 3, 100))[1] > 110


def test_a_softmax_of_many_classes_that_are_about_as_likely(on_device):
    decided = floats(1, 1000) + 12 * (np.arange(1000) == 7).astype(np.float32)
    samples = [decided, floats(1, 1000, size=0.3)]
    assert on_device(tf.nn.softmax, samples, quantize="int8")[1] > 20


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_a_softmax_of_logits_that_hardly_differ(on_device, name):
    samples = [floats(2, 4, size=1e-7) for _ in range(4)]
    assert on_device(getattr(tf.nn, name), samples, quantize="int8")[1] > 30
