"""Wrong files that a careless measure would pass, and the runtime that has the last word."""

import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

import converter
from converter.accuracy.outputs import Accuracy
from converter.ir.types import F32
from converter.runtime import isolation
from tests.support.quantized import Net
from tests.support.small_programs import WEIGHTS, file_of, program_of

X = np.random.default_rng(1).normal(size=(40, 64)).astype(F32)
LOGITS = X @ WEIGHTS.T


@pytest.fixture
def validate(out, tmp_path):
    """Validates the file of `body` against answers that NumPy gave."""

    def run(body, expected, **options):
        out.write_bytes(file_of(program_of(body, x=(F32, [-1, 64]))))
        arrays = {"0/serving_default/in/x": X, "0/serving_default/out/y0": expected}
        np.savez(tmp_path / "r.npz", **arrays)
        return converter.validate(out, against=tmp_path / "r.npz", **options)

    return run


def layer(weights, bias):
    return lambda b, x: b.FULLY_CONNECTED(x, weights, np.zeros(len(weights), F32) + F32.type(bias))


@pytest.mark.parametrize("bound", [{}, {"min_sqnr": 40}], ids=str)
@pytest.mark.parametrize(
    "bias",
    [
        [-1e9, -1e9, *[0] * 8],
        [-1e4, -2e4, -3e4, *[0] * 7],
        [-1e4, -1.5e4, -2.2e4, *[0] * 7],
        [-1e4, -3e3, -700, -150, -40, *[0] * 5],
        [-900, -900, *[0] * 8],
        [1e9, -3e38, *[0] * 8],
        [*[-1e30] * 8, 0, 0],
        [-np.inf, *[0] * 9],
        [-3000] * 10,
        [3000] * 10,
    ],
    ids=str,
)
def test_other_weights_fail_behind_a_mask_or_an_offset(validate, bias, bound):
    expected = LOGITS + np.array(bias, F32)
    assert validate(layer(WEIGHTS, bias), expected, **bound).verdict == "passed"
    assert validate(layer(WEIGHTS * 1.02, bias), expected, **bound).verdict == "failed"


@pytest.mark.parametrize("bound", [{}, {"min_sqnr": 40}], ids=str)
def test_other_weights_fail_behind_a_mask_that_moves_and_fades(validate, bound):
    def masked(weights):
        def body(b, x):
            return b.ADD(layer(weights, 0)(b, x), b.MUL(b.RELU(b.slice(x, 1, 0, 10)), -1e4))

        return body

    expected = LOGITS - 1e4 * X[:, :10].clip(0)
    assert validate(masked(WEIGHTS), expected, **bound).verdict == "passed"
    assert validate(masked(WEIGHTS * 1.02), expected, **bound).verdict == "failed"


@pytest.mark.parametrize("bound", [{}, {"min_sqnr": 40}], ids=str)
@pytest.mark.parametrize(("large", "small"), [(100, 1), (1e6, 1), (1, 1e-4)])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_small_columns_count_beside_large_ones(validate, large, small, is_transposed, bound):
    def scaled(error):
        return WEIGHTS * F32.type([large] * 8 + [small * error] * 2)[:, None]

    def body(error):
        def compute(b, x):
            y = layer(scaled(error), 0)(b, x)
            return b.reshape(b.TRANSPOSE(y, [1, 0]), [1, 10, -1]) if is_transposed else y

        return compute

    expected = (X @ scaled(1).T).T[None] if is_transposed else X @ scaled(1).T
    assert validate(body(1), expected, **bound).verdict == "passed"
    assert validate(body(1.02), expected, **bound).verdict == "failed"


def test_columns_of_rounding_noise_do_not_count(validate):
    def body(b, x):
        return b.concat([x, b.SUB(b.DIV(b.MUL(x, 3.0), 3.0), x)], 1)

    assert validate(body, np.hstack([X, X * 7 / 7 - X])).verdict == "passed"


@pytest.mark.parametrize("width", [1, 10])
def test_other_weights_fail_behind_a_sigmoid_near_a_half(validate, width):
    def body(weights):
        return lambda b, x: b.LOGISTIC(layer(weights[:width] / 200, 0)(b, x))

    expected = 1 / (1 + np.exp(-LOGITS[:, :width] / 200))
    assert validate(body(WEIGHTS), expected, min_sqnr=22).verdict == "passed"
    assert validate(body(WEIGHTS[::-1]), expected, min_sqnr=22).verdict == "failed"


@pytest.mark.parametrize(
    ("spread", "sign", "verdict"),
    [(0.05, 1, "passed"), (0.05, -1, "failed"), (1e-3, 1, "incomplete"), (1e-3, -1, "incomplete")],
)
def test_a_sigmoid_that_its_own_rounding_hides_is_no_pass(out, tmp_path, spread, sign, verdict):
    b = Net()
    result = b.quantized(b.LOGISTIC(b.MUL(b.given(X), sign * spread)), all_integer=True)
    out.write_bytes(result.model)
    key = result.program.signatures[0].key
    arrays = {f"0/{key}/in/x0": X, f"0/{key}/out/y0": 1 / (1 + np.exp(-X * spread))}
    np.savez(tmp_path / "r.npz", **arrays)
    assert converter.validate(out, against=tmp_path / "r.npz").verdict == verdict


def test_a_lost_mask_fails(validate):
    masked = LOGITS + np.array([-1e9, *[0] * 9], F32)
    assert not validate(layer(WEIGHTS, 0), masked, min_sqnr=20)


def test_large_values_are_no_mask(validate):
    report = validate(layer(WEIGHTS * 1e6, 0), LOGITS * F32.type(1e6))
    assert report.verdict == "passed"
    assert report.outputs[0].sqnr_db > 100


def test_an_offset_of_each_row_of_logits_changes_no_figure():
    random = np.random.default_rng(0)
    logits, noise = random.normal(size=(2, 50, 1000))
    for offsets in (0, -30, random.uniform(-100, 100, (50, 1))):
        accuracy = Accuracy(has_classes=True)
        accuracy.add(logits + offsets, logits + offsets + noise / 10)
        assert accuracy.sqnr_db == pytest.approx(20, abs=0.1)


def test_comparing_no_values_is_no_pass(validate):
    report = validate(lambda b, x: b.WHERE(b.GREATER(x, 50)), np.zeros((0, 2), np.int64))
    assert (report.verdict, report.outputs[0].status) == ("incomplete", "skipped")
    assert "give other --inputs" in report.warnings[0]


def test_comparing_only_zeros_is_no_pass(validate):
    report = validate(lambda b, x: b.RELU(b.SUB(x, 50)), np.zeros_like(X))
    assert report.verdict == "incomplete"
    assert "only zeros" in report.warnings[0]


def test_a_top_class_that_mostly_differs_fails_at_any_sqnr(validate):
    def softmax(logits):
        return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)

    def body(b, x):
        return b.SOFTMAX(layer(WEIGHTS[::-1] / 1000, 0)(b, x), beta=1.0)

    (output,) = validate(body, softmax(LOGITS / 1000), min_sqnr=-10).outputs
    assert (output.status, output.top_class_agreement) == ("failed", 0)
    assert output.sqnr_db > -10
    assert validate(body, softmax(LOGITS / 1000), min_sqnr=-10, min_agreement=0).ok


def test_an_embedding_gets_a_cosine_similarity(validate):
    other = np.tanh(X) + 0.5
    (output,) = validate(lambda b, x: b.TANH(x), other, min_sqnr=0).outputs
    cosines = [
        np.dot(a, b) / np.sqrt(a @ a * (b @ b)) for a, b in zip(other, np.tanh(X), strict=True)
    ]
    assert output.cosine_similarity == pytest.approx(np.mean(cosines), abs=1e-4)
    assert output.top_class_agreement is None


def test_litert_is_the_default_and_its_absence_is_told(converted, monkeypatch):
    model = converted("v1_text", validate=True, against="unoptimized")
    assert model.report.validation.runtime == model.validate().runtime == "litert"
    assert "Only the bundled" not in str(model.validate())
    chosen = converted("v1_text", validate=True, against="unoptimized", runtime="bundled")
    assert chosen.report.validation.runtime == "bundled"
    monkeypatch.setattr(isolation, "find_spec", lambda name: None)
    assert "Only the bundled interpreter ran" in str(model.validate())


def test_a_crash_of_the_runtime_is_a_failed_validation(converted):
    def samples():
        yield [np.zeros((1, 16, 16, 3))]
        for child in psutil.Process().children():
            if child.status() != "zombie" and isolation.__name__ in child.cmdline():
                child.send_signal(signal.SIGKILL)
        yield [np.ones((1, 16, 16, 3))]

    model = converted("convnet")
    report = model.validate(inputs=samples)
    assert report.verdict == "failed"
    assert "crashes the litert runtime, whose process died with signal 9" in str(report)
    assert model.validate().verdict == "passed"


def test_validating_on_threads_leaves_stdout_alone(converted):
    model = converted("v1_text")
    script = """
import sys, converter
from concurrent.futures import ThreadPoolExecutor
sys.modules["tensorflow"] = None
with ThreadPoolExecutor(3) as pool:
    for report in pool.map(lambda _: converter.validate(*sys.argv[1:]), range(20)):
        print(report.verdict, flush=True)
"""
    words = [sys.executable, "-c", script, model.path, model.saved_model]
    assert subprocess.check_output(words, text=True).split() == ["passed"] * 20
