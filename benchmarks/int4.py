"""Pretrained models in int4: liteconvert against each of litert-quantizer's algorithms.

Both start from the same float model, and are measured as in `benchmarks.accuracy`.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.accuracy import TOKENS, Pretrained
from benchmarks.zoo import SIGNATURE, Feed

_MODELS = ("minilm", "distilgpt2")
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
    model = Pretrained(name, folder)
    source, samples, out = model.float_file, model.samples, folder / "int4.tflite"

    def row(label: str) -> tuple[str, float, float]:
        return label, out.stat().st_size / 2**20, model.sqnr(out)

    model.quantize("weights-int4", out)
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
        return b.reshape(b.EMBEDDING_LOOKUP(b.reshape(ids, [-1]), table), [1, TOKENS, -1])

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
