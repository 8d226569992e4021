"""Time text models on LiteRT against TensorFlow, and by the size of the text and the vocabulary."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import converter
from benchmarks.measure import race

Call = Callable[[], object]

_LINES = ["The cat sat.", "A DOG, a cat & a bird!", "", "Café déjà-vu 日本語 cat", "cat " * 30]
_LENGTHS = (1_000, 10_000, 100_000)
_VOCABULARIES = (1_000, 100_000, 1_000_000)
_SECONDS = 0.5


def _vectorizer(**options: Any) -> Any:
    layer = keras.layers.TextVectorization(**options)
    layer.adapt(_LINES)
    return layer


def _words(count: int) -> list[str]:
    return [f"w{number * 7919:x}" for number in range(count)]


def _lookup(count: int) -> Any:
    return keras.layers.StringLookup(vocabulary=_words(count), num_oov_indices=2)


def _models() -> Iterator[tuple[str, Any]]:
    crossing = keras.layers.HashedCrossing(97)
    yield "`TextVectorization`", _vectorizer()
    yield "By character", _vectorizer(split="character")
    yield "TF-IDF of word pairs", _vectorizer(output_mode="tf_idf", ngrams=2)
    yield "`StringLookup`, 20,000 words", _lookup(20_000)
    yield "`Hashing`", keras.layers.Hashing(1000)
    yield "`Hashing` with a salt", keras.layers.Hashing(1000, salt=[133, 137])
    yield "`HashedCrossing`", lambda text: crossing((text, text[::-1]))
    yield "Regular expression", lambda text: tf.strings.regex_replace(text, r"<.*?>|\s+", " ")
    yield "Code points", lambda text: tf.strings.unicode_decode(text, "UTF-8").to_tensor()


def _calls(model: Any, texts: list[list[str]]) -> list[dict[str, Call]]:
    """TensorFlow's call and LiteRT's, for each batch of strings."""
    module = tf.Module()
    layer = getattr(model, "_lookup_layer", model)
    module.parts = [getattr(layer, name, None) for name in ("lookup_table", "idf_weights")]
    function = tf.function(lambda text: model(text), autograph=False)
    concrete = function.get_concrete_function(tf.TensorSpec([None], tf.string, "text"))
    with tempfile.TemporaryDirectory() as scratch:
        tf.saved_model.save(module, scratch, concrete)
        converter.convert(scratch, file := Path(scratch, "model.tflite"), text_as_bytes=True)
        content = file.read_bytes()
    calls = []
    for lines in texts:
        runner = Interpreter(model_content=content, num_threads=1).get_signature_runner()
        padded = np.char.encode(lines, "utf-8")[:, None].view(np.uint8)
        theirs = partial(concrete, tf.constant(lines))
        calls.append({"tensorflow": theirs, "litert": partial(runner, text=padded)})
    return calls


def _row(*cells: object) -> None:
    print("|", " | ".join(f"{x:.2f}" if isinstance(x, float) else str(x) for x in cells), "|")


def _header(*cells: str) -> None:
    print()
    _row(*cells)
    _row(*["---"] * len(cells))


def main() -> None:
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    prose = " ".join(_LINES[:4]).encode()
    long = [[(prose * size)[:size].decode(errors="ignore")] for size in _LENGTHS]
    _header("LiteRT (TensorFlow), ms", "Five lines", *(f"{size:,} bytes" for size in _LENGTHS))
    for name, model in _models():
        times = (race(calls, _SECONDS) for calls in _calls(model, [_LINES, *long]))
        _row(name, *(f"{each['litert']:.2f} ({each['tensorflow']:.2f})" for each in times))
    _header("Words in the vocabulary", "LiteRT, ms for 1,000 lookups", "TensorFlow, ms")
    for count in _VOCABULARIES:
        [calls] = _calls(_lookup(count), [_words(2 * count)[:: count // 500]])
        times = race(calls, _SECONDS)
        _row(f"{count:,}", times["litert"], times["tensorflow"])


if __name__ == "__main__":
    main()
