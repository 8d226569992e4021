"""Fuzz the reader of a table's text file. An input's first bytes pick the node's attributes."""

from types import SimpleNamespace

from converter.frontends.tensorflow.lowering.flow.vocabulary import read_vocabulary
from converter.ir.types import F32, I32, I64, STRING
from fuzz import harness

_COLUMNS = [(field, dtype) for field in (-2, -1, 0, 1, -3) for dtype in (STRING, I64, I32, F32)]
# The key's and the value's column, the size, the delimiter and the offset.
_CHOICES = [_COLUMNS, _COLUMNS, [-1, 0, 2, 2**40], ["\t", ", ", "", "\udcff"], [0, -1, 2**63 - 1]]


def seeds():
    return [
        bytes([0, 5, 0, 0, 0]) + "the\r\ncaf\xe9\n[UNK]".encode(),
        bytes([8, 15, 2, 1, 0]) + b"a,1.5\nb,-2e3\nc,nan\n",
        bytes([9, 14, 0, 0, 1]) + b"1\t2\n-3\t2147483647\n",
    ]


def check(data):
    key, value, *settings = map(harness.pick, _CHOICES, data.ljust(len(_CHOICES)))
    with harness.refusable_file(data[len(_CHOICES) :], "words") as path:
        model = SimpleNamespace(path=path.parent, assets=[path])
        keys, values = read_vocabulary(model, b"words", [key, value], *settings)
        assert (keys.dtype, values.dtype, keys.shape) == (key[1], value[1], values.shape)
        assert all(isinstance(x, bytes) for x in (keys if key[1] == STRING else ()))


if __name__ == "__main__":
    harness.run(check, seeds(), "frontends.tensorflow.lowering.flow.vocabulary")
