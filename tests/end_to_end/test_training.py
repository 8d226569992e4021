"""Training on the device gives the losses and weights that TensorFlow gets."""

import numpy as np
import pytest

import converter
from tests.support.models import assert_answers

pytestmark = pytest.mark.tensorflow


@pytest.mark.parametrize("optimizer", ["SGD", "Adam"])
def test_a_convolutional_network_trains(optimizer, tmp_path, out):
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    layers = keras.layers
    stack = [layers.Conv2D(3, 3, activation="tanh"), layers.MaxPooling2D(), layers.Flatten()]
    module = tf.Module()
    module.net = net = keras.Sequential([keras.Input((6, 6, 2)), *stack, layers.Dense(4)])
    module.optimizer = getattr(keras.optimizers, optimizer)(0.05)
    module.optimizer.build(net.trainable_variables)
    module.state = [each.value for each in (*net.variables, *module.optimizer.variables)]
    images, labels = tf.TensorSpec([None, 6, 6, 2], name="x"), tf.TensorSpec([None], "int32", "y")

    @tf.function(input_signature=[images, labels], autograph=False)
    def train(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, net(x)))
        module.optimizer.apply(
            tape.gradient(loss, net.trainable_variables), net.trainable_variables
        )
        return {"loss": loss}

    signatures = {"train": train, "infer": tf.function(lambda x: {"logits": net(x)}, [images])}
    tf.saved_model.save(module, str(tmp_path), signatures)
    x = np.random.default_rng(0).standard_normal((4, 6, 6, 2), np.float32)
    batch = {"x": x, "y": np.arange(4, dtype=np.int32)}
    expected = [
        (key, inputs, {name: y.numpy() for name, y in signatures[key](**inputs).items()})
        for key, inputs in [*[("train", batch)] * 3, ("infer", {"x": x[:2]})]
    ]
    converter.convert(tmp_path, out)
    assert_answers(out, expected)
