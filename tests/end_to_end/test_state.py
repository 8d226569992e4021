"""--state. TensorFlow, which is handed its own state back, gives the answers."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT

import converter
from converter.ir.types import F32
from tests.support.small_programs import file_of, program_of

RUNTIMES = pytest.mark.parametrize("runtime", [LiteRT, converter.Interpreter])


def floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(F32)


@pytest.fixture
def summing(tmp_path):
    """y0 is `total + x`, and y1 twice the old total."""

    def write(rows=1):
        shape = (F32, [rows, 2])
        program = program_of(
            lambda b, x, total: [b.ADD(total, x), b.MUL(total, 2)], x=shape, total=shape
        )
        (tmp_path / "sum.tflite").write_bytes(file_of(program))
        return tmp_path / "sum.tflite"

    return write


@RUNTIMES
def test_state_starts_as_zeros_and_is_reset(runtime, summing, out):
    converter.convert(summing(), out, state="total=y0", validate=True)
    interpreter, x = runtime(model_path=str(out)), np.float32([[1, 2]])
    assert interpreter.get_signature_list() == {
        "reset_state": {"inputs": [], "outputs": []},
        "serving_default": {"inputs": ["x"], "outputs": ["y1"]},
    }
    step = interpreter.get_signature_runner("serving_default")
    assert [step(x=x)["y1"].tolist() for _ in range(3)] == [[[0, 0]], [[2, 4]], [[4, 8]]]
    interpreter.get_signature_runner("reset_state")()
    assert step(x=x)["y1"].tolist() == [[0, 0]]


def test_state_on_micro(summing, out):
    pytest.importorskip("tflite_micro")
    report = converter.convert(summing(-1), out, state={"total": "y0"}, target="micro")
    assert [each.key for each in report.signatures] == ["serving_default"]
    assert not report.warnings
    assert converter.validate(out, summing(-1), state="total=y0", runtime="micro", batch_size=1)


@pytest.mark.parametrize(
    ("state", "words"), [("totl=y0", "inputs are: total, x"), ("total", "outputs are: y0, y1")]
)
def test_a_wrong_name_is_refused(state, words, summing, out):
    with pytest.raises(converter.ConverterError, match=words):
        converter.convert(summing(), out, state=state)


def test_a_state_that_would_stay_empty_gets_a_warning(summing, out):
    assert "--batch-size" in converter.convert(summing(-1), out, state="total=y0").warnings[0]


HEADS, WIDTH = 2, 4


def attention(form):
    """A step of attention over a cache, with the shapes of its caches."""
    import tensorflow as tf

    weights = [tf.constant(floats(8, HEADS * WIDTH, seed=at)) for at in range(3)]

    def step(x, **past):
        q, k, v = (tf.reshape(x @ w, [1, -1, HEADS, WIDTH]) for w in weights)
        if form == "time first":
            k, v = (
                tf.concat([past[n], new], 1) if past else new for n, new in (("k", k), ("v", v))
            )
            scores = tf.einsum("bqhd,bkhd->bhqk", q, k)
            y = tf.einsum("bkhd,bhqk->bqhd", v, tf.nn.softmax(scores))
            return {"y": y + tf.cast(tf.shape(k)[1], tf.float32), "k": k, "v": v}
        q, k, v = (tf.transpose(each, [0, 2, 1, 3]) for each in (q, k, v))
        if past:
            k, v = tf.concat([past["kv"][0], k], 2), tf.concat([past["kv"][1], v], 2)
        y = tf.nn.softmax(tf.matmul(q, k, transpose_b=True)) @ v
        return {"y": y + tf.reduce_max(v) if form == "read whole" else y, "kv": tf.stack([k, v])}

    if form == "time first":
        return step, {name: [1, None, HEADS, WIDTH] for name in "kv"}
    return step, {"kv": [2, 1, HEADS, None, WIDTH]}


def save_attention(form, folder):
    import tensorflow as tf

    step, shapes = attention(form)
    function, x = tf.function(step, autograph=False), tf.TensorSpec([1, None, 8], name="x")
    past = {name: tf.TensorSpec(shape, name=name) for name, shape in shapes.items()}
    signatures = {
        "prefill": function.get_concrete_function(x),
        "decode": function.get_concrete_function(x, **past),
    }
    tf.saved_model.save(tf.Module(), str(folder), signatures)
    return step, shapes


@pytest.mark.tensorflow
@pytest.mark.parametrize("form", ["stacked", "time first", "read whole"])
def test_a_cache_gives_tensorflows_answers_as_it_grows(form, tmp_path, out):
    step, shapes = save_attention(form, tmp_path / "model")
    report = converter.convert(tmp_path / "model", out, state=list(shapes), validate=True)
    assert ("IF" in report.ops) or form == "read whole"
    empty = {name: np.zeros([n or 0 for n in shape], F32) for name, shape in shapes.items()}
    script = [("decode", 1)] * 35 + [("prefill", 40), *[("decode", n) for n in (1, 3, 31, 1, 1)]]
    script += [("reset_state", 0), ("decode", 2), ("prefill", 3), ("decode", 1)]
    for runtime in (LiteRT, converter.Interpreter):
        interpreter, past = runtime(model_path=str(out)), empty
        runners = {key: interpreter.get_signature_runner(key) for key, _ in dict(script).items()}
        for at, (key, length) in enumerate(script):
            if key == "reset_state":
                runners[key]()
                past = empty
                continue
            x = floats(1, length, 8, seed=at)
            past = step(x, **(past if key == "decode" else {}))
            np.testing.assert_allclose(runners[key](x=x)["y"], past.pop("y"), 1e-4, 1e-4)


@pytest.mark.tensorflow
@pytest.mark.parametrize("mode", ["dynamic", "int8"])
def test_a_model_with_state_is_quantized(mode, tmp_path, out):
    _, shapes = save_attention("stacked", tmp_path / "model")
    samples = [{"x": floats(1, 4, 8, seed=at) / 4} for at in range(20)]
    options = {"quantize": mode, "calibration": lambda: samples, "validate": True}
    assert converter.convert(tmp_path / "model", out, state=list(shapes), **options).validation.ok


def test_calibration_sees_the_state_that_earlier_samples_left(tmp_path, out):
    shape = (F32, [1, 8])
    program = program_of(
        lambda b, x, h: [b.TANH(h), b.TANH(b.ADD(b.MUL(h, 0.5), x))], x=shape, h=shape
    )
    (tmp_path / "cell.tflite").write_bytes(file_of(program))
    samples = [{"x": floats(1, 8, seed=at)} for at in range(20)]
    options = {"quantize": "int8", "calibration": lambda: samples, "all_integer": True}
    converter.convert(tmp_path / "cell.tflite", out, state="h=y1", **options)
    step, h = LiteRT(model_path=str(out)).get_signature_runner("serving_default"), 0
    for sample in samples:
        np.testing.assert_allclose(step(**sample)["y0"], np.tanh(h), atol=0.05)
        h = np.tanh(h / 2 + sample["x"])


def test_samples_that_fit_only_reset_state_are_refused(summing, out):
    options = {"quantize": "int8", "calibration": lambda: [{"x": floats(1, 3)}]}
    with pytest.raises(converter.ConverterError, match=r"float32\[1,2\]"):
        converter.convert(summing(), out, state="total=y0", **options)


@pytest.mark.tensorflow
def test_a_cache_that_a_branch_trims_before_it_is_multiplied(tmp_path, out):
    import tensorflow as tf

    module = tf.Module()
    module.cache = tf.Variable(np.zeros((1, 0, 8), F32), shape=[1, None, 8])

    def step(x):
        keys = tf.concat([module.cache, x], 1)
        module.cache.assign(keys)
        trim = lambda: tf.reduce_max(module.cache.assign(module.cache[:, -4:]))  # noqa: E731
        query = x * tf.cond(tf.shape(keys)[1] > 50, trim, lambda: 1.0)
        return {"y": tf.nn.softmax(tf.matmul(query, keys, transpose_b=True)) @ keys}

    function = tf.function(step, autograph=False)
    traced = function.get_concrete_function(tf.TensorSpec([1, None, 8], name="x"))
    tf.saved_model.save(module, str(tmp_path / "model"), traced)
    converter.convert(tmp_path / "model", out)
    run = LiteRT(model_path=str(out)).get_signature_runner()
    for x in (floats(1, rows, 8, seed=rows) for rows in (40, 1, 20, 2)):
        np.testing.assert_allclose(run(x=x)["y"], function(x)["y"], 1e-4, 1e-4)


def test_an_order_leaves_the_state_out(summing, out):
    report = converter.convert(summing(), out, state="total=y0", input_order="x", output_order="y1")
    assert [x.name for each in report.signatures for x in each.inputs] == ["x"]


def test_a_recording_holds_the_resets(summing, tmp_path, out):
    converter.convert(summing(), out, state="total=y0")
    recorded = converter.validate(out, summing(), state="total=y0", record=tmp_path / "calls.npz")
    replayed = converter.validate(out, against=tmp_path / "calls.npz")
    assert replayed.ok
    assert replayed.calls == recorded.calls


def test_a_tied_head_beside_a_cache_computes_in_integers(tmp_path, out):
    def step(b, ids, past):
        table = b.const(floats(300, 32))
        rows = b.concat([past, b.GATHER(table, ids)], 0)
        return [rows, b.FULLY_CONNECTED(b.SUM(rows, [0], keep_dims=True), table, None)]

    program = program_of(step, ids=(np.int32, [1]), past=(F32, [-1, 32]))
    (path := tmp_path / "decoder.tflite").write_bytes(file_of(program))
    assert "DEQUANTIZE" not in converter.convert(path, out, quantize="dynamic", state="past=y0").ops
