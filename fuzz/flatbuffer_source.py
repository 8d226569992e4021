"""Fuzz describing a flatbuffer, and its whole conversion as a source.

An input's first byte picks what is done, and the rest is the file.
"""

import converter
from fuzz import flatbuffer, harness

_OPTIONS = [
    None,
    {},
    {"quantize": "dynamic"},
    {"quantize": "float16"},
    {"target": "gpu"},
    {"batch_size": 2, "no_optimize": True},
]


def seeds():
    return [bytes([at]) + file for at in range(len(_OPTIONS)) for file in flatbuffer.seeds()]


def check(data):
    options = harness.pick(_OPTIONS, sum(data[:1]))
    with harness.refusable_file(data[1:], "source.tflite") as path:
        if options is None:
            str(converter.inspect(path, html=path.with_suffix(".html")))
        else:
            converter.convert(path, path.with_name("model.tflite"), **options)


if __name__ == "__main__":
    harness.run(check, seeds())
