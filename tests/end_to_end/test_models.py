"""Real SavedModels, converted, and run on stock LiteRT and on the bundled interpreter."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT

import converter
from tests.support.models import MODELS, assert_answers, calls, saved_model


@pytest.mark.parametrize("no_optimize", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_answers_are_tensorflows(name, no_optimize, out):
    converter.convert(saved_model(name), out, no_optimize=no_optimize)
    assert_answers(out, calls(name))


@pytest.mark.parametrize("name", MODELS)
def test_the_same_input_gives_the_same_bytes(name, out):
    converter.convert(saved_model(name), out)
    first = out.read_bytes()
    converter.convert(saved_model(name), out)
    assert out.read_bytes() == first


def test_a_dense_layer_is_one_op(out):
    ops = converter.convert(saved_model("mlp"), out, signature="serve").ops
    assert ops == {"FULLY_CONNECTED": 3, "SOFTMAX": 1, "TANH": 1}


def test_batch_normalization_folds_into_convolutions(out):
    ops = converter.convert(saved_model("convnet"), out, signature="serve").ops
    assert (ops["CONV_2D"], ops["DEPTHWISE_CONV_2D"]) == (2, 1)
    assert not ops.keys() & {"ADD", "MUL", "RELU", "RELU6"}


def test_signatures_share_their_weights(out):
    alone = converter.convert(saved_model("module"), out, signature="encode").size_bytes
    assert converter.convert(saved_model("module"), out).size_bytes < alone + 80 * 4 * 4


def test_an_exported_name_becomes_a_signature(out):
    converter.convert(saved_model("module"), out, exported_name="decoder.step")
    assert_answers(out, calls("module", "exported.npz"))


def test_a_variable_is_frozen_unless_an_exported_signature_writes_it(out):
    both = converter.convert(saved_model("counter"), out)
    assert both.ops["CALL_ONCE"] == len(both.signatures)
    reader = next(key for key in (s.key for s in both.signatures) if key != "add")
    assert (
        "READ_VARIABLE" not in converter.convert(saved_model("counter"), out, signature=reader).ops
    )


def test_names_and_dynamic_sizes_are_those_that_apps_expect(out):
    converter.convert(saved_model("mlp"), out, signature="serving_default")
    interpreter = LiteRT(model_path=str(out))
    [x], [y] = interpreter.get_input_details(), interpreter.get_output_details()
    assert (x["name"], y["name"]) == ("serving_default_x:0", "StatefulPartitionedCall_1:0")
    assert (x["shape"].tolist(), x["shape_signature"].tolist()) == ([1, 12], [-1, 12])


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"batch_size": 3}, [3, -1]),
        ({"input_shape": {"tokens": [None, 9]}}, [-1, 9]),
        ({"input_shape": "tokens=?x9", "batch_size": 3}, [3, 9]),
    ],
)
def test_sizes_can_be_pinned(options, shape, out):
    report = converter.convert(saved_model("transformer"), out, **options)
    assert report.signatures[0].inputs[0].shape == shape
    assert_answers(out, calls("transformer")[1:])


def test_positions_can_be_chosen(out):
    inputs, outputs = (
        ["state_hidden", "state_extra_1", "state_extra_0"],
        ["sums_1", "hidden", "sums_0"],
    )
    orders = {"input_order": inputs, "output_order": ",".join(outputs)}
    converter.convert(saved_model("module"), out, exported_name="decoder.step", **orders)
    [(_, given, wanted)] = calls("module", "exported.npz")
    interpreter = LiteRT(model_path=str(out))
    for name, details in zip(inputs, interpreter.get_input_details(), strict=True):
        interpreter.resize_tensor_input(details["index"], given[name].shape)
    interpreter.allocate_tensors()
    for name, details in zip(inputs, interpreter.get_input_details(), strict=True):
        interpreter.set_tensor(details["index"], given[name])
    interpreter.invoke()
    for name, details in zip(outputs, interpreter.get_output_details(), strict=True):
        np.testing.assert_allclose(interpreter.get_tensor(details["index"]), wanted[name], 1e-4)


@pytest.mark.tensorflow
def test_positions_and_names_are_those_of_tensorflows_converter(tmp_path, out):
    import tensorflow as tf

    from tests.support.models import save

    specs = [tf.TensorSpec([2], name=name) for name in ("left", "right", "scale")]
    save(tmp_path, lambda a, b, c: {f"out_{n}": (a - b) * c + n for n in range(1, 13)}, *specs)
    converter.convert(tmp_path, out)
    theirs = LiteRT(model_content=tf.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert())
    ours = LiteRT(model_path=str(out))
    for details in ("get_input_details", "get_output_details"):
        ours_names, their_names = (
            [x["name"] for x in getattr(y, details)()] for y in (ours, theirs)
        )
        assert ours_names == their_names
    assert ours.get_signature_list() == theirs.get_signature_list()
