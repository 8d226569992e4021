"""Time a 256-unit LSTM on LiteRT: our loop against TFLiteConverter's fused op, and by length."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import converter
from benchmarks.measure import race

_UNITS, _FEATURES, _LENGTHS = 256, 128, (200, 2000)


def _calls(folder: Path, steps: int, sequences: bool) -> dict[str, Callable[[], object]]:
    import tensorflow as tf
    import tf_keras
    from ai_edge_litert.interpreter import Interpreter

    x = tf_keras.Input((steps, _FEATURES), batch_size=1, name="x")
    tf_keras.Model(x, tf_keras.layers.LSTM(_UNITS, return_sequences=sequences)(x)).save(folder)
    converter.convert(folder, folder / "loop.tflite")
    files = {
        "loop": (folder / "loop.tflite").read_bytes(),
        "fused": tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert(),
    }
    sample = np.random.default_rng(0).standard_normal((1, steps, _FEATURES), np.float32)
    runtimes = {
        name: Interpreter(model_content=file, num_threads=1) for name, file in files.items()
    }
    return {name: partial(each.get_signature_runner(), x=sample) for name, each in runtimes.items()}


def main() -> None:
    print("| Returns | Steps | liteconvert's loop, ms | TFLiteConverter's fused op, ms | Ratio |")
    print("| --- | --- | --- | --- | --- |")
    for sequences, returned in ((False, "The last state"), (True, "Every step")):
        for steps in _LENGTHS:
            with tempfile.TemporaryDirectory() as scratch:
                loop, fused = race(_calls(Path(scratch), steps, sequences)).values()
            print(f"| {returned} | {steps} | {loop:.1f} | {fused:.1f} | {loop / fused:.2f} |")


if __name__ == "__main__":
    main()
