"""Fuzz the flatbuffer reader. An input is a whole file."""

import contextlib

from converter.errors import ConverterError
from converter.runtime.interpreter import Interpreter
from converter.tflite.reader import read
from fuzz import harness
from tests.support.small_programs import assorted, file_of, sparse_file


def seeds():
    return [*map(file_of, assorted()), sparse_file()]


def check(data):
    with contextlib.suppress(ConverterError):
        file = read(data)
        for graph in file.graphs:
            for value in file.tensors[graph]:
                assert not value.constant or value.array().shape == value.type.sizes
        interpreter = Interpreter(model_content=data)
        interpreter.get_tensor_details()
        for key in interpreter.get_signature_list():
            interpreter.get_signature_runner(key).get_output_details()


if __name__ == "__main__":
    harness.run(check, seeds())
