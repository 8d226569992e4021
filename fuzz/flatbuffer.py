"""Fuzz the flatbuffer reader: `python -m fuzz.flatbuffer CORPUS_DIR -max_total_time=600`.

Any exception but a ConverterError is a bug, and so is a hang or a runaway allocation.
"""

import sys
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["converter.tflite"]):
    from converter.errors import ConverterError
    from converter.runtime.interpreter import Interpreter
    from converter.tflite.reader import read

from tests.support.small_programs import assorted, file_of, sparse_file


def exercise(content: bytes) -> None:
    with suppress(ConverterError):
        file = read(content)
        for graph in file.graphs:
            for value in file.tensors[graph]:
                assert not value.constant or value.array().shape == value.type.sizes
        interpreter = Interpreter(model_content=content)
        interpreter.get_tensor_details()
        for key in interpreter.get_signature_list():
            interpreter.get_signature_runner(key).get_output_details()


def main() -> None:
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate([*map(file_of, assorted()), sparse_file()]):
        (corpus / f"seed{number}").write_bytes(content)
    atheris.Setup([*sys.argv, "-timeout=10", "-rss_limit_mb=1024"], exercise)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
