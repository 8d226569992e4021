"""tf.lite.TFLiteConverter as a command with liteconvert's flags."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import tensorflow as tf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--saved-model", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--signature", action="append")
    parser.add_argument("--quantize")
    parser.add_argument("--calibration", type=Path)
    flags = parser.parse_args()
    converter = tf.lite.TFLiteConverter.from_saved_model(flags.saved_model, flags.signature)
    if flags.quantize:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if flags.quantize == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if flags.calibration:
        files = sorted(flags.calibration.glob("*.npz"))
        converter.representative_dataset = lambda: (dict(np.load(file)) for file in files)
    flags.out.write_bytes(converter.convert())


if __name__ == "__main__":
    main()
