"""Make the SavedModels in this folder that come from JAX, and record JAX's answers beside them.

    python testdata/make_jax.py [NAME ...]

Needs JAX, Flax, Keras and TensorFlow. The files are laid out as those of make.py.
"""

import os
import shutil
import sys
from pathlib import Path

os.environ["KERAS_BACKEND"] = "jax"

import flax.linen as nn
import jax
import keras
import numpy as np
import tensorflow as tf
from jax._src.export import _export
from jax.experimental import jax2tf

HERE = Path(__file__).resolve().parent
DEFAULT = "serving_default"
MODELS = {}

jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
# The newest that TensorFlow 2.21 runs, so that `validate` can be tested on these models.
_export.hlo.get_version_from_compatibility_requirement = lambda _: "1.13.7"


def model(build):
    """Register `build(folder, rng)`, which saves a model and returns (signature, in, out)."""
    MODELS[build.__name__] = build
    return build


def floats(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


@model
def keras_on_jax(folder, rng):
    """Its batch statistics and its dropout's seed pass through the module."""
    layers = keras.layers
    stack = [layers.Conv2D(8, 3, 2, "same"), layers.BatchNormalization(), layers.ReLU(6)]
    stack += [layers.DepthwiseConv2D(3, activation="hard_silu"), layers.AveragePooling2D(2)]
    stack += [layers.GlobalAveragePooling2D(), layers.Dropout(0.3), layers.Dense(4, "softmax")]
    net = keras.Sequential([keras.Input((16, 16, 3), name="x"), *stack])
    for weight in net.weights:
        values = 0.3 * floats(rng, *weight.shape)
        weight.assign(1 + np.abs(values) if weight.name in ("moving_variance", "gamma") else values)
    net.export(folder, verbose=False)
    images = [floats(rng, batch, 16, 16, 3) for batch in (1, 3)]
    return [(DEFAULT, {"x": x}, {"output_0": net(x)}) for x in images]


class Encoder(nn.Module):
    @nn.compact
    def __call__(self, ids):
        x = nn.Embed(20, 8)(ids)
        mask = nn.make_attention_mask(ids >= 0, ids > 0)
        x = nn.LayerNorm()(x + nn.MultiHeadDotProductAttention(2)(x, mask=mask))
        return x + nn.Dense(8)(nn.gelu(nn.Dense(16)(x), approximate=False))


@model
def flax_encoder(folder, rng):
    """Two signatures of any batch and length, which share their variables."""
    shapes = jax.eval_shape(Encoder().init, jax.random.key(0), np.ones((1, 4), np.int32))
    weights = jax.tree.map(lambda leaf: 0.5 * floats(rng, *leaf.shape), shapes)
    functions = {
        DEFAULT: lambda weights, ids: {"states": Encoder().apply(weights, ids)},
        "pooled": lambda weights, ids: {"mean": Encoder().apply(weights, ids).mean(1)},
    }
    module, variables = tf.Module(), jax.tree.map(tf.Variable, weights)
    module.leaves = jax.tree.leaves(variables)

    def signature(function):
        call = jax2tf.convert(function, polymorphic_shapes=[None, "b, t"], with_gradient=False)
        traced = tf.function(lambda ids: call(variables, ids), autograph=False)
        return traced.get_concrete_function(tf.TensorSpec([None, None], tf.int32, "ids"))

    tf.saved_model.save(module, folder, {key: signature(each) for key, each in functions.items()})
    texts = [rng.integers(0, 20, shape, np.int32) for shape in ((1, 9), (3, 5))]
    return [(key, {"ids": x}, each(weights, x)) for key, each in functions.items() for x in texts]


def make(name):
    folder = HERE / name / "saved_model"
    shutil.rmtree(folder.parent, ignore_errors=True)
    folder.parent.mkdir()
    calls = MODELS[name](str(folder), np.random.default_rng(0))
    arrays = {
        f"{index}/{signature}/{side}/{key}": np.asarray(array)
        for index, (signature, *sides) in enumerate(calls)
        for side, tensors in zip(("in", "out"), sides, strict=True)
        for key, array in tensors.items()
    }
    np.savez(folder.parent / "calls.npz", **arrays)


if __name__ == "__main__":
    for name in sys.argv[1:] or MODELS:
        make(name)
