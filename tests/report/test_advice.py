"""The first advice of a report, followed as a user would and measured on new inputs."""

import json
import shlex

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT

import converter
from converter.cli.convert import convert
from converter.cli.main import execute
from converter.cli.tflite_convert import translated
from converter.ir.types import F32
from converter.options import FLAGS, parse_options
from converter.report.command import flags_of
from tests.support.models import calls, saved_model
from tests.support.quantized import decibels
from tests.support.small_programs import program_of

ROWS, WIDTH = 32, 32


def matrices(count, *shape):
    draw = np.random.default_rng(count)
    return (draw.normal(size=(count, *shape)) * 1.5 / np.prod(shape[1:]) ** 0.5).astype(F32)


def deep(b, x):
    for weights in matrices(4, WIDTH, WIDTH):
        x = b.TANH(b.FULLY_CONNECTED(x, weights, None))
    return x


def convolutions(b, x):
    x = b.reshape(x, [1, 8, 16, 8])
    for weights in matrices(3, 8, 3, 3, 8):
        x = b.RELU(b.CONV_2D(x, weights, np.zeros(8, F32), padding="SAME", stride_h=1, stride_w=1))
    return b.FULLY_CONNECTED(b.reshape(x, [ROWS, WIDTH]), matrices(1, WIDTH, WIDTH)[0], None)


def attention(b, x):
    query, key, value = (b.FULLY_CONNECTED(x, each, None) for each in matrices(3, WIDTH, WIDTH))
    shares = b.SOFTMAX(b.BATCH_MATMUL(query, key, adj_y=True), beta=0.2)
    return b.BATCH_MATMUL(shares, value)


def logarithm(b, x):
    first, second = matrices(2, WIDTH, WIDTH)
    energy = b.SQUARE(b.FULLY_CONNECTED(x, first, None))
    return b.FULLY_CONNECTED(b.LOG(b.ADD(energy, 0.1)), second, None)


def drawn(count, seed):
    return np.random.default_rng(seed).uniform(-2, 2, (count, ROWS, WIDTH)).astype(F32)


def sqnr(reference, path, samples):
    runners = (LiteRT(model_path=str(x)).get_signature_runner() for x in (reference, path))
    return decibels(*(np.array([run(x=x)["y0"] for x in samples]) for run in runners))


@pytest.mark.parametrize("mode", ["int8", "weights-int4"])
@pytest.mark.parametrize("network", [deep, convolutions, attention, logarithm])
def test_the_first_advice_brings_its_gain(network, mode, stored, tmp_path, page, out, capsys):
    (folder := tmp_path / "the samples").mkdir()
    for number, sample in enumerate(drawn(48, 0)):
        np.save(folder / f"{number}.npy", sample)
    model = stored(program_of(network, x=(F32, [ROWS, WIDTH])))
    options = {"quantize": mode, "calibration": folder, "runtime": "bundled"}
    first, unseen = converter.convert(model, out, report=page, **options).advice[0], drawn(300, 1)
    assert first.helps and first.doubt_db < 1
    assert f"{first.gain_db:+.1f} dB" in page.read_text()
    before, command = sqnr(model, out, unseen), shlex.split(first.command)
    assert command[-2:] == ["--report", str(page)]
    assert execute([*command[1:-2], "--json"]) == 0
    (reported,) = json.loads(capsys.readouterr().out)["quantization"]["outputs"]
    assert reported["sqnr_db"] == first.sqnr_db
    assert sqnr(model, out, unseen) - before == pytest.approx(first.gain_db, abs=1)
    assert out.stat().st_size == first.size_bytes


def test_one_harmful_layer_is_named(stored, page, out):
    draw = np.random.default_rng(0)
    weights = draw.normal(size=(4, 32, 32)).astype(F32) / 6
    # Beside these, which meet zeros, the layer's other weights are rounded coarsely.
    weights[2, :, 0], weights[1, 0] = 30, 0

    def body(b, x):
        for number, matrix in enumerate(weights):
            x = b.TANH(b.FULLY_CONNECTED(x, matrix, None))
            x.producer.operands[0].producer.source = f"dense[{number}]"
        return x

    samples = [draw.normal(size=(4, 32)).astype(F32) for _ in range(4)]
    report = converter.convert(
        stored(program_of(body, x=(F32, [4, 32]))),
        out,
        quantize="weights-int8",
        calibration=lambda: samples,
        runtime="bundled",
        report=page,
    )
    gains = {advice.flags: advice.gain_db for advice in report.advice}
    assert gains["--keep-float 'dense[[]2]'"] > 10


def test_a_gain_that_one_call_makes_is_given_as_uncertain(stored, page, out):
    samples = list(drawn(48, 0))
    # It is held out, so int8 clips it. Whether that recurs, these samples cannot say.
    samples[3] = samples[3] * 30
    model = stored(program_of(deep, x=(F32, [ROWS, WIDTH])))
    options = {"quantize": "int8", "calibration": lambda: samples, "runtime": "bundled"}
    first = converter.convert(model, out, report=page, **options).advice[0]
    assert first.doubt_db > 2
    assert f"with a standard error of {first.doubt_db:.1f} dB" in page.read_text()


def test_an_accurate_model_gets_none(page, out):
    samples = [inputs for _, inputs, _ in calls("mlp")]
    options = {"quantize": "float16", "calibration": lambda: samples, "report": page}
    assert not converter.convert(saved_model("mlp"), out, **options).advice


def test_a_command_gives_the_options_that_it_was_spelled_from():
    given = {
        "signature": ["a b", "-c"],
        "tags": "serve,gpu",
        "input_shape": {"x": [-1, 3], "scalar": []},
        "state": {"h": "next h"},
        "input_order": "b,a",
        "runtime_version": "2.10",
        "quantize": "int8",
        "calibration": {"encode": "one.npz", None: "two"},
        "keep_float": ["*/head,*", "it's"],
        "min_sqnr": 20.5,
        "mean": [-1, 0.5, 2],
        "validate": True,
        "against": "calls.npz",
    }
    options = parse_options(given)
    flags = translated(convert.make_context("convert", list(flags_of(options))).params)
    assert parse_options({name: flags[name] for name in FLAGS}) == options
