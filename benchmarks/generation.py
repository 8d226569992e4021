"""Time a token of DistilGPT2 on LiteRT: our file with --state, against TFLiteConverter's."""

from __future__ import annotations

import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import converter

_LAYERS, _CONTEXTS = 6, (16, 256, 960)
# More than the rows of a cache's tail, so that the mean holds the call that empties it.
_TOKENS = 40
_CACHES = [f"cache_{layer}" for layer in range(_LAYERS)]


def _files(folder: Path) -> list[bytes]:
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    import tensorflow as tf
    from transformers import TFGPT2LMHeadModel

    net = TFGPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")

    @tf.function
    def step(tokens: tf.Tensor, *past: tf.Tensor) -> dict[str, tf.Tensor]:
        answer = net(tokens, past_key_values=past or None, use_cache=True)
        caches = dict(zip(_CACHES, answer.past_key_values, strict=True))
        return caches | {"logits": answer.logits[:, -1]}

    caches = [tf.TensorSpec([2, 1, 12, None, 64], name=name) for name in _CACHES]
    signatures = {
        "prefill": step.get_concrete_function(tf.TensorSpec([1, None], tf.int32, "tokens")),
        "decode": step.get_concrete_function(tf.TensorSpec([1, 1], tf.int32, "tokens"), *caches),
    }
    holder = tf.Module()
    holder.held = list(net.weights)
    tf.saved_model.save(holder, str(folder), signatures)
    converter.convert(folder, folder / "ours.tflite", quantize="dynamic", state=_CACHES)
    theirs = tf.lite.TFLiteConverter.from_saved_model(str(folder))
    theirs.optimizations = [tf.lite.Optimize.DEFAULT]
    return [(folder / "ours.tflite").read_bytes(), theirs.convert()]


def _milliseconds(file: bytes, context: int) -> float:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=file, num_threads=1)
    tokens = np.random.default_rng(0).integers(50_000, size=(1, context + _TOKENS), dtype=np.int32)
    answer = interpreter.get_signature_runner("prefill")(tokens=tokens[:, :context])
    decode, seconds = interpreter.get_signature_runner("decode"), []
    for at in range(context, context + _TOKENS):
        caches = {name: answer[name] for name in _CACHES if name in answer}
        start = time.process_time()
        answer = decode(tokens=tokens[:, at : at + 1], **caches)
        seconds.append(time.process_time() - start)
    # The first call also packs the weights.
    return 1000 * statistics.mean(seconds[1:])


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        files = _files(Path(scratch))
    print("| Context | liteconvert, ms | TFLiteConverter, ms | Ratio |\n| --- | --- | --- | --- |")
    for context in _CONTEXTS:
        ours, theirs = (_milliseconds(file, context) for file in files)
        print(f"| {context} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
