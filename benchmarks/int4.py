"""Pretrained models in int4: liteconvert against each of litert-quantizer's algorithms.

Both start from the same float model. The text is Python's own reference manual: its first windows
calibrate, and later ones are measured.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np

import converter
from benchmarks.zoo import SIGNATURE, Feed

_TOKENS, _CALIBRATING, _MEASURED = 32, 64, 16
_MODELS = {
    "minilm": ("TFBertModel", "sentence-transformers/all-MiniLM-L6-v2"),
    "distilgpt2": ("TFGPT2LMHeadModel", "distilbert/distilgpt2"),
}
# Each algorithm of litert-quantizer, with the finest scales that it takes.
_RIVALS = {
    "MIN_MAX_UNIFORM_QUANT": "BLOCKWISE_32",
    "OCTAV": "BLOCKWISE_32",
    "DECOMPOSED_HADAMARD_ROTATION": "CHANNELWISE",
    "GPTQ": "BLOCKWISE_32",
    "OSCAR": "BLOCKWISE_32",
}
# Calibrating GPTQ on DistilGPT2 was killed on a machine of 23 GB, so neither is tried on it.
_CALIBRATED = ("GPTQ", "OSCAR")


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
    spec = tf.TensorSpec((1, _TOKENS), tf.int32, "input_ids")
    tf.saved_model.save(module, path, tf.function(answer).get_concrete_function(spec))
    tokenize = transformers.AutoTokenizer.from_pretrained(repository)
    paragraphs = dict.fromkeys(
        " ".join(x.split()) for x in "\n\n".join(topics.values()).split("\n\n")
    )
    prose = [x for x in paragraphs if len(x) > 300 and "::=" not in x][: _CALIBRATING + _MEASURED]
    ids = tokenize(prose, max_length=_TOKENS, truncation=True).input_ids
    return [{"input_ids": np.array([row], np.int32)} for row in ids]


def _answers(file: Path, feeds: list[Feed]) -> Any:
    """Logits lose each row's mean, which a softmax ignores."""
    from ai_edge_litert.interpreter import Interpreter

    run = Interpreter(model_path=str(file), num_threads=1).get_signature_runner(SIGNATURE)
    results = [run(**feed) for feed in feeds]
    (name,) = results[0]
    values = np.concatenate([each[name] for each in results])
    return values - values.mean(axis=-1, keepdims=True) if name == "logits" else values


def _rival(source: Path, out: Path, samples: list[Feed], algorithm: str, head_bits: int) -> None:
    from litert_quantizer import algorithm_manager, qtyping, quantizer

    job = quantizer.Quantizer(str(source))
    grains, dense = qtyping.QuantGranularity, qtyping.TFLOperationName.FULLY_CONNECTED
    lookup = qtyping.TFLOperationName.EMBEDDING_LOOKUP
    key = algorithm_manager.AlgorithmName[algorithm]
    job.add_dynamic_config(".*", dense, 4, grains[_RIVALS[algorithm]], key)
    if head_bits == 4:
        job.add_dynamic_config(".*", lookup, 4, grains.BLOCKWISE_32)
    else:
        job.add_dynamic_config(".*", lookup, 8, grains.CHANNELWISE)
        job.add_dynamic_config("PartitionedCall", dense, 8, grains.CHANNELWISE)
    seen = job.calibrate({SIGNATURE: samples}, num_threads=1) if job.need_calibration else None
    out.write_bytes(job.quantize(seen).quantized_model)


def _rows(name: str, folder: Path, algorithms: list[str]) -> Iterator[tuple[str, float, float]]:
    feeds = _saved(name, model := folder / "model")
    samples, measured = feeds[:_CALIBRATING], feeds[_CALIBRATING:]
    converter.convert(model, source := folder / "float.tflite")
    expected, out = _answers(source, measured), folder / "int4.tflite"

    def row(label: str) -> tuple[str, float, float]:
        noise = np.sum(np.square(_answers(out, measured) - expected), dtype=float)
        signal = np.sum(np.square(expected), dtype=float)
        return label, out.stat().st_size / 2**20, 10 * np.log10(signal / noise)

    converter.convert(model, out, quantize="weights-int4", calibration=lambda: samples)
    yield row("liteconvert")
    _look_up_rows(source)
    for algorithm in algorithms:
        if name == "distilgpt2" and algorithm in _CALIBRATED:
            continue
        for head_bits in (4, 8) if name == "distilgpt2" else (4,):
            with redirect_stdout(sys.stderr):
                _rival(source, out, samples, algorithm, head_bits)
            yield row(f"{algorithm}, {head_bits}-bit embedding")


def _look_up_rows(file: Path) -> None:
    """litert-quantizer only quantizes a table that EMBEDDING_LOOKUP reads, and not GATHER."""
    from converter.ir import Node, Value
    from converter.rewrite.builder import Builder
    from converter.rewrite.driver import apply_rules
    from converter.rewrite.patterns import Const, Op, rule
    from converter.tflite.reader import read
    from converter.tflite.writer import write

    @rule(Op("GATHER", Const("table"), "ids"))
    def look_up(b: Builder, node: Node, table: Value, ids: Value) -> Value:
        return b.reshape(b.EMBEDDING_LOOKUP(b.reshape(ids, [-1]), table), [1, _TOKENS, -1])

    program = read(file.read_bytes()).program
    apply_rules(program, [look_up])
    with file.open("wb") as stream:
        write(program, stream)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=_MODELS)
    parser.add_argument("--algorithm", action="append", choices=_RIVALS)
    options = parser.parse_args()
    print("| Model | Quantizer | MB | dB |\n| --- | --- | --- | --- |")
    for name in options.model or _MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            for label, size, sqnr in _rows(name, Path(scratch), options.algorithm or [*_RIVALS]):
                print(f"| {name} | {label} | {size:.1f} | {sqnr:.1f} |", flush=True)


if __name__ == "__main__":
    main()
