"""Scripts that were written for tf.lite."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT

import converter as lite
from tests.support.models import assert_answers, calls, node, saved_model, write_graph

INT16X8 = lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8


def images():
    rng = np.random.default_rng(0)
    for _ in range(8):
        yield [rng.standard_normal((1, 16, 16, 3), np.float32)]


def quantizing(model="convnet", **settings):
    converter = lite.TFLiteConverter.from_saved_model(str(saved_model(model)))
    converter.optimizations = [lite.Optimize.DEFAULT]
    for name, value in settings.items():
        setattr(converter.target_spec if name.startswith("supported") else converter, name, value)
    return LiteRT(model_content=converter.convert())


def test_the_plain_script(out):
    converter = lite.TFLiteConverter.from_saved_model(saved_model("module"), ["encode"], {"serve"})
    converter.experimental_new_converter = True
    converter._experimental_lower_tensor_list_ops = False
    out.write_bytes(converter.convert())
    assert_answers(out, calls("module")[:1])


@pytest.mark.parametrize(
    ("settings", "hidden", "boundary"),
    [
        ({}, np.int8, np.float32),
        ({"supported_types": [np.float16]}, np.float16, np.float32),
        ({"representative_dataset": lite.RepresentativeDataset(images)}, np.int8, np.float32),
        ({"representative_dataset": images, "supported_ops": [INT16X8]}, np.int16, np.float32),
        (
            {
                "representative_dataset": images,
                "supported_ops": [lite.OpsSet.TFLITE_BUILTINS_INT8],
                "inference_input_type": np.uint8,
                "inference_output_type": np.uint8,
            },
            np.int8,
            np.uint8,
        ),
    ],
)
def test_the_scripts_for_post_training_quantization(settings, hidden, boundary):
    interpreter = quantizing(**settings)
    interpreter.allocate_tensors()
    interpreter.invoke()
    assert hidden in {tensor["dtype"] for tensor in interpreter.get_tensor_details()}
    ends = interpreter.get_input_details() + interpreter.get_output_details()
    assert {tensor["dtype"] for tensor in ends} == {boundary}


def test_a_dataset_may_name_its_signatures():
    def dataset():
        return ((key, inputs) for key, inputs, _ in calls("module"))

    interpreter = quantizing("module", representative_dataset=dataset)
    for key, inputs, outputs in calls("module"):
        for name, got in interpreter.get_signature_runner(key)(**inputs).items():
            np.testing.assert_allclose(got, outputs[name], atol=0.05 * np.abs(outputs[name]).max())


def test_integer_only_needs_a_dataset():
    with pytest.raises(lite.ConverterError, match="samples"):
        quantizing(supported_ops=[lite.OpsSet.TFLITE_BUILTINS_INT8])


def test_select_tf_ops(tmp_path):
    converter = lite.TFLiteConverter.from_saved_model(
        write_graph(tmp_path, node("y", "MatrixLogarithm", "x"))
    )
    converter.target_spec.supported_ops = [lite.OpsSet.TFLITE_BUILTINS, lite.OpsSet.SELECT_TF_OPS]
    assert b"FlexMatrixLogarithm" in converter.convert()


@pytest.mark.parametrize(
    ("owner", "name", "remedy"),
    [(lite, "experimental", "inspect"), (lite.TFLiteConverter, "from_session", "from_frozen")],
)
def test_a_name_without_a_stand_in_says_what_to_use(owner, name, remedy):
    assert not hasattr(owner, name)
    with pytest.raises(lite.ConverterError, match=remedy):
        getattr(owner, name)


def test_float32_as_the_smallest_type_means_no_quantization():
    tensors = quantizing(supported_types=[np.float32]).get_tensor_details()
    assert np.int8 not in {tensor["dtype"] for tensor in tensors}


def test_the_statistics_of_tensorflow_1_are_refused():
    with pytest.raises(lite.ConverterError, match="representative_dataset"):
        quantizing(quantized_input_stats={"x": (128, 127)})


def test_a_keras_export_has_only_the_default_key():
    assert list(quantizing().get_signature_list()) == ["serving_default"]


@pytest.mark.tensorflow
def test_tensorflows_own_types_and_tensors():
    import tensorflow as tf

    interpreter = quantizing(
        optimizations={tf.lite.Optimize.DEFAULT},
        representative_dataset=lambda: ([tf.constant(x)] for [x] in images()),
        supported_ops=[tf.lite.OpsSet.TFLITE_BUILTINS_INT8],
        inference_input_type=tf.int8,
    )
    assert interpreter.get_input_details()[0]["dtype"] == np.int8
