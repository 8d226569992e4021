"""The bytes of jax.export as a model: its names, shapes and platforms, and the other commands."""

import json
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT

import converter
from tests.support.models import ROOT, node, saved_model, write_graph


def call(path, **inputs):
    return LiteRT(model_path=str(path)).get_signature_runner()(**inputs)


def test_leaves_are_named_by_their_keys(file_of, out):
    converter.convert(file_of("trees"), out)
    image, one = np.arange(8, dtype=np.float32).reshape(2, 4), np.ones((), np.float32)
    inputs = {"image": image, "shift": -3 * image, "state_0": one, "state_1": one * 2}
    got = call(out, **inputs, unused=one, scale=one * 2)
    assert {key: x.tolist() for key, x in got.items()} == {
        "logits": (-image).tolist(),
        "best": [0, 0],
        "state_0": 2,
        "state_1": 1,
    }


def test_pinning_a_symbol_in_one_input_pins_it_in_all(file_of, out):
    converter.convert(file_of("trees"), out, input_shape={"shift": [3, 4]})
    inputs = LiteRT(model_path=str(out)).get_signature_runner().get_input_details()
    assert inputs["image"]["shape_signature"].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("trees", {"input_shape": {"shift": [3, 4], "image": [2, 4]}}, "cannot make it"),
        ("even", {"input_shape": {"x": [5]}}, "do not fit the export"),
        ("even", {"input_shape": {"y": [4]}}, "Choose from: x"),
        ("even", {"signature": "encode"}, "has only serving_default"),
    ],
)
def test_a_request_that_does_not_fit_is_refused(name, options, words, file_of, out):
    with pytest.raises(converter.ConverterError, match=words):
        converter.convert(file_of(name), out, **options)


def test_the_branch_for_the_cpu_is_taken(file_of, out):
    assert converter.convert(file_of("platforms"), out).ops == {"SIN": 1}


def test_a_key_is_two_words(file_of, out):
    converter.convert(file_of("keyed"), out)
    got = call(out, key=np.array([0, 0], np.uint32))
    # jax.random.bits(jax.random.key(0), (2,))
    assert got["output_0"].tolist() == [4070199207, 4202968722]


def test_inspect_describes_an_export(file_of):
    command = [sys.executable, "-m", "converter", "inspect", file_of("dense"), "--json"]
    described = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert described["kind"] == "jax_export"
    assert described["ops"]["dot_general"] == described["ops"]["sine"] == 1


@pytest.mark.parametrize("target", ["gpu", "micro"])
def test_an_export_converts_for_other_targets(target, file_of, out):
    ops = converter.convert(file_of("dense"), out, target=target, batch_size=1).ops
    assert ops == {"FULLY_CONNECTED": 1, "SIN": 1}


@pytest.mark.jax
@pytest.mark.parametrize("name", ["even", "keyed", "dense"])
def test_jax_is_the_reference(name, file_of, out):
    converter.convert(file_of(name), out)
    report = converter.validate(out, file_of(name))
    assert (report.verdict, report.reference) == ("passed", "jax")


def test_jax_is_not_given_an_unknown_custom_call(file_of, out):
    converter.convert(file_of("platforms"), out)
    report = converter.validate(out, file_of("foreign_call"), against="jax")
    assert "my_kernel could run code" in str(report)


@pytest.mark.tensorflow
@pytest.mark.parametrize("name", ["flax_encoder", "keras_on_jax"])
def test_tensorflow_is_the_reference_of_a_saved_model(name, out):
    converter.convert(saved_model(name), out)
    assert converter.validate(out, saved_model(name), against="tensorflow").verdict == "passed"


def test_a_sharding_annotation_around_a_module_changes_nothing(tmp_path, out):
    model = write_graph(tmp_path, node("split", "XlaSharding", "x"), node("y", "Neg", "split"))
    converter.convert(model, out)
    assert call(out, x=np.array([1, -2], np.float32))["y"].tolist() == [-1, 2]


def test_other_models_import_none_of_this(out):
    code = "import sys, converter; converter.convert(*sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, saved_model("mlp"), out]
    assert b"stablehlo" not in subprocess.check_output(command, cwd=ROOT)
