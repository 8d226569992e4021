"""Fuzz tensor constants. An input is a serialized TensorProto."""

import contextlib

from converter.errors import ConverterError
from converter.frontends.tensorflow.format.protos import message_class, parse
from converter.frontends.tensorflow.format.tensors import decode_tensor
from fuzz import harness

# Larger constants are within the limit and lazy. Computing them would only slow the search.
MOST_LOADED = 2**16


def seeds():
    contents = [
        {"dtype": "DT_FLOAT", "float_val": [1, 2]},
        {"dtype": "DT_FLOAT", "tensor_content": bytes(24)},
        {"dtype": "DT_BFLOAT16", "half_val": [16256]},
        {"dtype": "DT_UINT8", "int_val": [255]},
        {"dtype": "DT_UINT64", "uint64_val": [2**63]},
        {"dtype": "DT_BOOL", "tensor_content": bytes(6)},
        {"dtype": "DT_COMPLEX64", "scomplex_val": [1, 2]},
        {"dtype": "DT_STRING", "string_val": [b"a", b""]},
        {"dtype": "DT_STRING", "tensor_content": b"\1" * 6 + b"abcdef"},
    ]
    tensor, shape = message_class("TensorProto"), {"dim": [{"size": 2}, {"size": 3}]}
    return [tensor(tensor_shape=shape, **fields).SerializeToString() for fields in contents]


def check(data):
    with contextlib.suppress(ConverterError):
        constant = decode_tensor(parse("TensorProto", data, "the input"))
        if constant.size <= MOST_LOADED:
            array = constant.load()
            assert (array.dtype, array.shape) == (constant.dtype, constant.shape)


if __name__ == "__main__":
    harness.run(check, seeds())
