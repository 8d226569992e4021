"""Full-size models. Each gets a folder with a SavedModel, sample inputs and TensorFlow's answer.

TensorFlow is imported only to build one, in a process of its own.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from converter.ir import Array

Feed: TypeAlias = "dict[str, Array]"

SIGNATURE = "serving_default"
_random = np.random.default_rng(0)


def floats(*shape: int, low: float = -1, high: float = 1) -> Array:
    return _random.uniform(low, high, shape).astype(np.float32)


def tokens(batch: int, length: int) -> Feed:
    mask = np.ones((batch, length), np.int32)
    mask[1:, length // 2 :] = 0
    ids = _random.integers(1000, 9000, (batch, length), np.int32)
    return {"input_ids": ids, "attention_mask": mask}


def application(
    package: str, name: str, brightest: float, path: str, size: int = 224
) -> list[Feed]:
    """An image classifier of Keras 3 (`keras`) or Keras 2 (`tf_keras`), with random weights."""
    make = getattr(import_module(package).applications, name)
    model = make(weights=None, classifier_activation=None, input_shape=(size, size, 3))
    return save_keras(package, model, brightest, path)


def save_keras(package: str, model: Any, brightest: float, path: str) -> list[Feed]:
    images = [floats(batch, *model.input_shape[1:], low=0, high=brightest) for batch in (1, 2)]
    imitate_training(model)
    _gather_statistics(model, images[-1])
    if package == "keras":
        model.export(path, verbose=False)
    else:
        model.save(path)
    return [{model.inputs[0].name: image} for image in images]


def imitate_training(model: Any) -> None:
    """Initial biases and gains are zeros and ones, which a converter could simply drop."""
    for weight in model.trainable_weights:
        if len(weight.shape) == 1:
            weight.assign(weight.numpy() + floats(*weight.shape, low=-0.2, high=0.2))


def _gather_statistics(model: Any, images: Array) -> None:
    norms = [layer for layer in model.layers if hasattr(layer, "moving_variance")]
    for layer in norms:
        layer.momentum = 0.0
    if norms:
        model(images, training=True)
    for layer in norms:
        layer.moving_variance.assign(layer.moving_variance.numpy() + 0.05)


def _pretrained(
    kind: str, name: str, output: str, draw: Callable[[], list[Feed]], path: str
) -> list[Feed]:
    """A model from the Hugging Face hub."""
    model = getattr(import_module("transformers"), kind).from_pretrained(name)
    return save_call(model, model, output, draw(), path)


def save_call(model: Any, tracked: object, output: str, feeds: list[Feed], path: str) -> list[Feed]:
    """`tracked` holds the model's variables. An axis on which the feeds differ is dynamic."""
    tf = import_module("tensorflow")
    module = tf.Module()
    module.model = tracked
    specs = {}
    for key, first in feeds[0].items():
        axes = zip(*(feed[key].shape for feed in feeds), strict=True)
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in axes]
        specs[key] = tf.TensorSpec(shape, first.dtype, key)
    serve = tf.function(lambda **feed: {output: model(**feed)[output]})
    tf.saved_model.save(module, path, signatures=serve.get_concrete_function(**specs))
    return feeds


def _speech() -> list[Feed]:
    ids = _random.integers(0, 999, (1, 6), np.int32)
    return [{"input_features": floats(1, 80, 3000), "decoder_input_ids": ids}]


# Each saves a model at a path, and returns inputs for it.
MODELS: dict[str, Callable[[str], list[Feed]]] = {
    "mobilenet_v3_small": partial(application, "tf_keras", "MobileNetV3Small", 255),
    "mobilenet_v2": partial(application, "keras", "MobileNetV2", 1),
    "efficientnet_b0": partial(application, "keras", "EfficientNetB0", 255),
    "densenet121": partial(application, "keras", "DenseNet121", 1),
    "resnet50": partial(application, "tf_keras", "ResNet50", 1),
    "convnext_tiny": partial(application, "keras", "ConvNeXtTiny", 255),
    "minilm": partial(
        _pretrained,
        "TFBertModel",
        "sentence-transformers/all-MiniLM-L6-v2",
        "last_hidden_state",
        lambda: [tokens(1, 128), tokens(2, 24)],
    ),
    "whisper_tiny": partial(
        _pretrained, "TFWhisperForConditionalGeneration", "openai/whisper-tiny", "logits", _speech
    ),
    "distilgpt2": partial(
        _pretrained,
        "TFGPT2LMHeadModel",
        "distilbert/distilgpt2",
        "logits",
        lambda: [tokens(1, 32), tokens(1, 8)],
    ),
    "vit_base": partial(
        _pretrained,
        "TFViTForImageClassification",
        "google/vit-base-patch16-224",
        "logits",
        lambda: [{"pixel_values": floats(batch, 3, 224, 224)} for batch in (1, 2)],
    ),
}


def is_built(folder: Path) -> bool:
    return (folder / "expected.npz").exists()


def build(save: Callable[[str], list[Feed]], folder: Path) -> None:
    os.environ |= {"TF_USE_LEGACY_KERAS": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
    tf = import_module("tensorflow")
    for package in ("keras", "tf_keras"):
        import_module(package).utils.set_random_seed(0)
    (folder / "inputs").mkdir(parents=True, exist_ok=True)
    feeds = save(str(folder / "saved_model"))
    for index, feed in enumerate(feeds):
        np.savez(folder / "inputs" / f"{index}.npz", allow_pickle=False, **feed)
    loaded = tf.saved_model.load(str(folder / "saved_model"))
    np.savez(folder / "expected.npz", **loaded.signatures[SIGNATURE](**feeds[0]))
