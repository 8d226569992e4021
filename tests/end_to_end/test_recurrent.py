"""The three forms of a recurrent layer."""

import numpy as np
import pytest

import converter
from converter.tflite.reader import read
from tests.support.models import assert_answers, calls, save, saved_model

FUSED = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def ops_in_loop(path):
    [loop] = [node for node in read(path).program.nodes if node.op == "WHILE"]
    return [node.op for node in loop.options["body_subgraph_index"].nodes]


def test_the_input_projection_leaves_the_loop(out):
    converter.convert(saved_model("lstm"), out, signature="serve")
    ops = ops_in_loop(out)
    assert ops.count("FULLY_CONNECTED") == 1
    assert "DYNAMIC_UPDATE_SLICE" not in ops


def test_unrolling_stores_the_weights_once(out):
    assert "WHILE" not in converter.convert(saved_model("lstm"), out, rnn="unroll").ops
    assert_answers(out, calls("lstm"))
    layers = [node for node in read(out).program.nodes if node.op == "FULLY_CONNECTED"]
    assert len({node.inputs[1].constant.key for node in layers}) == 3


def test_the_fused_op_is_right_once_and_warns_of_its_state(out):
    report = converter.convert(saved_model("lstm"), out, rnn="fused", batch_size=3)
    assert FUSED in report.ops
    assert "WHILE" not in report.ops
    assert "keeps its state" in report.warnings[0]
    assert_answers(out, calls("lstm")[1:2])


def test_a_layer_that_does_not_fit_the_fused_op_is_named(out):
    with pytest.raises(converter.ConverterError, match=r"(?s)lstm/while.*--batch-size"):
        converter.convert(saved_model("lstm"), out, rnn="fused")


def keras_calls(folder, layer, count, batch=2):
    import tensorflow as tf

    inputs = np.random.default_rng(0).standard_normal((count, batch, 5, 3), np.float32)
    layer.build((batch, 5, 3))
    run = save(
        folder, lambda x: {"y": layer(x)}, tf.TensorSpec([batch, 5, 3], name="x"), layer=layer
    )
    return [("serving_default", {"x": x}, {"y": run(tf.constant(x))["y"].numpy()}) for x in inputs]


@pytest.mark.tensorflow
@pytest.mark.parametrize("kind", ["sequences", "backwards", "bidirectional", "stateful"])
def test_fused_layers(kind, tmp_path, out):
    from keras.layers import LSTM, Bidirectional

    layer = {
        "sequences": lambda: LSTM(4, return_sequences=True),
        "backwards": lambda: LSTM(4, go_backwards=True),
        "bidirectional": lambda: Bidirectional(LSTM(4, return_sequences=True)),
        "stateful": lambda: LSTM(4, stateful=True),
    }[kind]()
    expected = keras_calls(tmp_path, layer, 3 if kind == "stateful" else 1)
    ops = converter.convert(tmp_path, out, rnn="fused").ops
    assert FUSED in ops
    assert not ops.keys() & {"WHILE", "CALL_ONCE", "READ_VARIABLE"}
    assert_answers(out, expected)


@pytest.mark.tensorflow
def test_a_gru_does_not_fuse(tmp_path, out):
    from keras.layers import GRU

    keras_calls(tmp_path, GRU(4), 0)
    with pytest.raises(converter.ConverterError, match=r"gru.*not an LSTM"):
        converter.convert(tmp_path, out, rnn="fused")


@pytest.mark.tensorflow
def test_only_the_last_element_is_carried_where_no_other_is_read(tmp_path, out):
    import tensorflow as tf

    spec = tf.TensorSpec([None, 3], name="x")
    run = save(
        tmp_path, lambda x: {"y": tf.scan(lambda total, row: tf.sin(total) + row, x)[-1]}, spec
    )
    converter.convert(tmp_path, out)
    assert "DYNAMIC_UPDATE_SLICE" not in ops_in_loop(out)
    x = np.arange(12, dtype=np.float32).reshape(4, 3)
    assert_answers(out, [("serving_default", {"x": x}, {"y": run(tf.constant(x))["y"].numpy()})])


@pytest.mark.tensorflow
def test_a_long_sequence_is_collected_in_blocks(tmp_path, out):
    import tensorflow as tf

    def running_sums(x):
        sums = tf.scan(lambda total, row: 0.5 * total + row, x, tf.zeros(x.shape[1]))
        return {"y": sums}

    function = save(tmp_path, running_sums, tf.TensorSpec([None, 32], name="x"))
    assert converter.convert(tmp_path, out).ops["WHILE"] == 2
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=(n, 32)).astype(np.float32) for n in (1, 95, 96, 97, 192, 200, 0, 2)]
    answers = [{"y": function(tf.constant(x))["y"].numpy()} for x in inputs]
    assert_answers(
        out, [("serving_default", {"x": x}, y) for x, y in zip(inputs, answers, strict=True)]
    )
