"""What each mode of quantization costs pretrained models, on inputs that calibration never saw.

The text is Python's own reference manual: early passages calibrate, and later ones are measured.
"""

from __future__ import annotations

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np

import converter
from benchmarks.measure import race
from benchmarks.zoo import SIGNATURE, Feed

TOKENS, _CALIBRATING, _MEASURED = 32, 64, 16
_MODELS = {
    "minilm": ("TFBertModel", "sentence-transformers/all-MiniLM-L6-v2"),
    "distilbert": (
        "TFDistilBertModel",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    ),
    "distilgpt2": ("TFGPT2LMHeadModel", "distilbert/distilgpt2"),
}
_MODES = ("dynamic", "int8", "weights-int4")


class Pretrained:
    """A SavedModel in the folder, its float file, and samples for it."""

    def __init__(self, name: str, folder: Path) -> None:
        self.model, self.float_file = folder / "model", folder / "float.tflite"
        feeds = _saved(name, self.model)
        self.samples, self.measured = feeds[:_CALIBRATING], feeds[_CALIBRATING:]
        converter.convert(self.model, self.float_file)
        self._expected = self._answers(self.float_file)

    def quantize(self, mode: str, out: Path) -> None:
        converter.convert(self.model, out, quantize=mode, calibration=lambda: self.samples)

    def sqnr(self, file: Path) -> float:
        noise = np.sum(np.square(self._answers(file) - self._expected), dtype=float)
        return float(10 * np.log10(np.sum(np.square(self._expected), dtype=float) / noise))

    def _answers(self, file: Path) -> Any:
        """Logits lose each row's mean, which a softmax ignores."""
        run = _runner(file)
        results = [run(**feed) for feed in self.measured]
        (name,) = results[0]
        values = np.concatenate([each[name] for each in results])
        return values - values.mean(axis=-1, keepdims=True) if name == "logits" else values


def _runner(file: Path) -> Any:
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(model_path=str(file), num_threads=1).get_signature_runner(SIGNATURE)


def _saved(name: str, path: Path) -> list[Feed]:
    """Writes the SavedModel, and returns inputs for it."""
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    import tensorflow as tf
    import transformers

    kind, repository = _MODELS[name]
    model = getattr(transformers, kind).from_pretrained(repository)

    def answer(input_ids: Any) -> dict[str, Any]:
        result = model(input_ids)
        if "logits" in result:
            return {"logits": result.logits}
        return {"embedding": tf.reduce_mean(result.last_hidden_state, 1)}

    module = tf.Module()
    module.weights_ = list(model.weights)
    spec = tf.TensorSpec((1, TOKENS), tf.int32, "input_ids")
    tf.saved_model.save(module, path, tf.function(answer).get_concrete_function(spec))
    tokenize = transformers.AutoTokenizer.from_pretrained(repository)
    paragraphs = dict.fromkeys(
        " ".join(x.split()) for x in "\n\n".join(topics.values()).split("\n\n")
    )
    prose = [x for x in paragraphs if len(x) > 300 and "::=" not in x][: _CALIBRATING + _MEASURED]
    ids = tokenize(prose, max_length=TOKENS, truncation=True).input_ids
    return [{"input_ids": np.array([row], np.int32)} for row in ids]


def _print_rows(name: str, folder: Path) -> None:
    model = Pretrained(name, folder)
    files = {mode: folder / f"{mode}.tflite" for mode in _MODES}
    for mode, file in files.items():
        model.quantize(mode, file)
    entrants = {**files, "float": model.float_file}
    times = race({key: partial(_runner(x), **model.measured[0]) for key, x in entrants.items()})
    for mode, file in files.items():
        size = file.stat().st_size / model.float_file.stat().st_size
        figures = f"{model.sqnr(file):.1f} | {size:.2f} | {times[mode] / times['float']:.2f}"
        print(f"| {name} | `{mode}` | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=_MODELS)
    names = parser.parse_args().model or _MODELS
    print("| Model | Mode | SQNR dB | Size / float | Time / float |\n" + "| --- " * 5 + "|")
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            _print_rows(name, Path(scratch))


if __name__ == "__main__":
    main()
