"""Fuzz the readers of samples: CSV, text, NumPy's files, photos and sounds.

An input's first byte picks the file's suffix, its second the model's inputs, and the rest is the
file.
"""

import io
import itertools

import numpy as np
import soundfile
from PIL import Image

from converter.ir import Type
from converter.ir.types import BOOL, F32, I32, STRING, U8
from converter.samples.preprocessing import Preprocessing, SampleSet
from converter.samples.sources import read_samples
from converter.samples.splitting import fits
from fuzz import harness

_SUFFIXES = ["csv", "txt", "npy", "npz", "png", "wav"]
_INPUTS = [
    {"x": Type.declared(F32, (-1, 3))},
    {"x": Type.declared(I32, (2, 3))},
    {"x": Type.declared(F32, None)},
    {"x": Type.declared(STRING, (-1,))},
    {"x": Type.declared(U8, (1, 8))},
    {"x": Type.declared(F32, (1, 2, 2, 3))},
    {"a": Type.declared(F32, (1,)), "b": Type.declared(BOOL, ()), "c": Type.declared(STRING, (1,))},
]
_MOST_CALLS = 20


def _written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def seeds():
    rows = np.arange(12, dtype=np.float32).reshape(4, 3)
    files = [
        ("csv", 0, b"id,x_0,x_1,x_2\n1,0.5,-2,3e2\n2,1,2,3\n"),
        ("csv", 1, "A title\r\n1;2,0;3\r\n4;5;6;\r\n".encode("utf-16")),
        ("csv", 6, b'a\tb\tc\n1.5\ttrue\t"two\nlines"\n'),
        ("txt", 2, b"1 2 3\n4 5 6\n"),
        ("txt", 3, "caf\xe9 au lait\n\nth\xe9\n".encode("cp1252")),
        ("txt", 4, b"short\nlines\n"),
        ("npy", 0, _written(lambda file: np.save(file, np.asfortranarray(rows)))),
        ("npy", 3, _written(lambda file: np.save(file, ["a", "bc"]))),
        ("npz", 1, _written(lambda file: np.savez_compressed(file, x=rows))),
        ("npz", 6, _written(lambda file: np.savez(file, a=[1.0], b=True, c=[b"x"]))),
        ("png", 5, _written(lambda file: Image.new("RGBA", (3, 2)).save(file, "PNG"))),
        ("png", 5, _written(lambda file: Image.new("L", (3, 2)).save(file, "BMP"))),
        ("wav", 0, _written(lambda file: soundfile.write(file, rows / 12, 16000, format="WAV"))),
    ]
    return [bytes([_SUFFIXES.index(suffix), inputs]) + file for suffix, inputs, file in files]


def check(data):
    suffix, inputs = harness.pick(_SUFFIXES, sum(data[:1])), harness.pick(_INPUTS, sum(data[1:2]))
    with harness.refusable_file(data[2:], f"samples.{suffix}") as path:
        samples = SampleSet(path, Preprocessing(sample_rate=8000))
        for call in itertools.islice(read_samples(samples, inputs), _MOST_CALLS):
            for key, type in inputs.items():
                assert call[key].dtype == type.dtype and fits(call[key].shape, type)


if __name__ == "__main__":
    harness.run(check, seeds())
