"""Make the small SavedModels in this folder, and record TensorFlow's answers beside them.

    python testdata/make.py [NAME ...]

Needs TensorFlow and tf-keras. Each model becomes NAME/saved_model/ and NAME/calls.npz, whose keys
are `<call>/<signature>/in/<input>` and `<call>/<signature>/out/<output>`. Calls are made in order
on one loaded model, so state carries over. Strings are stored as NumPy byte strings.
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf_keras

HERE = Path(__file__).resolve().parent
DEFAULT = "serving_default"
MODELS = {}


def model(build):
    """Register `build(folder, rng)`, which saves a model and returns (signature, inputs) pairs."""
    MODELS[build.__name__] = build
    return build


def floats(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def export(net, folder, rng):
    """Save a Keras model with random weights, since fresh biases and statistics hide mistakes."""
    for weight in net.weights:
        values = 0.3 * floats(rng, *weight.shape)
        is_scale = "variance" in weight.name or "gamma" in weight.name
        weight.assign(1 + np.abs(values) if is_scale else values)
    net.export(folder)


@model
def mlp(folder, rng):
    """Keras 3."""
    x = keras.Input((12,), name="x")
    y = keras.layers.Dense(32, activation="relu")(x)
    y = keras.layers.Dense(16, activation="tanh")(y)
    export(keras.Model(x, keras.layers.Dense(4, activation="softmax")(y)), folder, rng)
    return [(DEFAULT, {"x": floats(rng, batch, 12)}) for batch in (1, 5)]


@model
def convnet(folder, rng):
    """Keras 2, with batch normalization."""
    layers = tf_keras.layers
    x = tf_keras.Input((16, 16, 3), name="x")
    y = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(8, 3, padding="same")(x)))
    y = layers.ReLU(6.0)(layers.BatchNormalization()(layers.DepthwiseConv2D(3, strides=2)(y)))
    y = layers.MaxPooling2D()(layers.Conv2D(16, 3, padding="same", activation="relu")(y))
    y = layers.Dense(5, name="logits")(layers.GlobalAveragePooling2D()(y))
    export(tf_keras.Model(x, y), folder, rng)
    return [(DEFAULT, {"x": floats(rng, batch, 16, 16, 3)}) for batch in (1, 3)]


@model
def transformer(folder, rng):
    """Keras 3, for any batch and length."""
    layers = keras.layers
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    x = layers.Embedding(30, 16)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x))
    x = layers.LayerNormalization()(x + layers.Dense(16)(layers.Dense(32, activation="gelu")(x)))
    export(keras.Model(tokens, layers.Dense(3)(layers.GlobalAveragePooling1D()(x))), folder, rng)
    shapes = (1, 5), (3, 9)
    return [(DEFAULT, {"tokens": rng.integers(30, size=n, dtype=np.int32)}) for n in shapes]


@model
def lstm(folder, rng):
    """Keras 3, for any batch."""
    x = keras.Input((6, 4), name="x")
    export(keras.Model(x, keras.layers.Dense(3)(keras.layers.LSTM(8)(x))), folder, rng)
    return [(DEFAULT, {"x": floats(rng, batch, 6, 4)}) for batch in (1, 3, 1)]


@model
def keras_in_module(folder, rng):
    """A Keras 3 model given to tf.saved_model.save, whose saver restores copies of its weights."""
    root = tf.Module()
    root.net = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, bias_initializer="ones")])
    root.serve = tf.function(
        lambda x: {"y": root.net(x)}, input_signature=[tf.TensorSpec([None, 3])]
    )
    tf.saved_model.save(root, folder, root.serve)
    return [(DEFAULT, {"x": floats(rng, 2, 3)})]


class Decoder(tf.Module):
    def __init__(self, rng):
        self.recurrent = tf.Variable(floats(rng, 4, 4), name="recurrent")
        self.offset = tf.constant(floats(rng, 4))

    @tf.function
    def step(self, state, training=False):
        hidden = tf.tanh(state["hidden"] @ self.recurrent + state["extra"][0] + self.offset)
        hidden *= 0.5 if training else 1.0
        return {"hidden": hidden, "sums": (tf.reduce_sum(hidden), state["extra"][1] + 1)}


class Autoencoder(tf.Module):
    def __init__(self, rng):
        self.weights = tf.Variable(floats(rng, 80, 4), name="weights")
        self.decoder = Decoder(rng)

    @tf.function(input_signature=[tf.TensorSpec([None, 80])])
    def encode(self, x):
        return {"code": tf.nn.relu(x @ self.weights)}

    @tf.function(input_signature=[tf.TensorSpec([None, 80])])
    def score(self, x):
        return {"score": tf.reduce_sum(x @ self.weights, axis=1)}

    @tf.function
    def double(self, x):
        return x + x, x * x


@model
def module(folder, rng):
    """Two signatures that share weights, and exported functions with several traces."""
    root = Autoencoder(rng)
    row = tf.TensorSpec([None, 4])
    state = {"hidden": row, "extra": [row, tf.TensorSpec([], tf.int32)]}
    for training in (True, False):
        root.decoder.step.get_concrete_function(state, training=training)
    for dtype in (tf.float32, tf.int32):
        root.double.get_concrete_function(tf.TensorSpec([3], dtype))
    tf.saved_model.save(root, folder, {"encode": root.encode, "score": root.score})

    # An exported name is not a signature, so its answers are kept in a file of their own.
    first, hidden, count = floats(rng, 2, 4), floats(rng, 2, 4), np.int32(3)
    out = root.decoder.step({"hidden": hidden, "extra": [first, tf.constant(count)]})
    inputs = {"state_extra_0": first, "state_extra_1": count, "state_hidden": hidden}
    outputs = {"hidden": out["hidden"], "sums_0": out["sums"][0], "sums_1": out["sums"][1]}
    np.savez(folder.parent / "exported.npz", **record(0, "decoder.step", inputs, outputs))
    return [(key, {"x": floats(rng, 2, 80)}) for key in ("encode", "score")]


@model
def sharded(folder, rng):
    """A checkpoint in several shards, with a variable cut into slices."""
    root = tf.Module()
    root.kernel = tf.Variable(floats(rng, 70, 10), name="kernel")
    root.bias = tf.Variable(tf.cast(floats(rng, 10), tf.bfloat16), name="bias")
    root.serve = tf.function(
        lambda x: {"y": x @ root.kernel + tf.cast(root.bias, tf.float32)},
        input_signature=[tf.TensorSpec([None, 70])],
    )
    policy = tf.train.experimental.MaxShardSizePolicy(1000)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    tf.saved_model.save(root, folder, root.serve, options)
    return [(DEFAULT, {"x": floats(rng, 3, 70)})]


@model
def v1_text(folder, rng):
    """TensorFlow 1 in text format, with a partitioned variable, an asset and two meta graphs."""
    v1 = tf.compat.v1
    Path("notes.txt").write_text("an asset\n")
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 6], name="x")
        kernel = v1.get_variable(
            "kernel", [6, 3], partitioner=v1.fixed_size_partitioner(2), use_resource=False
        )
        bias = v1.get_variable("bias", initializer=floats(rng, 3), use_resource=False)
        y = tf.nn.relu(tf.matmul(x, kernel) + bias, name="y")
        session.run(v1.global_variables_initializer())
        signatures = {DEFAULT: v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
        saver, asset = v1.train.Saver(), tf.constant("notes.txt", name="notes")
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session, ["serve"], signatures, [asset], main_op=tf.no_op("init"), saver=saver
        )
        builder.add_meta_graph(["train", "gpu"], saver=saver, strip_default_attrs=True)
        builder.save(as_text=True)
    return [(DEFAULT, {"x": floats(rng, batch, 6)}) for batch in (1, 4)]


@model
def counter(folder, rng):
    """State that several signatures share."""
    root = tf.Module()
    root.total = tf.Variable([1.0, 2.0], name="total")
    pair = [tf.TensorSpec([2])]
    root.add = tf.function(lambda x: {"total": root.total.assign_add(x)}, input_signature=pair)
    root.scaled = tf.function(lambda x: {"y": root.total * x}, input_signature=pair)
    tf.saved_model.save(root, folder, {"add": root.add, "scaled": root.scaled})
    return [(key, {"x": floats(rng, 2)}) for key in ("scaled", "add", "add", "scaled")]


@model
def vocabulary(folder, rng):
    """A table that is filled from an asset."""
    Path("words.txt").write_text("the\ncat\nsat\non\nmat\n")
    root, index = tf.Module(), tf.lookup.TextFileIndex
    words = tf.lookup.TextFileInitializer(
        "words.txt", tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    root.table = tf.lookup.StaticHashTable(words, -1)
    root.serve = tf.function(
        lambda words: {"ids": root.table.lookup(words)},
        input_signature=[tf.TensorSpec([None], tf.string)],
    )
    tf.saved_model.save(root, folder, root.serve)
    return [(DEFAULT, {"words": np.array([b"cat", b"dog", b"mat", b"the"])})]


def record(index, signature, inputs, outputs):
    sides = {"in": inputs, "out": outputs}
    return {
        f"{index}/{signature}/{side}/{name}": np.asarray(value)
        for side, tensors in sides.items()
        for name, value in tensors.items()
    }


def make(name):
    folder = HERE / name / "saved_model"
    shutil.rmtree(folder.parent, ignore_errors=True)
    folder.parent.mkdir()
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    # Assets are given by relative paths, since the graph records them.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        calls = MODELS[name](folder, np.random.default_rng(0))
    loaded, arrays = tf.saved_model.load(folder, ["serve"]), {}
    for index, (signature, inputs) in enumerate(calls):
        tensors = {key: tf.constant(value) for key, value in inputs.items()}
        arrays |= record(index, signature, inputs, loaded.signatures[signature](**tensors))
    np.savez(folder.parent / "calls.npz", **arrays)


if __name__ == "__main__":
    for name in sys.argv[1:] or MODELS:
        make(name)
