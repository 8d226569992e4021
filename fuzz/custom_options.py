"""Fuzz the reader of a custom op's options. An input is a FlexBuffer."""

import contextlib

from flatbuffers import flexbuffers

from converter.errors import ConverterError
from converter.tflite.custom_options import attributes
from fuzz import harness


def seeds():
    maps = [
        {"num_classes": 90, "y_scale": 10.0, "is_on": True, "none": None},
        {"name": "caf\xe9", "blob": b"\xff", "sizes": [1, 2, 300], "inner": {"a": [1.5, "b", []]}},
    ]
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.TypedVectorFromElements("typed", [1, 2, 3])
        builder.FixedTypedVectorFromElements("fixed", [1.0, 2.0])
        builder.IndirectInt("far", 7)
    return [*map(bytes, [*map(flexbuffers.Dumps, maps), builder.Finish()])]


def check(data):
    with contextlib.suppress(ConverterError):
        assert isinstance(attributes(data), dict)


if __name__ == "__main__":
    harness.run(check, seeds(), "tflite.custom_options")
