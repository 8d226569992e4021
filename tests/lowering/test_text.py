"""What the differential cases cannot show of text: refusals, failed calls and the file's form."""

import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT

import converter
from tests.differential.draw import tf
from tests.differential.runtimes import on_compiled_model
from tests.support.models import ROOT, save, saved_model

needs_tensorflow = pytest.mark.tensorflow


def as_bytes(*strings):
    return np.array(strings, "S")[:, None].view(np.uint8)


@pytest.fixture
def converted(tmp_path, out):
    def convert(function, shape=(None,), dtype="string", tracked=None, **options):
        save(tmp_path / "model", function, tf.TensorSpec(shape, dtype, "x"), **tracked or {})
        return converter.convert(tmp_path / "model", out, **{"text_as_bytes": True} | options)

    return convert


def answer(path, x, runtime=LiteRT):
    return runtime(model_path=str(path)).get_signature_runner()(x=x)["output_0"]


@needs_tensorflow
@pytest.mark.parametrize(
    ("pattern", "reason"),
    [(r"a\Bb", "inside of characters"), ("(a*)*b", "may be empty"), (".{15}a", "1000 states")],
)
def test_a_pattern_that_does_not_convert_is_named(converted, pattern, reason):
    with pytest.raises(converter.ConverterError, match=reason) as caught:
        converted(lambda x: tf.strings.regex_replace(x, pattern, ""))
    assert pattern in caught.value.cause
    assert caught.value.op == "StaticRegexReplace"


@needs_tensorflow
def test_a_count_of_ten_digits_is_plain_text(converted, out):
    def matches(x):
        return tf.strings.regex_full_match(x, "a{1,3000000000}")

    converted(matches)
    texts = ["a", "a{1,3000000000}"]
    assert (
        answer(out, as_bytes(*texts)).tolist() == matches(texts).numpy().tolist() == [False, True]
    )


@needs_tensorflow
@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_a_string_that_is_no_number_fails_the_call(converted, out, dtype):
    converted(lambda x: tf.strings.to_number(x, dtype))
    for runtime in (LiteRT, converter.Interpreter):
        assert answer(out, as_bytes("12", "-3"), runtime).tolist() == [12, -3]
        for wrong in ("", "1x", "--1", "1 2"):
            with pytest.raises((RuntimeError, converter.ConverterError)):
                answer(out, as_bytes("12", wrong), runtime)


@needs_tensorflow
def test_only_the_zeros_at_the_end_are_padding(converted, out):
    converted(tf.strings.length)
    assert answer(out, np.uint8([[0, 7, 0, 0], [7, 0, 0, 7], [0] * 4])).tolist() == [2, 4, 0]
    assert answer(out, np.zeros((2, 0), np.uint8)).tolist() == [0, 0]


@needs_tensorflow
@pytest.mark.parametrize(("shape", "sizes"), [((), [-1]), ((None,), [4, -1])])
def test_the_axis_of_bytes_is_not_the_batch(converted, out, shape, sizes):
    converted(tf.strings.length, shape, batch_size=4)
    assert LiteRT(model_path=str(out)).get_input_details()[0]["shape_signature"].tolist() == sizes


@needs_tensorflow
def test_a_pinned_model_runs_with_buffers_that_are_made_ahead(converted, out):
    converted(
        lambda x: tf.strings.length(tf.strings.split(x)).to_tensor(shape=[2, 3]),
        input_shape={"x": (2, 8)},
    )
    calls = [{"x": as_bytes("a bc def", "")}, {"x": as_bytes("abcdefgh", "a b c d")}]
    results = [each["output_0"].tolist() for each in on_compiled_model(out, calls)]
    assert results == [[[1, 2, 3], [0, 0, 0]], [[8, 0, 0], [1, 1, 1]]]


@needs_tensorflow
def test_every_word_of_a_large_vocabulary_is_found(converted, out):
    words = [f"w{number * 7919:x}" for number in range(100_000)]
    pairs = tf.lookup.KeyValueTensorInitializer(words, np.arange(len(words)))
    table = tf.lookup.StaticHashTable(pairs, -1)
    converted(lambda x: table.lookup(x), tracked={"table": table})
    found = answer(out, as_bytes(*words, *(f"{word}!" for word in words)))
    assert found.tolist() == [*range(len(words)), *[-1] * len(words)]


@needs_tensorflow
@pytest.mark.parametrize(
    ("finish", "foreign"),
    [
        (lambda names: tf.strings.to_hash_bucket_fast(names, 5), []),
        (lambda names: names + "!", ["FlexAdd", "FlexAsString"]),
    ],
)
def test_flex_takes_only_the_strings_that_leave_the_model(converted, finish, foreign):
    options = {"text_as_bytes": False, "allow_flex": True}
    report = converted(lambda x: finish(tf.as_string(x)), dtype="int64", **options)
    assert sorted(report.custom_ops) == foreign


@needs_tensorflow
def test_an_op_that_needs_real_strings_is_named(converted):
    with pytest.raises(converter.ConverterError, match="leaves only their bytes") as caught:
        converted(lambda x: tf.io.decode_compressed(x), allow_flex=True)
    assert caught.value.op == "FlexDecodeCompressed"


def test_a_flatbuffer_with_strings_is_refused_the_flag(tmp_path, out):
    converter.convert(saved_model("vocabulary"), tmp_path / "strings.tflite")
    with pytest.raises(converter.ConverterError, match="cannot be turned into bytes"):
        converter.convert(tmp_path / "strings.tflite", out, text_as_bytes=True)


def test_a_model_without_text_does_not_load_its_code(out):
    script = "import sys, converter; converter.convert(*sys.argv[1:]); print(*sys.modules)"
    words = [sys.executable, "-c", script, saved_model("mlp"), out]
    assert "compose.text" not in subprocess.check_output(words, cwd=ROOT, text=True)
