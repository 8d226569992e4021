"""Fuzz the checkpoint reader.

An input's first byte says how the rest is used: as a whole index file, or as a plain or compressed
block that is given valid checksums, so that mutations reach the code behind them.
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

import cramjam

from converter.errors import ConverterError
from converter.frontends.tensorflow.format.checkpoint import Checkpoint
from converter.frontends.tensorflow.format.sorted_table import read_table
from converter.frontends.tensorflow.format.wire import Checksum
from fuzz import harness

VARIABLES = Path(__file__).resolve().parents[1] / "testdata/sharded/saved_model/variables"
PLAIN, SNAPPY, WHOLE_FILE = range(3)


def varints(*numbers):
    out = bytearray()
    for number in numbers:
        while number >= 0x80:
            out.append(number & 0x7F | 0x80)
            number >>= 7
        out.append(number)
    return bytes(out)


def block(table):
    entries = [varints(0, len(key), len(value)) + key + value for key, value in table.items()]
    return b"".join(entries) + bytes(4) + (1).to_bytes(4, "little")


def index_file(data, compression):
    """A well-formed table around one data block."""

    def sealed(contents, kind):
        contents += bytes([kind])
        return contents + Checksum(contents).masked.to_bytes(4, "little")

    body, index = sealed(data, compression), block({b"\xff": varints(0, len(data))})
    footer = varints(0, 0, len(body), len(index)).ljust(40, b"\0")
    return body + sealed(index, PLAIN) + footer + (VARIABLES / "variables.index").read_bytes()[-8:]


def seeds():
    original = (VARIABLES / "variables.index").read_bytes()
    plain = block(read_table(original, "the seed"))
    compressed = bytes(cramjam.snappy.compress_raw(plain))
    return [bytes([mode]) + data for mode, data in enumerate([plain, compressed, original])]


def check(data, directory):
    """Read every tensor, with the input as the index in a copy of VARIABLES."""
    mode = data[0] % 3 if data else WHOLE_FILE
    index = data[1:] if mode == WHOLE_FILE else index_file(data[1:], mode)
    (directory / "variables.index").write_bytes(index)
    with contextlib.suppress(ConverterError):
        checkpoint = Checkpoint(directory)
        for name in checkpoint.names:
            for spec in ("", "70 10 20,40:-"):
                with contextlib.suppress(ConverterError):
                    tensor = checkpoint.tensor(name, spec)
                    array = tensor.load()
                    assert (array.dtype, array.shape) == (tensor.dtype, tensor.shape)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(VARIABLES, Path(scratch, "variables"))
        harness.run(lambda data: check(data, copy), seeds())
