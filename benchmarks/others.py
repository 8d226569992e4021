"""A second set of full-size models, of kinds that the zoo lacks. All have random weights."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.zoo import (
    Feed,
    application,
    floats,
    imitate_training,
    save_call,
    save_keras,
    tokens,
)


def _configured(
    kind: str, output: str, draw: Callable[[], list[Feed]], path: str, **config: object
) -> list[Feed]:
    """A Hugging Face architecture, in its default size."""
    make = getattr(import_module("transformers"), kind)
    model, feeds = make(make.config_class(**config)), draw()
    model(**{key: import_module("tensorflow").constant(x) for key, x in feeds[0].items()})
    imitate_training(model)
    # Keras fails to trace some of their layers one by one.
    return save_call(model, list(model.variables), output, feeds, path)


def _pixels(size: int) -> Callable[[], list[Feed]]:
    return lambda: [{"pixel_values": floats(1, 3, size, size)}]


def _translation() -> list[Feed]:
    return [tokens(1, 64) | {"decoder_input_ids": tokens(1, 16)["input_ids"]}]


def _generator(kind: str, feed: Feed, beams: int, path: str, **config: object) -> list[Feed]:
    """The library's own decoding loop, inside the signature."""
    make = getattr(import_module("transformers"), kind)
    model = make(make.config_class(vocab_size=4000, bos_token_id=2, eos_token_id=1, **config))
    model.build_in_name_scope()

    def generate(x: Any) -> dict[str, Any]:
        return {"ids": model.generate(x, max_new_tokens=120, num_beams=beams, pad_token_id=0)}

    return save_call(generate, list(model.variables), "ids", [feed], path)


def _unet(path: str) -> list[Feed]:
    """Four levels, with bilinear upsampling."""
    keras = import_module("keras")
    layers = keras.layers

    def block(x: Any, channels: int) -> Any:
        for _ in range(2):
            x = layers.Conv2D(channels, 3, padding="same", use_bias=False)(x)
            x = layers.ReLU()(layers.BatchNormalization()(x))
        return x

    x = image = keras.Input((256, 256, 3))
    skips = []
    for channels in (16, 32, 64, 128):
        skips.append(block(x, channels))
        x = layers.MaxPooling2D()(skips[-1])
    x = block(x, 256)
    for skip in reversed(skips):
        x = layers.UpSampling2D(interpolation="bilinear")(x)
        x = block(layers.Concatenate()([x, skip]), skip.shape[-1])
    return save_keras("keras", keras.Model(image, layers.Conv2D(2, 1)(x)), 1, path)


def _detector(path: str) -> list[Feed]:
    """One stage, in the manner of YOLO: split stages, a pyramid of pools, and three heads."""
    keras = import_module("keras")
    layers = keras.layers

    def conv(x: Any, channels: int, size: int = 1, stride: int = 1) -> Any:
        padded = layers.ZeroPadding2D(size // 2)(x) if size > 1 else x
        x = layers.Conv2D(channels, size, stride, use_bias=False)(padded)
        return layers.Activation("silu")(layers.BatchNormalization()(x))

    def stage(x: Any, channels: int, depth: int = 1) -> Any:
        main, side = conv(x, channels // 2), conv(x, channels // 2)
        for _ in range(depth):
            main += conv(conv(main, channels // 2), channels // 2, 3)
        return conv(layers.Concatenate()([main, side]), channels)

    image = keras.Input((320, 320, 3))
    levels = [conv(image, 32, 3, 2)]
    for channels, depth in ((64, 1), (128, 2), (256, 3), (512, 1)):
        levels.append(stage(conv(levels[-1], channels, 3, 2), channels, depth))
    pools = [conv(levels[-1], 256)]
    for _ in range(3):
        pools.append(layers.MaxPooling2D(5, 1, "same")(pools[-1]))
    features = [conv(layers.Concatenate()(pools), 512)]
    for skip in (levels[-2], levels[-3]):
        coarse = layers.UpSampling2D()(conv(features[-1], skip.shape[-1]))
        features.append(stage(layers.Concatenate()([coarse, skip]), skip.shape[-1]))
    heads = [layers.Reshape((-1, 85))(layers.Conv2D(3 * 85, 1)(x)) for x in features]
    return save_keras("keras", keras.Model(image, layers.Concatenate(1)(heads)), 1, path)


MODELS: dict[str, Callable[[str], list[Feed]]] = {
    "inception_v3": partial(application, "keras", "InceptionV3", 1, size=299),
    "xception": partial(application, "tf_keras", "Xception", 1, size=299),
    "efficientnet_v2_b0": partial(application, "keras", "EfficientNetV2B0", 255),
    "resnet50_v2": partial(application, "keras", "ResNet50V2", 1),
    "mobilenet": partial(application, "tf_keras", "MobileNet", 1),
    "nasnet_mobile": partial(application, "keras", "NASNetMobile", 1),
    "unet": _unet,
    "detector": _detector,
    "swin_tiny": partial(_configured, "TFSwinForImageClassification", "logits", _pixels(224)),
    "segformer_b0": partial(
        _configured, "TFSegformerForSemanticSegmentation", "logits", _pixels(512), num_labels=150
    ),
    "distilbert": partial(
        _configured, "TFDistilBertForSequenceClassification", "logits", lambda: [tokens(1, 128)]
    ),
    "t5_small": partial(_configured, "TFT5ForConditionalGeneration", "logits", _translation),
    "wav2vec2_base": partial(
        _configured, "TFWav2Vec2ForCTC", "logits", lambda: [{"input_values": floats(1, 32000)}]
    ),
}

# Measured only by name: their time goes to a loop's copies, and not to layers.
LOOPS: dict[str, Callable[[str], list[Feed]]] = {
    "gpt2_beam_search": partial(
        _generator,
        "TFGPT2LMHeadModel",
        {"x": np.arange(2, 10, dtype=np.int32)[None]},
        3,
        n_embd=384,
        n_layer=2,
        n_head=6,
    ),
    "whisper_generate": partial(
        _generator,
        "TFWhisperForConditionalGeneration",
        {"x": np.ones((1, 80, 3000), np.float32)},
        1,
        decoder_start_token_id=2,
        pad_token_id=0,
        suppress_tokens=[1],
        begin_suppress_tokens=[1],
    ),
}
