"""Text models through the commands, which take and show ordinary strings."""

import json

import numpy as np
import pytest

import converter
from converter.cli.main import execute
from converter.samples import random_calls
from converter.tflite.reader import read
from tests.support.models import assert_answers, save

pytestmark = pytest.mark.tensorflow

WORDS = ["zebra", "quokka", "émeu", "ibis"]
LINES = np.array(["A zebra, an ÉMEU and an émeu!", "", "ibis " * 20, "Quokka?"])


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    """Its folder, and TensorFlow's answers for the lines."""
    import keras
    import tensorflow as tf

    vectorize, random = keras.layers.TextVectorization(vocabulary=WORDS), np.random.default_rng(0)
    table = tf.constant(random.normal(size=(6, 512)), tf.float32)
    weights = tf.constant(random.normal(size=(512, 3)) / 20, tf.float32)

    def tag(text):
        ids, buckets = vectorize(text), tf.strings.to_hash_bucket(text, 2**40 + 1)
        scores = tf.reduce_sum(tf.gather(table, ids), 1) @ weights
        shout = tf.strings.upper(tf.strings.strip(text), "utf-8")
        return {"ids": ids, "buckets": buckets, "scores": scores, "shout": shout}

    folder = tmp_path_factory.mktemp("tagger")
    function = save(
        folder,
        tag,
        tf.TensorSpec([None], tf.string, "text"),
        table=vectorize._lookup_layer.lookup_table,
    )
    return folder, {key: x.numpy() for key, x in function(tf.constant(LINES)).items()}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("lines.npy", LINES)
    return lambda *words: (execute(list(map(str, words))), *capsys.readouterr())


def as_bytes(strings):
    return strings.astype("S")[..., None].view(np.uint8)


def test_an_app_passes_padded_bytes(tagger, tmp_path):
    folder, answers = tagger
    converter.convert(folder, tmp_path / "m.tflite", text_as_bytes=True)
    inputs = {"text": as_bytes(np.char.encode(LINES, "utf-8"))}
    outputs = answers | {"shout": as_bytes(answers["shout"])}
    assert_answers(tmp_path / "m.tflite", [("serving_default", inputs, outputs)])


def test_the_refusal_names_the_flag(tagger, command):
    status, _, error = command("--saved-model", tagger[0], "--out", "m.tflite")
    assert status == 1
    assert "--text-as-bytes" in error


@pytest.mark.parametrize("pinned", [[], ["--input-shape", "text=-1,128"], ["--batch-size", "1"]])
def test_run_takes_and_stores_strings(tagger, command, pinned):
    folder, answers = tagger
    assert command("--saved-model", folder, "--out", "m.tflite", "--text-as-bytes", *pinned)[0] == 0
    status, printed, _ = command("run", "m.tflite", "--inputs", "lines.npy", "--out", "y.npz")
    assert status == 0
    assert "'QUOKKA?'" in printed
    assert np.load("y.npz")["shout"].tolist() == answers["shout"].tolist()
    assert np.load("y.npz")["buckets"].tolist() == answers["buckets"].tolist()


def test_a_string_that_is_too_long_is_not_cut_short(tagger, command):
    converter.convert(tagger[0], "m.tflite", text_as_bytes=True, input_shape={"text": (-1, 40)})
    status, _, error = command("run", "m.tflite", "--inputs", "lines.npy")
    assert status == 1
    assert "40 bytes at most, but one has 100" in error


@pytest.mark.parametrize(
    ("against", "inputs"), [("tensorflow", []), ("unoptimized", ["--inputs", "lines.npy"])]
)
def test_validate_learns_of_the_flag_from_the_file(tagger, command, inputs, against):
    converter.convert(tagger[0], "m.tflite", text_as_bytes=True)
    flags = ["--saved-model", tagger[0], "--against", against, "--json", *inputs]
    status, printed, _ = command("validate", "m.tflite", *flags)
    assert status == 0
    assert {each["status"] for each in json.loads(printed)["outputs"]} == {"passed"}


def test_made_up_text_has_words_of_the_vocabulary(tagger, tmp_path):
    converter.convert(tagger[0], tmp_path / "m.tflite", text_as_bytes=True)
    calls = random_calls(read(tmp_path / "m.tflite").program.signatures[0])
    assert any(word.encode() in call["text"].tobytes() for call in calls for word in WORDS)


def test_a_file_that_is_converted_again_still_takes_text(tagger, command):
    converter.convert(tagger[0], "m.tflite", text_as_bytes=True)
    converter.convert("m.tflite", "again.tflite", validate=True)
    assert "'QUOKKA?'" in command("run", "again.tflite", "--inputs", "lines.npy")[1]


@pytest.mark.parametrize("mode", ["int8", "dynamic"])
def test_quantizing_keeps_ids_and_hashes_exact(tagger, command, mode):
    folder, answers = tagger
    options = {"quantize": mode, "calibration": "lines.npy", "validate": True}
    converter.convert(folder, "m.tflite", text_as_bytes=True, **options)
    assert (
        command(
            "run", "m.tflite", "--inputs", "lines.npy", "--out", "y.npz", "--runtime", "litert"
        )[0]
        == 0
    )
    got = np.load("y.npz")
    for key in ("ids", "buckets", "shout"):
        assert got[key].tolist() == answers[key].tolist()
    error = np.abs(got["scores"] - answers["scores"]).max()
    assert 0 < error < 0.05 * np.abs(answers["scores"]).max()
