"""Cutting the graph, and the cuts that refusals suggest."""

import shlex

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT

import converter
from converter.cli.main import execute
from tests.support.models import assert_answers, calls, save, saved_model


def test_two_halves_that_meet_inside_a_function_give_the_whole_answer(out):
    [_, (key, inputs, outputs)] = calls("mlp")
    converter.convert(saved_model("mlp"), out, output_tensor="hidden=dense/Relu:0")
    middle = LiteRT(model_path=str(out)).get_signature_runner(key)(**inputs)
    assert middle["hidden"].shape == (5, 32)
    report = converter.convert(saved_model("mlp"), out, input_tensor="hidden=functional/dense/Relu")
    assert [(x.name, x.shape) for x in report.signatures[0].inputs] == [("hidden", [-1, 32])]
    assert_answers(out, [(key, middle, outputs)])


def test_an_input_that_no_output_needs_is_refused(out):
    with pytest.raises(converter.ConverterError, match="no output depends on Tanh"):
        converter.convert(saved_model("mlp"), out, input_tensor="Tanh", output_tensor="Relu")


@pytest.mark.tensorflow
def test_a_suggested_cut_drops_parsing_and_formatting(tmp_path, out):
    import tensorflow as tf

    weights = tf.Variable(np.arange(6, dtype=np.float32).reshape(2, 3) / 6)

    def serve(text):
        scores = tf.nn.softmax(tf.strings.to_number(tf.strings.strip(text)) @ weights)
        return {"scores": scores, "label": tf.as_string(tf.argmax(scores, 1))}

    run = save(tmp_path, serve, tf.TensorSpec([None, 2], tf.string, "text"), weights=weights)
    with pytest.raises(converter.ConverterError) as caught:
        converter.convert(tmp_path, out)
    [flags] = [
        line.partition(": ")[2] for line in caught.value.remedy.splitlines() if "numeric" in line
    ]
    assert execute(["--saved-model", str(tmp_path), "--out", str(out), *shlex.split(flags)]) == 0
    scores = run(tf.constant([["1.5", " -2"]]))["scores"].numpy()
    numbers = {"StringToNumber": np.array([[1.5, -2]], np.float32)}
    assert_answers(out, [("serving_default", numbers, {"scores": scores})])
