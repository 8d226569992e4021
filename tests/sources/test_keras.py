"""Keras files, and the live objects of the stand-in. Keras and tf.lite give the answers."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter as LiteRT

import converter
from tests.support.models import assert_answers, calls, save, saved_model

X = np.float32([[1, -2, 3, -4], [0, 1, 0, 2]])


def test_a_keras_export_is_one_subgraph_under_both_keys(out):
    report = converter.convert(saved_model("mlp"), out)
    assert [each.key for each in report.signatures] == ["serve", "serving_default"]
    assert schema.Model.GetRootAs(out.read_bytes()).SubgraphsLength() == 1
    [given] = LiteRT(model_path=str(out)).get_input_details()
    assert given["name"].startswith("serving_default_")
    assert_answers(out, [("serve", *call[1:]) for call in calls("mlp")] + calls("mlp"))


def small_net(*layers):
    import keras

    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((4,), name="x"), keras.layers.Dense(3), *layers])


@pytest.mark.tensorflow
@pytest.mark.parametrize("suffix", [".keras", ".h5", ""])
def test_a_keras_file_under_any_name(suffix, tmp_path, out):
    net = small_net()
    net.save(tmp_path / f"net{suffix}", zipped=bool(suffix))
    converter.convert((tmp_path / f"net{suffix}").rename(tmp_path / "download"), out)
    assert_answers(out, [("serving_default", {"x": X}, {"output_0": np.asarray(net(X))})])


@pytest.mark.tensorflow
def test_a_file_that_needs_code_is_refused_with_the_lines_to_run(tmp_path, out):
    import keras

    small_net(keras.layers.Lambda(lambda x: x + 1)).save(tmp_path / "net.h5")
    with pytest.raises(converter.ConverterError, match=r"(?s)safe mode.*Lambda.*model\.export\("):
        converter.convert(tmp_path / "net.h5", out)


@pytest.mark.tensorflow
def test_layers_that_only_train_are_off(tmp_path, out):
    import keras

    layers = keras.layers.RandomBrightness(0.5), keras.layers.Flatten(), keras.layers.Dropout(0.5)
    net = keras.Sequential([keras.Input((2, 2, 1), name="x"), *layers])
    images = np.abs(X).reshape(2, 2, 2, 1)
    expected = [("serving_default", {"x": images}, {"output_0": np.abs(X)})]
    net.save(tmp_path / "net.keras")
    assert not converter.convert(tmp_path / "net.keras", out).warnings
    assert_answers(out, expected)
    out.write_bytes(converter.TFLiteConverter.from_keras_model(net).convert())
    assert_answers(out, expected)
    net.export(tmp_path / "exported", verbose=False)
    for key in (None, "serve"):
        [warning] = converter.convert(tmp_path / "exported", out, signature=key).warnings
        assert "draws random numbers" in warning and "training=False" in warning


@pytest.mark.tensorflow
def test_a_saved_model_that_still_trains_gets_a_warning(tmp_path, out):
    import keras
    import tensorflow as tf

    spec, normalize = tf.TensorSpec([2, 4]), keras.layers.BatchNormalization()
    normalize.build(spec.shape)
    held = {f"weight_{at}": weight.value for at, weight in enumerate(normalize.weights)}
    for function, habit in [
        (lambda x: tf.nn.dropout(x, 0.5), "draws random numbers"),
        (lambda x: tf.map_fn(lambda row: row + tf.random.normal([4]), x), "draws random numbers"),
        (lambda x: normalize(x, training=True), "updates its moving averages"),
    ]:
        save(tmp_path / "model", function, spec, **held)
        assert habit in converter.convert(tmp_path / "model", out).warnings[0]


def ends(flatbuffer):
    interpreter = LiteRT(model_content=flatbuffer)
    details = interpreter.get_input_details() + interpreter.get_output_details()
    return [(x["name"], x["dtype"], x["shape_signature"].tolist()) for x in details]


def answers(flatbuffer):
    interpreter = LiteRT(model_content=flatbuffer)
    interpreter.allocate_tensors()
    for at, each in enumerate(interpreter.get_input_details()):
        interpreter.set_tensor(each["index"], X[at : at + 1])
    interpreter.invoke()
    return np.hstack([interpreter.get_tensor(x["index"]) for x in interpreter.get_output_details()])


@pytest.mark.tensorflow
@pytest.mark.parametrize("source", ["keras", "function", "function with its object"])
def test_the_stand_in_gives_the_same_ends_as_tf_lite(source):
    import keras
    import tensorflow as tf

    first, second = keras.Input((4,), name="zebra"), keras.Input((4,), name="ant")
    net = keras.Model([first, second], [keras.layers.Dense(2)(first), first - second])
    module, spec = tf.Module(), tf.TensorSpec([1, 4])
    module.w = tf.Variable([1.0, 2, 3, 4])
    module.f = tf.function(lambda zebra, ant: (zebra * module.w, zebra - ant), autograph=False)
    functions = [module.f.get_concrete_function(spec, spec)]
    start = {
        "keras": lambda cls: cls.from_keras_model(net),
        "function": lambda cls: cls.from_concrete_functions(functions),
        "function with its object": lambda cls: cls.from_concrete_functions(functions, module),
    }[source]
    ours, theirs = (start(lite.TFLiteConverter).convert() for lite in (converter, tf.lite))
    assert ends(ours) == ends(theirs)
    np.testing.assert_allclose(answers(ours), answers(theirs), 1e-5)


@pytest.mark.tensorflow
def test_the_stand_in_refuses_functions_that_it_would_lose_or_cannot_freeze():
    import tensorflow as tf

    total, spec = tf.Variable([1.0]), tf.TensorSpec([1])
    adding, negating = (
        tf.function(each, autograph=False).get_concrete_function(spec)
        for each in (lambda x: total.assign_add(x), lambda x: -x)
    )
    for functions, words in (([adding], "trackable_obj"), ([adding, negating], "same name")):
        with pytest.raises(converter.ConverterError, match=words):
            converter.TFLiteConverter.from_concrete_functions(functions).convert()
