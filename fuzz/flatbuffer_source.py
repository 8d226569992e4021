"""Fuzz describing a flatbuffer, and its whole conversion as a source.

An input's first byte picks what is done, and the rest is the file.
"""

import numpy as np

import converter
from converter.ir.types import BOOL, F32, I32
from converter.rewrite.control import choose
from fuzz import flatbuffer, harness
from tests.support.small_programs import file_of, program_of

_OPTIONS = [
    None,
    {},
    {"quantize": "dynamic"},
    {"quantize": "float16"},
    {"target": "gpu"},
    {"batch_size": 2, "no_optimize": True},
]


def _layers(b, x):
    window = {"padding": "SAME", "stride_h": 2, "stride_w": 2}
    x = b.CONV_2D(x, np.ones((2, 2, 2, 1), F32), np.ones(2, F32), **window)
    x = b.MAX_POOL_2D(b.RELU(x), filter_height=2, filter_width=2, **window)
    return b.SOFTMAX(b.MEAN(x, [1, 2]), beta=1.0)


def _moves(b, x, ids):
    rows = b.GATHER(b.TRANSPOSE(b.reshape(x, [2, -1]), [1, 0]), ids)
    return b.ARG_MAX(b.concat([rows, b.slice(rows, 1, 0, 1)], 1), 1, output_type=I32)


def _branches(b, x, p):
    return choose(b, p, lambda b: [b.ADD(x, 1)], lambda b: [b.BATCH_MATMUL(x, x)])


def seeds():
    programs = [
        program_of(_layers, x=(F32, [-1, 4, 4, 1])),
        program_of(_moves, x=(F32, [6]), ids=(I32, [2])),
        program_of(_branches, x=(F32, [2, 2]), p=(BOOL, [])),
    ]
    files = [*flatbuffer.seeds(), *map(file_of, programs)]
    return [bytes([at]) + file for at in range(len(_OPTIONS)) for file in files]


def check(data):
    options = harness.pick(_OPTIONS, sum(data[:1]))
    with harness.refusable_file(data[1:], "source.tflite") as path:
        if options is None:
            str(converter.inspect(path, html=path.with_suffix(".html")))
        else:
            harness.convert(path, **options)


if __name__ == "__main__":
    harness.run(check, seeds(), "tflite", "frontends.tflite", "report")
