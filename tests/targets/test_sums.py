"""Int8 sums and means whose results change size between calls."""

import numpy as np
import pytest

import converter
from converter.ir import Sym
from converter.options import Options
from converter.targets.size_sources import SizeSources
from tests.differential.isolation import run_isolated
from tests.differential.runtimes import on_builtin_kernels, on_bundled, on_xnnpack
from tests.support.models import calls, saved_model
from tests.support.pipeline import built
from tests.support.single_ops import Sketch
from tests.support.small_programs import file_of

RUNTIMES = {"XNNPACK": on_xnnpack, "builtin kernels": on_builtin_kernels, "bundled": on_bundled}


def check_int8(b, result, inputs, formula, path, all_integer=False):
    samples = [{"x0": x} for x in inputs]
    calibration = {"serving_default": lambda: samples}
    options = Options(quantize="int8", calibration=calibration, all_integer=all_integer)
    done = built(b.finish(result), options)
    path.write_bytes(file_of(done.program))
    answers = [formula(x) for x in inputs]
    slack = max(abs(y).max(initial=0) for y in answers) / 20
    for name, results in run_isolated(RUNTIMES, path, samples).items():
        assert isinstance(results, list), f"{name}: {results}"
        for got, answer in zip(results, answers, strict=True):
            np.testing.assert_allclose(got["y0"], answer, atol=slack, strict=True)
    return done.quantization


@pytest.mark.parametrize("op", ["MEAN", "SUM"])
def test_one_row_after_an_empty_batch(op, out):
    b = Sketch()
    x = b.draw((1, 2, 8192), low=-1, high=1)
    batch = b.given(x)
    batch.type = batch.type.with_shape([Sym(), 2, 8192])
    result, reduce = b.TANH(b.emit(op, b.TANH(batch), [1])), getattr(np, op.lower())
    report = check_int8(b, result, [x[:0], x], lambda x: np.tanh(reduce(np.tanh(x), 1)), out)
    assert not report.float_ops


@pytest.mark.parametrize("all_integer", [False, True])
def test_many_short_sequences_after_one_long_one(all_integer, out):
    b = Sketch()
    short, long, weights = (b.draw(each) for each in [(64, 2, 16), (1, 200, 16), (512, 16)])
    batch = b.given(short)
    batch.type = batch.type.with_shape([Sym(), Sym(), 16])
    result = b.MEAN(b.FULLY_CONNECTED(batch, weights, keep_num_dims=True), [1])
    inputs = [short, long, short]
    report = check_int8(b, result, inputs, lambda x: (x @ weights.T).mean(1), out, all_integer)
    assert bool(report.float_ops) != all_integer


def test_batches_that_meet_move_together():
    b = Sketch(shape=[2], dynamic=True)
    assert not SizeSources(b.finish(b.ADD(b.x(), b.x()))).untied
    b = Sketch(shape=[2], dynamic=True)
    assert SizeSources(b.finish([b.NEG(b.x()), b.NEG(b.x())])).untied


def test_a_network_with_a_dynamic_batch_pools_in_int8(out):
    samples = [inputs for _, inputs, _ in calls("convnet")]
    options = {"quantize": "int8", "calibration": lambda: samples}
    report = converter.convert(saved_model("convnet"), out, **options)
    assert "MEAN" in report.ops
    assert "CAST" not in report.ops
    assert not report.quantization.float_ops
